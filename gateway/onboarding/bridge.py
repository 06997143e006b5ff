"""`mcp-remote`, which lets a host that has only stdio reach a URL. The gateway needs no bridge."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from gateway.curation.hosts import BRIDGE
from gateway.upstream.launchers import calls


@dataclass(frozen=True, repr=False)
class Remote:
    url: str
    headers: dict[str, str]
    notes: list[str]


def parse(command: str, args: Sequence[str], env: Mapping[str, str]) -> Remote | None:
    """What a bridge's entry stands for, or None for any other entry."""
    starts = [p.index + 1 for p in calls.packages(command, args) if p.name == BRIDGE]
    if not starts and PurePath(command).name != BRIDGE:
        return None
    unused = dict.fromkeys(env)

    def fill(match: re.Match[str]) -> str:
        unused.pop(match[1], None)
        return env.get(match[1], match[0])

    url, headers, dropped = "", {}, []
    words = (re.sub(r"\$\{(\w+)\}", fill, word) for word in args[starts[0] if starts else 0 :])
    for word in words:
        if word == "--header":
            name, _, value = next(words, "").partition(":")
            if re.fullmatch(r"[\w-]+", name) and value:
                headers[name] = value.strip()
            else:
                dropped.append("--header")
        elif option := re.match(r"--[a-z-]+", word):
            dropped.append(option[0])
        elif not url and word.startswith(("http://", "https://", "$")):
            url = word
    notes = [f"The gateway reaches its URL without {BRIDGE}."]
    if left := [*dropped, *unused]:
        notes.append(f"Not carried over: {', '.join(f'`{name}`' for name in left)}.")
    return Remote(url, headers, notes) if url else None
