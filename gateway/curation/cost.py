"""What tool definitions take of a model's context, before and after the policy."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from gateway.curation import tokens
from gateway.policy import own_tools
from gateway.policy.snapshot import App, Offer, Policy, Server
from gateway.protocol.catalog import Kind


@dataclass(frozen=True, slots=True)
class Size:
    tools: int
    tokens: int

    @classmethod
    def of(cls, counts: Collection[int]) -> "Size":
        return cls(len(counts), sum(counts))


@dataclass(frozen=True, slots=True)
class ToolCost:
    # As hosts know it. The next three are None for a tool of the gateway's own.
    name: str
    server: str | None
    tool: str | None
    before: int | None
    tokens: int
    # False for one that a model reads only when a search finds it.
    listed: bool = True


@dataclass(frozen=True, slots=True)
class AppCost:
    # What `tools/list` serves.
    tools: int
    tokens: int
    # The whole servers from which the app takes tools, as pinned.
    before: Size
    instructions: int
    budget: int | None
    # Largest first.
    by_tool: tuple[ToolCost, ...]


@dataclass(frozen=True, slots=True)
class ServerCost:
    # All of it, as pinned.
    tools: int
    tokens: int
    # Those of its tools that some app allows, as they are served.
    after: Size
    instructions: int
    # As pinned, and largest first.
    by_tool: Mapping[str, int]


def of_servers(policy: Policy) -> dict[str, ServerCost]:
    served: dict[str, dict[str, Offer]] = {name: {} for name in policy.servers}
    for app in policy.apps.values():
        for tool in app.offers[Kind.TOOL].values():
            served[tool.server][tool.name] = tool
    return {name: _of_server(policy.servers[name], each.values()) for name, each in served.items()}


def _of_server(server: Server, served: Iterable[Offer]) -> ServerCost:
    pinned = server.pin.catalog.of(Kind.TOOL) if server.pin else {}
    counts = {name: tokens.of_tool(definition) for name, definition in pinned.items()}
    return ServerCost(
        tools=len(counts),
        tokens=sum(counts.values()),
        after=Size.of([tokens.of_tool(tool.definition) for tool in served]),
        instructions=tokens.of_text((server.pin and server.pin.catalog.instructions) or ""),
        by_tool=dict(sorted(counts.items(), key=lambda item: -item[1])),
    )


def of_app(app: App, servers: Mapping[str, ServerCost]) -> AppCost:
    """`servers` comes from `of_servers`, so that each is counted once for all apps."""
    offers, listed = app.offers[Kind.TOOL], listed_tokens(app)
    own = [ToolCost(name, None, None, None, n) for name, n in listed.items() if name not in offers]
    allowed = [
        ToolCost(
            name,
            tool.server,
            tool.name,
            before=servers[tool.server].by_tool[tool.name],
            tokens=listed.get(name) or tokens.of_tool(tool.definition),
            listed=name in listed,
        )
        for name, tool in offers.items()
    ]
    whole = [servers[name] for name in {tool.server for tool in offers.values()}]
    return AppCost(
        tools=len(listed),
        tokens=sum(listed.values()),
        before=Size(sum(each.tools for each in whole), sum(each.tokens for each in whole)),
        instructions=tokens.of_text(app.instructions or ""),
        budget=app.token_budget,
        by_tool=tuple(sorted(allowed + own, key=lambda tool: (not tool.listed, -tool.tokens))),
    )


def listed_tokens(app: App) -> dict[str, int]:
    return {tool["name"]: tokens.of_tool(tool) for tool in own_tools.listed(app)}


@dataclass(frozen=True, slots=True)
class Pricing:
    per_million: float
    turns: int

    def of_run(self, count: int) -> float:
        """A host sends every definition again on every turn."""
        return round(count * self.turns * self.per_million / 1e6, 6)
