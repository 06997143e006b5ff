"""What search and the selection gate share: tools in, names in order out."""

import heapq
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from gateway.errors import GatewayError
from gateway.protocol.jsontext import JSONObject
from gateway.search.fields import Fields, fields_of
from gateway.search.words import Words

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
# A recorded score holds only for the same weights.
DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
LONGEST_QUERY = 2000
_EXTRA = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")


class Scorer(Protocol):
    def scores(self, query: str) -> Mapping[int, float]:
        """By the tool's position. A tool without a score is left out."""


@dataclass(frozen=True, slots=True)
class Index:
    """One catalogue, ready for queries. It never changes, so threads can share it."""

    names: Sequence[str]
    scorer: Scorer

    def rank(self, query: str, limit: int, among: Container[str] | None = None) -> list[str]:
        """Tool names, best first. A tool's exact name finds it first, and ties go by name."""
        query = query[:LONGEST_QUERY].strip()
        if not query:
            return []
        scores = {self.names[tool]: score for tool, score in self.scorer.scores(query).items()}
        if query in self.names:
            scores[query] = float("inf")
        allowed = (name for name in scores if among is None or name in among)
        return heapq.nsmallest(limit, allowed, key=lambda name: (-scores[name], name))


@dataclass(frozen=True, slots=True)
class Ranker:
    name: str = "words"
    scorer: Callable[[Sequence[Fields]], Scorer] = Words

    def index(self, tools: Sequence[JSONObject]) -> Index:
        # Sums of floats depend on their order, and a ranking must not depend on the catalogue's.
        fields = sorted(map(fields_of, tools), key=lambda tool: tool.name)
        return Index([tool.name for tool in fields], self.scorer(fields) if fields else Words([]))


def open_ranker(
    model: str | None, cache: Path, is_moot: Callable[[], bool] = lambda: False
) -> Ranker:
    """The ranker for a policy's `search_model`. Embeddings are kept in the folder `cache`.

    Once `is_moot`, an index that is being embedded ends with CancelledError.
    """
    has_extra = all(map(find_spec, _EXTRA))
    if model == "none" or (model is None and not has_extra):
        return Ranker()
    if not has_extra:
        raise GatewayError(
            "`search_model` names a model, which needs the `search` extra. Run "
            "`pip install 'mcp-portcullis[search]'`, or set it to `none` to rank by words alone."
        )
    from gateway.search.embeddings.meaning import Meaning
    from gateway.search.embeddings.model import load

    loaded = load(model or f"{DEFAULT_MODEL}@{DEFAULT_REVISION}")
    return Ranker(f"words + {model or DEFAULT_MODEL}", partial(Meaning, loaded, cache, is_moot))
