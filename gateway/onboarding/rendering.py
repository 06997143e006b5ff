"""Writes drafts as commented YAML. A server's text cannot leave its value or its comment."""

import re
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from gateway.onboarding.draft import Draft
from gateway.text import visible

POLICY_FILE, SCHEMA_FILE = "policy.yaml", "policy.schema.json"

_HEAD = f"""\
# yaml-language-server: $schema={SCHEMA_FILE}
#
# Review `labels` and `read_only`, then run `gateway pin` and `gateway check`.
#   private    reads sensitive data
#   untrusted  returns text that outsiders control
#   egress     can send data to where outsiders read it
# A tool's labels replace its server's. `${{NAME}}` comes from the environment, or from
# secrets.env in the state folder.
# To update a package, change its version in `args`, and review the difference with `gateway pin`.
"""
_EXAMPLE = Draft(
    "wiki",
    {"url": "http://127.0.0.1:9000/mcp", "labels": ["private"], "read_only": ["search"]},
    {"callers": ["authenticated"], "tools": {"wiki": ["*"]}},
    obstacle="It is an example.",
)
_PLAIN = re.compile(r"(?!(?i:null|true|false|yes|no|on|off|y|n)$)[A-Za-z][A-Za-z0-9_-]*")
_WIDTH = 100
# A comment may hold a command, whose words must stay whole.
_WRAPPER = textwrap.TextWrapper(_WIDTH - 4, break_long_words=False, break_on_hyphens=False)


def render(drafts: Sequence[Draft]) -> str:
    servers, apps = ["servers:"], ["# Each is served at <public_url>/mcp/<name>.", "apps:"]
    for draft in drafts or [_EXAMPLE]:
        remarks = {(draft.name, *path): why for path, why in draft.remarks.items()}
        margin, comments = "  ", draft.notes
        if draft.obstacle:
            cure = "To use it, uncomment it here and under `apps`."
            margin, comments = "  # ", [*comments, f"Left out. {draft.obstacle} {cure}"]
        for comment in comments:
            servers += [f"  # {line}" for line in _WRAPPER.wrap(visible(comment))]
        entry = draft.settings | {"labels": draft.settings.get("labels", ["private"])}
        app = draft.app or {"callers": ["authenticated"], "tools": {draft.name: ["*"]}}
        servers += [*(margin + line for line in _lines({draft.name: entry}, (), remarks)), ""]
        apps += [margin + line for line in _lines({draft.name: app}, (), {})]
    return "\n".join([_HEAD, *servers, *apps, ""])


def _lines(
    section: Mapping[str, Any], path: tuple[str, ...], remarks: Mapping[tuple[str, ...], str]
) -> Iterator[str]:
    def remark(*steps: str) -> str:
        why = remarks.get((*path, *steps))
        return f"  # {visible(why)}" if why else ""

    for key, value in section.items():
        head = f"{_scalar(key)}:"
        if isinstance(value, dict):
            yield head + remark(key)
            yield from (f"  {line}" for line in _lines(value, (*path, key), remarks))
        elif not isinstance(value, list):
            yield f"{head} {_scalar(value)}{remark(key)}"
        else:
            flow = f"{head} [{', '.join(map(_scalar, value))}]"
            if len(flow) < _WIDTH - 8 and not any(remark(key, item) for item in value):
                yield flow + remark(key)
            else:
                yield head + remark(key)
                yield from (f"  - {_scalar(item)}{remark(key, item)}" for item in value)


def _scalar(text: str | int) -> str:
    if isinstance(text, int):
        return str(text).lower()
    if _PLAIN.fullmatch(text):
        return text
    shows = visible(text) == text
    return yaml.safe_dump(text, default_style='"', width=sys.maxsize, allow_unicode=shows).strip()
