"""BM25 over stemmed words, and over their fragments for compounds and near spellings."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from Stemmer import Stemmer

from gateway.search.fields import Fields, spaced

_FIELD_WEIGHTS = {"name": 1.5, "description": 1, "parameters": 0.5, "choices": 0.5, "details": 0.3}
_SATURATION = 1.2
_LENGTH_PENALTY = 0.5
_FRAGMENT = 4
_FRAGMENT_WEIGHT = 0.3
# A query of many common words would cost most and say least, so only its rarest ones count:
# this many, and as many as match the average tool this often.
_MOST_TERMS = 64
_MOST_MATCHES = 16

# Chinese and Japanese leave no space between words, so each ideograph counts as one.
_WORD = re.compile(r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+")
_STOP_WORDS = frozenset(
    """
    a about also am an and any are as at be been but by can could d did do does for from had has
    have he her here him his how i if in into is it its just ll m me my of on or our please re s
    she should so some t than that the their them then there these they this those to us ve was
    we were what when where which who why will with would you your
    """.split()  # noqa: SIM905
)

# How often each term occurs in one tool, where a weighty field counts for more.
Counts = Mapping[str, float]


class Words:
    def __init__(self, tools: Sequence[Fields]) -> None:
        stems = [_count_stems(tool) for tool in tools]
        self._stems = _Table(stems)
        self._fragments = _Table([_count_fragments(counts) for counts in stems])

    def scores(self, query: str) -> dict[int, float]:
        """A score for each tool, by its position, that has a word in common with the query."""
        stems = terms(query)
        whole = self._stems.scores(stems)
        partial = self._fragments.scores(part for stem in stems for part in _fragments(stem))
        return {tool: score + _FRAGMENT_WEIGHT * partial[tool] for tool, score in whole.items()}


class _Table:
    def __init__(self, tools: Sequence[Counts]) -> None:
        self._size = len(tools)
        self._having: dict[str, dict[int, float]] = defaultdict(dict)
        lengths = [sum(counts.values()) for counts in tools]
        total = sum(lengths) or 1
        for tool, counts in enumerate(tools):
            relative_length = lengths[tool] * self._size / total
            damping = _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * relative_length)
            for term, count in counts.items():
                self._having[term][tool] = count / (count + damping)

    def scores(self, asked: Iterable[str]) -> defaultdict[int, float]:
        known = [self._having[term] for term in dict.fromkeys(asked) if term in self._having]
        scores: defaultdict[int, float] = defaultdict(float)
        left = _MOST_MATCHES * self._size
        for having in sorted(known, key=len)[:_MOST_TERMS]:
            if (left := left - len(having)) < 0:
                break
            rarity = math.log((self._size + 1) / (len(having) + 0.5))
            for tool, weight in having.items():
                scores[tool] += rarity * weight
        return scores


def terms(text: str) -> list[str]:
    """The stems of the words that carry meaning."""
    words = []
    for word in _WORD.findall(unicodedata.normalize("NFC", text)):
        words.append(word.casefold())
        # `PagerDuty` is found by `pagerduty` and by `pager duty`.
        if not word.islower() and " " in (parts := spaced(word)):
            words += parts.casefold().split()
    # A stemmer has state, so threads cannot share one.
    stems: list[str] = Stemmer("english", 0).stemWords(w for w in words if w not in _STOP_WORDS)
    return stems


def _fragments(stem: str) -> list[str]:
    marked = f"<{stem}>"
    return [marked[at : at + _FRAGMENT] for at in range(max(len(marked) - _FRAGMENT, 0) + 1)]


def _count_stems(tool: Fields) -> Counts:
    counts: dict[str, float] = defaultdict(float)
    for field, weight in _FIELD_WEIGHTS.items():
        for stem in terms(getattr(tool, field)):
            counts[stem] += weight
    return counts


def _count_fragments(stems: Counts) -> Counts:
    counts: dict[str, float] = defaultdict(float)
    for stem, count in stems.items():
        for fragment in _fragments(stem):
            counts[fragment] += count
    return counts
