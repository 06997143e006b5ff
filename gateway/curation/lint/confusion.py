"""Finds pairs of tools in one app between which their words do not decide."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gateway.search.words import terms

# The share of words that two summaries must have in common, when neither, one or both tools
# have a word in name and summary that the other's name lacks.
_ALIKE = (0.6, 0.8, 0.85)
# Alike texts share their rare words. Each tool meets only the latest few that have one of its
# rarest, so the work is linear even when all tools are the same.
_RAREST = 4
_LATEST = 12
_SYNONYMS = {
    stem: stems[0]
    for stems in map(
        terms,
        (
            "get fetch retrieve read show view",
            "search find query look lookup",
            "create add",
            "update edit modify",
            "delete remove",
        ),
    )
    for stem in stems
}
_ACTIONS = frozenset({*_SYNONYMS.values(), *terms("list")})
_FILLER = frozenset(terms("data details given info information specific tool"))


@dataclass(frozen=True, slots=True)
class Wording:
    name: frozenset[str]
    # Of the description's first paragraph. Later ones are often a server's boilerplate.
    summary: frozenset[str]

    @classmethod
    def of(cls, name: str, description: str) -> "Wording":
        summary = description.strip().partition("\n\n")[0]
        return cls(_meanings(name), _meanings(summary))

    def likeness(self, other: "Wording") -> float:
        """Zero when they are not alike enough."""
        shared = len(self.summary & other.summary)
        overlap = shared and shared / len(self.summary | other.summary)
        if self.name == other.name and self.name:
            overlap = (overlap + 1) / 2
        if overlap < _ALIKE[0] or (overlap < 1 and self._acts_unlike(other)):
            return 0
        return overlap * (overlap >= _ALIKE[self._stands_out(other) + other._stands_out(self)])

    def _acts_unlike(self, other: "Wording") -> bool:
        mine, theirs = self.name & _ACTIONS, other.name & _ACTIONS
        return bool(mine and theirs) and mine.isdisjoint(theirs)

    def _stands_out(self, other: "Wording") -> bool:
        return bool((self.name & self.summary) - other.name)


def _meanings(text: str) -> frozenset[str]:
    return frozenset(_SYNONYMS.get(stem, stem) for stem in terms(text)) - _FILLER


def alike(tools: Sequence[Wording]) -> Iterator[tuple[int, list[int]]]:
    """The position of each tool that is like earlier ones, and theirs, the closest first."""
    spread = Counter(word for tool in tools for word in tool.name | tool.summary)
    latest: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=_LATEST))
    for position, tool in enumerate(tools):
        shared = sorted((spread[w], w) for w in tool.name | tool.summary if spread[w] > 1)
        met: set[int] = set()
        for _, word in shared[:_RAREST]:
            met.update(latest[word])
            latest[word].append(position)
        scored = sorted((-tool.likeness(tools[other]), other) for other in met)
        if close := [other for score, other in scored if score]:
            yield position, close
