"""Checks one tool's words against the template. Cues are wide, so that plain prose passes."""

import re
from collections.abc import Iterator

from gateway.curation.lint.notes import Note, Rule, some_of, warning
from gateway.curation.lint.prose import Prose
from gateway.policy.snapshot import Offer, Rewrite
from gateway.search.words import terms

PLACEHOLDER = re.compile(r"\bTODO[(:]|\A\s*TODO\W*\Z")


def _cue(alternatives: str) -> re.Pattern[str]:
    """For text in lower case, with one space between words."""
    return re.compile(rf"\b(?:{alternatives})\b", re.VERBOSE)


_RETURNS = _cue(r"""
    return(?:s|ed|ing)? | results? | outputs? | respon(?:ds|se) | repl(?:y|ies) | answers?
    | gives | yields | produces | reports | you(?:'ll|\ will)?\ (?:get|receive)
    | (?:comes?|sends|hands|gets?)\ back
""")
_WHEN = _cue(r"""
    when(?:ever)? | use\ cases? | (?:if|once)\ (?:you|the\ user|someone|asked)
    | (?:use|call|choose|pick|prefer|run|try|reach\ for)\ (?:it|this)
    | used?\ (?:only\ )?(?:for|to|if|before|after|during|while|first)
    | (?:useful|helpful|best|good|ideal|perfect|essential|meant|intended|suited)\ (?:for|to|if)
    | for\ (?:questions|requests) | start\ (?:here|with\ this)
""")
_NOT = _cue(r"""
    not | never | cannot | \w+n['\u2019]t | no | nor | nothing | only | instead | rather\ than
    | unlike | except | exclud\w+ | without | (?:use|see|call|try|prefer)\ `?\w+[_-][\w-]+
""")
_LIMITS = _cue(r"""
    \d\w* | at\ (?:most|least|a\ time) | up\ to | (?:more|fewer|less|longer|older)\ than
    | max(?:imum)? | min(?:imum)? | (?:un)?limit(?:s|ed)? | cap(?:s|ped)? | units? | truncated
    | pag(?:ed|inat\w+) | per\ page | (?:milli|micro|nano)?seconds? | ms | minutes? | hours?
    | days? | weeks? | months? | years? | utc | unix | epoch | iso\w* | rfc\w* | [kmg]i?b
    | (?:kilo|mega|giga)?bytes? | characters | lines | rows | pixels | percent\w* | degrees
    | celsius | fahrenheit | (?:kilo)?met(?:er|re)s | miles | cents | dollars | euros | usd | eur
""")
_RETURNS_MANY = frozenset(terms("list search find query"))
_DOCSTRING = re.compile(
    r"""^[ \t]*(?:
        (?:Args|Arguments|Keyword\ Args|Kwargs|Raises|Yields):
        | (?:Parameters|Params|Returns):(?=[ \t]*\r?\n[ \t]+\w)
        | (?:Parameters|Returns|Raises)(?=[ \t]*\r?\n[ \t]*---)
        | >>>(?=\ )
    ) | (?<!\S)(?: :(?:param|returns?|rtype|raises)\b | @(?:param|returns?|throws)\b )""",
    re.MULTILINE | re.VERBOSE,
)


def check(tool: Offer, prose: Prose, rewrite: Rewrite | None) -> Iterator[Note]:
    ours = {"description": rewrite.description, **rewrite.parameters} if rewrite else {}
    if unfilled := [key for key, text in ours.items() if PLACEHOLDER.search(text or "")]:
        yield warning(tool, Rule.PLACEHOLDER, f"A TODO is served in {some_of(unfilled)}.")
    yield from check_description(tool, prose)
    if paths := prose.undescribed():
        yield warning(tool, Rule.UNDESCRIBED_PARAMETER, f"Describe {some_of(paths)}.")


def check_description(tool: Offer, prose: Prose) -> Iterator[Note]:
    if not prose.description.strip():
        yield warning(tool, Rule.NO_DESCRIPTION, "A model has only its name to go by.")
        return
    if sign := _sign_of_docstring(prose.description):
        yield warning(tool, Rule.DOCSTRING, f"It is a leftover docstring: it has {sign}.")
    if missing := list(_missing(tool, prose)):
        yield warning(tool, Rule.TEMPLATE, f"Say {'; '.join(missing)}.")


def _sign_of_docstring(text: str) -> str | None:
    if found := _DOCSTRING.search(text):
        return f"`{found[0].strip()}`"
    # Python leaves the indentation of the closing quotes behind.
    return (
        "a function's indentation" if text.endswith(" ") and text.rstrip(" ")[-1] == "\n" else None
    )


def _missing(tool: Offer, prose: Prose) -> Iterator[str]:
    text, named = _plain(prose.description), set(terms(tool.definition["name"]))
    if set(terms(text)) <= named.union(terms(tool.server)):
        yield "what it does, beyond its name"
    if not _RETURNS.search(text):
        yield "what it returns"
    if not _WHEN.search(text):
        yield "when to use it"
    if not _NOT.search(text):
        yield "what it does not do, and which tool does"
    has_quantities = prose.takes_a_number or named & _RETURNS_MANY
    if has_quantities and not _LIMITS.search(_plain(prose.whole)):
        yield "its units and limits"


def _plain(text: str) -> str:
    return " ".join(text.lower().split())
