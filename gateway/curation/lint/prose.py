"""The descriptions in a tool's definition."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gateway.policy import rewriting
from gateway.policy.arguments import applying
from gateway.protocol.jsontext import JSONObject, member


@dataclass(frozen=True, slots=True)
class Prose:
    description: str
    # By dotted path, and empty for a parameter that has none.
    parameters: Mapping[str, str]
    takes_a_number: bool

    @property
    def whole(self) -> str:
        return "\n".join((self.description, *self.parameters.values()))

    def undescribed(self) -> list[str]:
        return [path for path, text in self.parameters.items() if not text.strip()]


def prose_of(tool: JSONObject) -> Prose:
    root = member(tool, "inputSchema")
    texts: dict[str, str] = {}
    seen: set[tuple[int, str]] = set()
    takes_a_number = False
    for path, holder, name in rewriting.parameters(root):
        # References give one parameter many paths, and a rewrite of the first serves them all.
        if (id(holder), name) in seen:
            continue
        seen.add((id(holder), name))
        schemas = applying(root, [holder[name]])
        takes_a_number |= any(each.get("type") in ("integer", "number") for each in schemas)
        text = texts.get(path) or next(filter(None, map(_description, schemas)), "")
        # A constant leaves nothing to explain.
        if text or "const" not in member(holder, name):
            texts[path] = text
    return Prose(_description(tool), texts, takes_a_number)


def _description(holder: Mapping[str, Any]) -> str:
    text = holder.get("description")
    return text if isinstance(text, str) else ""
