"""Counts tokens in the o200k vocabulary, which the `toktok` package holds. Nothing is fetched."""

import toktok  # type: ignore[import-untyped]

from gateway.protocol import jsontext
from gateway.protocol.jsontext import JSONObject

# What hosts pass to a model. They keep titles, annotations and output schemas to themselves.
_READ_BY_MODELS = ("name", "description", "inputSchema")


def of_text(text: str) -> int:
    """`<|endoftext|>` and its like are plain text here. The first call loads the vocabulary."""
    counts: list[int] = toktok.batch_count([text], "o200k_base", threads=1, with_special=False)
    return counts[0]


def of_tool(definition: JSONObject) -> int:
    read = {key: definition[key] for key in _READ_BY_MODELS if key in definition}
    return of_text(jsontext.encode(read).decode())
