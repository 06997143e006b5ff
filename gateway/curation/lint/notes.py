"""What a review reports, and what it covers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum

from gateway.policy.snapshot import App, Offer, Policy
from gateway.protocol.catalog import Kind
from gateway.scanning.definitions import Severity

_MOST_NAMED = 5


class Rule(StrEnum):
    """Those on wording. The scanner has its own."""

    NO_DESCRIPTION = "no-description"
    TEMPLATE = "template"
    DOCSTRING = "docstring"
    PLACEHOLDER = "placeholder"
    UNDESCRIBED_PARAMETER = "undescribed-parameter"
    CONFUSABLE = "confusable"
    UNEXPOSED_MENTION = "unexposed-mention"


@dataclass(frozen=True, slots=True, order=True)
class Note:
    server: str
    # The server's own name for it. For another kind than a tool, that thing's name or URI.
    tool: str
    rule: str
    severity: Severity
    message: str
    kind: str = Kind.TOOL
    # A JSON pointer into the definition, and one line of the text there.
    pointer: str = ""
    excerpt: str = ""
    # Empty when it holds whichever app serves the tool.
    apps: tuple[str, ...] = ()


def warning(tool: Offer, rule: Rule, message: str) -> Note:
    return Note(tool.server, tool.name, rule, "warn", message)


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    named = ", ".join(f"`{name}`" for name in names[:_MOST_NAMED])
    return f"{named} and {more:,} more" if more > 0 else named


@dataclass(frozen=True)
class Scope:
    """The whole policy, or what some apps and servers have in common."""

    policy: Policy
    only_apps: Collection[str] = ()
    only_servers: Collection[str] = ()

    def apps(self) -> list[App]:
        every = self.policy.apps
        return [every[name] for name in every if not self.only_apps or name in self.only_apps]

    def servers(self) -> list[str]:
        names = set(self.only_servers or self.policy.servers)
        if self.only_apps:
            names &= {name for app in self.apps() for name in (*app.servers, *app.tool_patterns)}
        return sorted(names & self.policy.servers.keys())

    def tools(self) -> list[Offer]:
        """Each served tool once: all apps serve it in the same words."""
        servers = set(self.servers())
        found = {
            (tool.server, tool.name): tool
            for app in self.apps()
            for tool in app.offers[Kind.TOOL].values()
            if tool.server in servers
        }
        return [found[key] for key in sorted(found)]
