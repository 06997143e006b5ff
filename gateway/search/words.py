"""BM25 over stemmed words."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from Stemmer import Stemmer

from gateway.search.fields import Fields, spaced

_SATURATION = 1.2
_LENGTH_PENALTY = 0.75
_STOP_WORDS = frozenset(
    """
    a about also am an and any are as at be been but by can could d did do does for from had has
    have he her here him his how i if in into is it its just ll m me my of on or our please re s
    she should so some t than that the their them then there these they this those to us ve was
    we were what when where which who why will with would you your
    """.split()  # noqa: SIM905
)


def terms(text: str) -> list[str]:
    words = [word for word in spaced(text).casefold().split() if word not in _STOP_WORDS]
    # A stemmer has state, so threads cannot share one.
    stems: list[str] = Stemmer("english", 0).stemWords(words)
    return stems


class Words:
    def __init__(self, tools: Sequence[Fields]) -> None:
        texts = [terms(f"{tool.name} {tool.description} {tool.parameters}") for tool in tools]
        mean = sum(map(len, texts)) / max(len(texts), 1)
        self._size = len(tools)
        self._postings: dict[str, dict[int, float]] = defaultdict(dict)
        for tool, text in enumerate(texts):
            for term, count in Counter(text).items():
                often = count / (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * len(text) / mean)
                self._postings[term][tool] = often / (often + _SATURATION)

    def scores(self, query: str) -> dict[int, float]:
        """A score for each tool, by its position, that has a word in common with the query."""
        scores: dict[int, float] = defaultdict(float)
        for term in dict.fromkeys(terms(query)):
            having = self._postings.get(term, {})
            rarity = math.log((self._size + 1) / (len(having) + 0.5))
            for tool, weight in having.items():
                scores[tool] += rarity * weight
        return scores
