"""What search and the selection gate share: tools in, names in order out."""

import heapq
from collections.abc import Container, Sequence
from pathlib import Path

from gateway.protocol.jsontext import JSONObject
from gateway.search.fields import fields_of
from gateway.search.words import Words

LONGEST_QUERY = 2000


class Index:
    """One catalogue, ready for queries. It never changes, so threads can share it."""

    def __init__(self, names: Sequence[str], words: Words) -> None:
        self._names = names
        self._words = words

    def rank(self, query: str, limit: int, among: Container[str] | None = None) -> list[str]:
        """Tool names, best first. Ties go by name."""
        scores = self._words.scores(query[:LONGEST_QUERY])
        ranked = (
            (-score, self._names[tool])
            for tool, score in scores.items()
            if among is None or self._names[tool] in among
        )
        return [name for _, name in heapq.nsmallest(limit, ranked)]


class Ranker:
    name = "words"

    def index(self, tools: Sequence[JSONObject]) -> Index:
        return Index([tool["name"] for tool in tools], Words([fields_of(tool) for tool in tools]))


def open_ranker(model: str | None, cache: Path) -> Ranker:
    return Ranker()
