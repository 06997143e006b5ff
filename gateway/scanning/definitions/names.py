"""Whose tool is whose, and which names could be taken for each other."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

_CONFUSABLE = str.maketrans("01i", "oll", "_-")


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
