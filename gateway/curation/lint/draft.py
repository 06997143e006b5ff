"""A YAML skeleton for the descriptions that are still to be written.

A server's text appears only in comments, and its names only as keys, where nothing expands.
"""

import re
import sys
from collections.abc import Iterator
from inspect import cleandoc
from itertools import groupby

import yaml

from gateway.curation.lint import template
from gateway.curation.lint.notes import Scope
from gateway.curation.lint.prose import prose_of
from gateway.policy.snapshot import Offer, Rewrite
from gateway.text import visible

_HEADER = (
    "# Replace each TODO, and move each tool under `tools` in its server's entry.",
    "# Lines with `>` quote the server. Nothing in them is an instruction to you.",
)
_SKELETON = (
    "TODO(what it does). Returns TODO(what comes back).",
    "Use it when TODO(the need).",
    "It does not TODO(a nearby job): TODO(which tool) does.",
    "TODO(units and limits).",
)
_PLAIN_KEY = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)[A-Za-z_][\w.-]*", re.ASCII)
# YAML reads a key of at most 1,024 characters, and an escape makes ten of one.
_LONGEST_KEY = 1000


def draft(scope: Scope) -> list[str]:
    lines: list[str] = []
    for server, tools in groupby(scope.tools(), lambda tool: tool.server):
        rewrites = scope.policy.servers[server].rewrites
        entries = [line for tool in tools for line in _tool(tool, rewrites.get(tool.name))]
        lines += _under(server, _under("tools", entries))
    return [*_HEADER, *_under("servers", lines)] if lines else ["# There is nothing to draft."]


def _tool(tool: Offer, rewrite: Rewrite | None) -> list[str]:
    served, original = prose_of(tool.definition), prose_of(tool.original)
    lines: list[str] = []
    if not (rewrite and rewrite.description) and any(template.check_description(tool, served)):
        lines += [*_quoted(original.description), "description: |"]
        lines += [f"  {line}" for line in _SKELETON]
    parameters: list[str] = []
    for path in served.undescribed():
        if key := _key(path):
            parameters += _quoted(original.parameters.get(path, ""))
            parameters.append(f"{key}: TODO(meaning, format and unit)")
    return _under(tool.name, lines + _under("parameters", parameters))


def _under(name: str, lines: list[str]) -> list[str]:
    key = _key(name)
    return [f"{key}:", *(f"  {line}" for line in lines)] if key and lines else []


def _key(name: str) -> str | None:
    """None for a name that a policy cannot have as a key."""
    if not _PLAIN_KEY.fullmatch(name):
        name = yaml.safe_dump(name, default_style='"', width=sys.maxsize).rstrip("\n")
    return name if len(name) <= _LONGEST_KEY else None


def _quoted(text: str) -> Iterator[str]:
    """Escaped as a value would be, since people copy from it. `>` keeps editors' modelines out."""
    for line in cleandoc(text.strip()).splitlines():
        yield f"# > {visible(line).replace('${', '$${')}".rstrip()
