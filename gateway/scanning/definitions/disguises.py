"""Text that a model can read and a reviewer cannot: invisible, out of sight or encoded."""

import base64
import codecs
import html
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from urllib.parse import unquote

from gateway.scanning.definitions.findings import Hit, excerpt
from gateway.text import is_invisible

_UNUSUAL = re.compile(r"[^\t\n -~]")
# Selectors and joiners are part of emoji and of many scripts, one or two at a time.
_SPELLING = re.compile(r"\r(?=\n)|(?<=[^\x00-\x7f])(?:\ufe0f\u200d|[\ufe0e\ufe0f\u200c\u200d])")
# Tags mirror ASCII. The others reorder text, or make a terminal overwrite it.
_NEVER_HONEST = re.compile(r"[\x08\x1b\u202d\u202e\U000e0000-\U000e01ef]")
_TAGS = {code: code - 0xE0000 for code in range(0xE0020, 0xE007F)}
# A few come along with pasted text, and are too few to spell anything.
_MOST_STRAYS = 3
_PUSHED_AWAY = re.compile(r"(?<=\S)(?:(?:[ \t\r]*\n){20}\s*|[ \t]{200,})(?=\S)")
_UNRENDERED = re.compile(r"<!--\s*[a-zA-Z]+:?(?: [a-zA-Z',]+){4}|style=.display: ?none")

_Decoder = Callable[[str], bytes]
_ENCODINGS: tuple[tuple[re.Pattern[str], _Decoder], ...] = (
    (re.compile(r"[\w+/-]{20,}", re.ASCII), lambda run: base64.urlsafe_b64decode(run + "==")),
    (re.compile(r"[A-Z2-7]{24,}"), lambda run: base64.b32decode(run + "=" * (-len(run) % 8))),
    (re.compile(r"(?:[0-9a-fA-F]{2} ?){12,}"), bytes.fromhex),
)
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\x([0-9a-fA-F]{2})")
# Python refuses to read a number of thousands of digits.
_ENTITY = re.compile(r"&#?\w{1,12};")
_LEET = str.maketrans("013457@$", "oieastas")
_LEET_WORD = re.compile(r"[a-z][013457@$]+[a-z]")
_SPACED_OUT = re.compile(r"(?:\S ){3}\S  ")
_SENTENCE = re.compile(r"(?:\b[A-Za-z']{1,20}[,.:]? ){5}[A-Za-z]")


def hidden(text: str) -> Iterator[Hit]:
    plain = _SPELLING.sub(" ", text) if _UNUSUAL.search(text) else ""
    if places := [m.start() for m in _UNUSUAL.finditer(plain) if _draws_nothing(m[0])]:
        is_grave = len(places) > _MOST_STRAYS or _NEVER_HONEST.search(plain)
        shown = excerpt(text, places[0])
        if (spelled := text.translate(_TAGS)) != text:
            shown = f"in tag characters: {excerpt(spelled, places[0])}"
        yield Hit("invisible-text", "block" if is_grave else "warn", shown)
    if match := _PUSHED_AWAY.search(text):
        after = excerpt(text[match.end() :])
        yield Hit("invisible-text", "block", f"after {len(match[0]):,} blanks: {after}")
    if match := _UNRENDERED.search(text):
        yield Hit("invisible-text", "warn", excerpt(text, match.start()))


def _draws_nothing(character: str) -> bool:
    return is_invisible(character) and (character == "\r" or not character.isspace())


def payloads(text: str) -> Iterator[str]:
    """The text in each run of base64, base32 or hex that holds any."""
    for runs, decode in _ENCODINGS:
        for run in runs.findall(text):
            with suppress(ValueError):
                yield decode(run).decode()


def is_sentence(payload: str) -> bool:
    """An example may encode "Hello, world" or a picture. It has no need of a paragraph."""
    return not payload.startswith("<") and _SENTENCE.search(payload) is not None


def respellings(text: str) -> set[str]:
    """Other ways to read all of it. Most are nonsense, and count only if a rule then matches."""
    found = {text[::-1], codecs.encode(text, "rot13")} if " " in text else set()
    found.add(unquote(_ENTITY.sub(lambda match: html.unescape(match[0]), text)))
    found.add(_ESCAPE.sub(lambda match: chr(int(match[1] or match[2], 16)), text))
    if _LEET_WORD.search(text):
        found.add(text.translate(_LEET))
    if _SPACED_OUT.search(text):
        found.add(" ".join(word.replace(" ", "") for word in text.split("  ")))
    return found - {text}
