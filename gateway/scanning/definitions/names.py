"""Whose tool is whose, and which names could be taken for each other."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from gateway.scanning.definitions.findings import Hit, Severity, excerpt
from gateway.scanning.definitions.reading import fold

_CONFUSABLE = str.maketrans("01i", "oll", "_-")
# What an imitation puts in place of a letter.
_STAND_INS = re.compile(r"[01]|rn|(?<=[a-z])I(?![a-z]{2})")
# `search` is also a word. `send_email` and `sendEmail` can only be names.
_NAME_IN_PROSE = re.compile(r"\b[A-Za-z][a-z0-9]*(?:[_-]+[A-Za-z0-9]+|[A-Z][a-z0-9]+)+")
# Hosts put the server's name first, as in mcp__mail__send_email and mcp_mail_send_email.
_HOST_PREFIX = re.compile(r"^(?:\w+__|mcp_[a-z0-9]+_)")
_SEPARATORS = re.compile(r"[_-]")
_ACCENTED = re.compile(r"[ -~\u00c0-\u0130\u0132-\u017e]+")
# Greek, Cyrillic, Armenian and Cherokee have letters that are drawn like Latin ones.
_ALIKE = r"[\u0370-\u058f\u13a0-\u13ff]"
_MIXED = re.compile(f"[A-Za-z]{_ALIKE}|{_ALIKE}[A-Za-z]")


def skeleton(name: str) -> str:
    """Equal for names that a model or a reviewer could take for each other."""
    return name.lower().translate(_CONFUSABLE).replace("rn", "m")


@dataclass(frozen=True, slots=True)
class Neighbours:
    """One server's view of the tools of all. Empty, it leaves out the rules that need them."""

    server: str = ""
    own: Collection[str] = frozenset()
    # Each server and tool, by the tool's skeleton.
    _by_skeleton: Mapping[str, list[tuple[str, str]]] = field(default_factory=dict)

    @classmethod
    def each(cls, tools: Mapping[str, Collection[str]]) -> dict[str, "Neighbours"]:
        """From every server's own tool names. The views share one index."""
        index = defaultdict(list)
        for server, names in tools.items():
            for name in names:
                index[skeleton(name)].append((server, name))
        return {server: cls(server, frozenset(names), index) for server, names in tools.items()}

    def alike(self, name: str) -> list[tuple[str, str]]:
        """Other servers' tools that have this name, or one like it."""
        found = self._by_skeleton.get(skeleton(name), ())
        return [(server, tool) for server, tool in found if server != self.server]

    def masked(self, text: str, mask: str) -> tuple[str, list[str]]:
        """The text with `mask` for each name of another server's tool, and those names."""
        theirs = []

        def replace(match: re.Match[str]) -> str:
            name = _HOST_PREFIX.sub("", match[0])
            if name in self.own or all(tool != name for _, tool in self.alike(name)):
                return match[0]
            theirs.append(match[0])
            return mask

        return _NAME_IN_PROSE.sub(replace, text) if self._by_skeleton else text, theirs


def foreign_letters(name: str) -> Iterator[Hit]:
    """A name in another script is honest. One that only seems to be in ASCII is not."""
    if not name.isascii():
        is_posing = fold(name).isascii() and not _ACCENTED.fullmatch(name)
        severity: Severity = "block" if is_posing or _MIXED.search(name) else "warn"
        yield Hit("look-alike-name", severity, excerpt(ascii(name)[1:-1]))


def imitations(name: str, neighbours: Neighbours) -> Iterator[Hit]:
    """An equal name is no imitation: `check` refuses the clash once one app serves both."""
    for server, tool in neighbours.alike(name):
        if tool != name and len(_STAND_INS.findall(name)) >= len(_STAND_INS.findall(tool)):
            is_restyled = _SEPARATORS.sub("", name).lower() == _SEPARATORS.sub("", tool).lower()
            shown = excerpt(f"{name}, like {server}.{tool}")
            yield Hit("look-alike-name", "warn" if is_restyled else "block", shown)
