"""Finds the tools that a text names, and those of them that a model would look for in vain."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from gateway.policy import own_tools
from gateway.policy.snapshot import App, Policy
from gateway.protocol.catalog import Kind

# A lone word, such as `search`, names a tool only where the text marks it as one.
_NAMED = re.compile(
    r"""(?<![\w/-])(?:
        (?P<cue>(?:[Uu]se|[Uu]sing|[Cc]all|[Ss]ee|[Tt]ry)\s+(?:the\s+)?[`'"]?)?
        (?P<joined>[A-Za-z][a-z0-9]*+(?:[_-][A-Za-z0-9]++|[A-Z][a-z0-9]++)++)(?![\w/=-])
        | `(?P<quoted>\w++)`
        | (?P<called>\w++)(?=\(\)|\ tool\b)
        | [Uu]se\s+(?P<used>[a-z]++)(?=[.,;)]|\s+(?:instead|for|to|first)\b|\s*\Z)
    )""",
    re.VERBOSE,
)
_VERBS = frozenset({"get", "list", "search", "find", "query", "read", "create", "update", "delete"})


@dataclass(frozen=True, slots=True)
class Mention:
    name: str
    is_one_word: bool
    # Whether the text says to use it.
    is_recommended: bool


def mentions_in(text: str) -> list[Mention]:
    found = (
        Mention(match[match.lastgroup or 0], not match["joined"], bool(match["cue"]))
        for match in _NAMED.finditer(text)
    )
    return list(dict.fromkeys(found))


class Directory:
    """Every name by which the policy or a server knows a tool."""

    def __init__(self, policy: Policy) -> None:
        # By server, and then from each name to the server's own.
        self.names: dict[str, dict[str, str]] = {}
        for name, server in policy.servers.items():
            pinned = server.pin.catalog.of(Kind.TOOL) if server.pin else {}
            withheld = server.pin.withheld if server.pin else {}
            own = (*pinned, *(tool for kind, tool in withheld if kind == Kind.TOOL))
            renamed = {each.name: tool for tool, each in server.rewrites.items() if each.name}
            self.names[name] = renamed | {tool: tool for tool in own}
        for app in policy.apps.values():
            for name, tool in app.offers[Kind.TOOL].items():
                self.names[tool.server].setdefault(name, tool.name)
        self.owners = {name: server for server, names in self.names.items() for name in names}


class Reach:
    """What a model finds in one app when it follows a mention."""

    def __init__(self, app: App, directory: Directory) -> None:
        tools = app.offers[Kind.TOOL]
        self._directory = directory
        self._served = {(tool.server, tool.name): name for name, tool in tools.items()}
        self._names = {*tools, *(tool["name"] for tool in own_tools.listed(app))}
        self._former = {tool.name: name for name, tool in tools.items()}

    def complaint(
        self, server: str, mentions: Mapping[Mention, bool], parameters: Collection[str]
    ) -> str | None:
        """`mentions` says of each whether the server wrote it, and so means a tool of its own."""
        faults = dict.fromkeys(self._faults(server, mentions, parameters))
        return f"It names {'; '.join(faults)}." if faults else None

    def _faults(
        self, server: str, mentions: Mapping[Mention, bool], parameters: Collection[str]
    ) -> Iterator[str]:
        for mention, by_server in mentions.items():
            name = mention.name
            own = self._directory.names[server].get(name)
            served = self._served.get((server, own or ""))
            if served == name or (name in self._names and not (own and by_server)):
                continue
            if name in parameters or (mention.is_one_word and by_server and not own):
                continue
            if now := served or (not own and self._former.get(name)):
                yield f"`{name}`, which is served as `{now}`"
            elif own or name in self._directory.owners:
                yield f"`{name}`, which is not exposed"
            elif mention.is_recommended and name.partition("_")[0] in _VERBS:
                yield f"`{name}`, which no server has"
