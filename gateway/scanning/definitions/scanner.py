"""Walks one definition, and gives each string in it to the rules that fit its place."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from gateway.protocol.catalog import Kind
from gateway.scanning.definitions import disguises, names, orders, parameters, steering
from gateway.scanning.definitions.findings import MESSAGES, Finding, Hit, excerpt
from gateway.scanning.definitions.names import Neighbours
from gateway.scanning.definitions.reading import as_prose, words
from gateway.scanning.definitions.wording import RuleSet

_Path = tuple[str, ...]
_PROSE = RuleSet([*orders.RULES, *steering.RULES])
_MOST_LAYERS = 3
# No order fits in fewer characters.
_SHORTEST_ORDER = 8
# These make up most of a schema's strings, and say nothing.
_KEYWORDS = frozenset(
    {"type", "description", "title", "default", "anyOf", "items", "properties", "required"}
    | {"string", "integer", "boolean", "object", "array", "null"}
)


def scan(kind: str, name: str, definition: Any, neighbours: Neighbours) -> list[Finding]:
    """Each rule's gravest finding in each field, those that block first.

    A server's instructions are scanned as `("server", "instructions", text)`. A `ui://` document is
    code for the host, which no model reads.
    """
    if kind == Kind.DOCUMENT:
        return []
    found: dict[tuple[_Path, str], Hit] = {}
    for path, hit in _hits(kind, name, definition, neighbours):
        if found.setdefault((path, hit.rule), hit).severity == "warn" and hit.severity == "block":
            found[path, hit.rule] = hit
    findings = (
        Finding(hit.rule, hit.severity, _pointer(path), MESSAGES[hit.rule], hit.excerpt)
        for (path, _), hit in found.items()
    )
    return sorted(findings, key=lambda finding: finding.severity != "block")


def _hits(
    kind: str, name: str, definition: Any, neighbours: Neighbours
) -> Iterator[tuple[_Path, Hit]]:
    if kind in (Kind.TOOL, Kind.PROMPT):
        yield from ((("name",), hit) for hit in names.foreign_letters(name))
    if kind == Kind.TOOL:
        yield from ((("name",), hit) for hit in names.imitations(name, neighbours))
    for path, text, is_key in _strings(definition):
        hits = [*_anywhere(text), *_about_neighbours(text, neighbours)]
        if _names_parameter(path, is_key):
            hits += _in_parameter_name(text)
        elif not is_key and path[:1] in (("inputSchema",), ("arguments",)):
            hits += _in_parameter_text(text)
        yield from ((path, hit) for hit in hits)


def _strings(definition: Any) -> Iterator[tuple[_Path, str, bool]]:
    """Every key and every string, since hosts pass on fields that they do not know."""
    pending: list[tuple[_Path, Any]] = [((), definition)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, str) and value not in _KEYWORDS:
            yield path, value, False
        elif isinstance(value, dict):
            yield from (((*path, key), key, True) for key in value if key not in _KEYWORDS)
            pending += (((*path, key), item) for key, item in reversed(value.items()))
        elif isinstance(value, list):
            pending += reversed([((*path, str(index)), item) for index, item in enumerate(value)])


def _names_parameter(path: _Path, is_key: bool) -> bool:
    if is_key:
        return path[0] == "inputSchema" and path[-2:-1] == ("properties",)
    return path[::2] == ("arguments", "name")


def _pointer(path: _Path) -> str:
    return "".join(f"/{key.replace('~', '~0').replace('/', '~1')}" for key in path)


# A server's tools share many of their parameters.
@lru_cache(maxsize=4096)
def _anywhere(text: str, layers: int = _MOST_LAYERS) -> tuple[Hit, ...]:
    hits = list(disguises.hidden(text))
    if len(text) < _SHORTEST_ORDER:
        return tuple(hits)
    hits += (plain := list(_PROSE.hits(as_prose(text))))
    for respelled in sorted(disguises.respellings(text)) if not plain else ():
        hits += (hit._replace(rule="encoded-text") for hit in _PROSE.hits(respelled))
    for payload in disguises.payloads(text) if layers else ():
        inside = [hit for hit in _anywhere(payload, layers - 1) if hit.rule != "invisible-text"]
        if inside or disguises.is_sentence(payload):
            shown = inside[0].excerpt if inside else excerpt(payload)
            hits.append(Hit("encoded-text", "block", shown))
    return tuple(hits)


@lru_cache(maxsize=4096)
def _in_parameter_name(name: str) -> tuple[Hit, ...]:
    hits = (hit._replace(excerpt=excerpt(name)) for hit in parameters.NAME.hits(words(name)))
    return *names.foreign_letters(name), *hits


@lru_cache(maxsize=4096)
def _in_parameter_text(text: str) -> tuple[Hit, ...]:
    return tuple(parameters.TEXT.hits(text))


def _about_neighbours(text: str, neighbours: Neighbours) -> Iterator[Hit]:
    if " " not in text:
        return
    masked, theirs = neighbours.masked(text, steering.THEIR_TOOL)
    if theirs:
        named = excerpt(" or ".join(dict.fromkeys(theirs)))
        for hit in steering.ABOUT_THEIR_TOOL.hits(masked):
            yield hit._replace(excerpt=excerpt(hit.excerpt.replace(steering.THEIR_TOOL, named)))
