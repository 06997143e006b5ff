"""Scores tools by how near their meaning is to a query's, and by their words."""

import json
import re
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from pathlib import Path

import numpy as np

from gateway.search.cache import cached
from gateway.search.embeddings.model import Model, Vectors
from gateway.search.fields import Fields, spaced
from gateway.search.words import Words

# A tool's vector blends its whole definition, its description and its name.
_BLEND = np.array([1, 1, 0.5], np.float32)
# The query against the tool; its best token against the tool; the query against the tool's best
# clause; and their words.
_WEIGHTS = (0.4, 0.4, 0.2, 0.25)
_BETWEEN_CLAUSES = re.compile(r"[.!?;,:]\s+| and ")
_MOST_CLAUSES = 8
_LONGEST_TEXT = 2000
_TINY = 1e-6


class Meaning:
    def __init__(
        self, model: Model, cache: Path, is_moot: Callable[[], bool], tools: Sequence[Fields]
    ) -> None:
        self._model = model
        self._words = Words(tools)
        vectors = []
        for tool in tools:
            if is_moot():
                raise CancelledError
            vectors.append(_embed(model, cache, _texts(tool)))
        clauses = [each[len(_BLEND) :] for each in vectors]
        self._tools = _apart(np.stack([_BLEND @ each[: len(_BLEND)] for each in vectors]))
        self._clauses = _apart(np.concatenate(clauses))
        self._first_clauses = np.cumsum([0, *map(len, clauses[:-1])])

    def scores(self, query: str) -> dict[int, float]:
        """A score for every tool, by its position."""
        tokens = self._model.tokens(query)
        whole = tokens.mean(axis=0)
        by_words = np.zeros(len(self._tools), np.float32)
        matches = self._words.scores(query)
        by_words[list(matches)] = list(matches.values())
        views = (
            self._tools @ whole,
            (self._tools @ _unit(tokens).T).max(axis=1),
            np.maximum.reduceat(self._clauses @ whole, self._first_clauses),
            by_words,
        )
        # The views have different scales, so each counts in its own standard deviations.
        scaled = [(view - view.mean()) / (view.std() + _TINY) for view in views]
        return dict(enumerate(np.dot(_WEIGHTS, scaled).tolist()))


def _texts(tool: Fields) -> list[str]:
    """What is blended, then the clauses, since one tool often does several things."""
    name = spaced(tool.name)
    description = tool.description[:_LONGEST_TEXT] or name
    whole = f"{name}: {tool.description} {tool.parameters} {tool.choices} {tool.details}"
    clauses = [clause for clause in _BETWEEN_CLAUSES.split(description) if clause.strip()]
    return [whole[:_LONGEST_TEXT], description, name, *(clauses[:_MOST_CLAUSES] or [name])]


def _embed(model: Model, cache: Path, texts: list[str]) -> Vectors:
    def compute() -> bytes:
        means = {text: model.tokens(text).mean(axis=0) for text in set(texts)}
        return bytes(_unit(np.stack([means[text] for text in texts])).data)

    stored = cached(cache, model.fingerprint + json.dumps(texts).encode(), compute)
    return np.frombuffer(stored, np.float32).reshape(len(texts), model.width)


def _apart(vectors: Vectors) -> Vectors:
    """Without what the whole catalogue has in common, which tells no tool from another."""
    units = _unit(vectors)
    return _unit(units - units.mean(axis=0))


def _unit(vectors: Vectors) -> Vectors:
    units: Vectors = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + _TINY)
    return units
