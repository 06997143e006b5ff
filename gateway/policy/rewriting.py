"""Puts the policy's words and hints into a pinned definition. The pin itself is never touched."""

import copy
from collections.abc import Collection, Iterator
from typing import Any

from gateway.policy.arguments import applying
from gateway.policy.snapshot import Rewrite
from gateway.protocol.jsontext import JSONObject, member, without

_OPEN_WORLD = frozenset({"untrusted", "egress"})
_ABOUT_WRITES = frozenset({"destructiveHint", "idempotentHint"})
_DEEPEST_PARAMETER = 6
_MOST_PARAMETERS = 2000
_MOST_SCHEMAS = 20_000


def rewritten(tool: JSONObject, rewrite: Rewrite) -> JSONObject:
    tool = dict(tool)
    if rewrite.description is not None:
        tool["description"] = rewrite.description.strip()
    if rewrite.parameters:
        tool["inputSchema"] = copy.deepcopy(tool["inputSchema"])
        for path, holder, name in parameters(tool["inputSchema"]):
            if path in rewrite.parameters:
                # `true` is a schema too, and the same as an empty one.
                schema = holder[name] if isinstance(holder[name], dict) else {}
                holder[name] = schema | {"description": rewrite.parameters[path].strip()}
    return tool


def rivals(root: JSONObject, rewrite: Rewrite) -> dict[str, str]:
    """Each path whose text would replace another's, because `$ref` leads both to one place."""
    texts, found = rewrite.parameters, {}
    first: dict[tuple[int, str], str] = {}
    for path, holder, name in parameters(root):
        if path in texts:
            other = first.setdefault((id(holder), name), path)
            if texts[other] != texts[path]:
                found[path] = other
    return found


def parameters(root: JSONObject) -> list[tuple[str, JSONObject, str]]:
    """Each parameter's dotted path, the `properties` that holds it, and its name there.

    Outer ones come first. The bounds are for schemas that refer to themselves, or often to one
    large part.
    """
    found: list[tuple[str, JSONObject, str]] = []
    level: list[tuple[str, Any]] = [("", root)]
    visited = 0
    for _ in range(_DEEPEST_PARAMETER):
        start = len(found)
        for prefix, schema in level:
            for holder in _holders(root, schema):
                found += [(prefix + name, holder, name) for name in holder]
                visited += 1
            if len(found) > _MOST_PARAMETERS or visited > _MOST_SCHEMAS:
                return found
        level = [(f"{path}.", holder[name]) for path, holder, name in found[start:]]
    return found


def _holders(root: JSONObject, schema: Any) -> Iterator[JSONObject]:
    """The members of an array's items count as the array's own."""
    own = applying(root, [schema])
    for each in applying(root, [*own, *(each.get("items") for each in own)]):
        yield member(each, "properties")


def with_hints(tool: JSONObject, read_only: bool, labels: Collection[str]) -> JSONObject:
    """Hosts skip their own confirmation on these hints, so the server has no last word on them."""
    given = hints = member(tool, "annotations")
    if hints.get("readOnlyHint", False) is not read_only:
        # These two were said of a tool of the other sort.
        hints = without(hints, _ABOUT_WRITES) | {"readOnlyHint": read_only}
    if read_only and hints.get("destructiveHint"):
        hints = hints | {"destructiveHint": False}
    if hints.get("openWorldHint", True) is not True and not _OPEN_WORLD.isdisjoint(labels):
        hints = hints | {"openWorldHint": True}
    return tool if hints is given else {**tool, "annotations": hints}
