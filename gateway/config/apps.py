"""Compiles each app's allowlists into the tables that route its requests."""

import re
from collections.abc import Iterator, Mapping

from gateway.config import auth
from gateway.config.document import Document
from gateway.config.rules import RuleBook
from gateway.config.servers import Supply
from gateway.policy import uris
from gateway.policy.own_tools import CALL_TOOL, RUN_APPROVED, SEARCH_TOOLS
from gateway.policy.snapshot import App, Approval, Offer, ResourceRoute
from gateway.protocol.catalog import Kind, documents_of, is_document
from gateway.scanning.definitions import skeleton
from gateway.syntax.problems import KeyPath

_PORTABLE_NAME = re.compile(r"[A-Za-z0-9_-]+")
# Hosts put the app's name before each tool's. The tightest allows this many for both.
TIGHTEST_HOST = 60


class AppCompiler:
    def __init__(
        self, name: str, document: Document, supplies: Mapping[str, Supply], rules: RuleBook
    ) -> None:
        self._name = name
        self._path: KeyPath = ("apps", name)
        self._document = document
        self._settings = document.settings.apps[name]
        self._report = document.report
        self._supplies = supplies
        self._rules = rules
        self._offers: dict[Kind, dict[str, Offer]] = {kind: {} for kind in Kind}
        self._skeletons: dict[tuple[Kind, str], Offer] = {}
        self._routes: list[ResourceRoute] = []
        searching = (SEARCH_TOOLS, CALL_TOOL) if self._settings.search else ()
        self._reserved = {skeleton(name) for name in (RUN_APPROVED, *searching)}

    def compile(self) -> App:
        settings = self._settings
        for kind, allowlist in ((Kind.TOOL, settings.tools), (Kind.PROMPT, settings.prompts)):
            for supply, patterns, path in self._by_server(f"{kind}s", allowlist):
                for own_name in supply.select(kind, patterns, path):
                    self._add_named(supply, kind, own_name, path)
        for supply, patterns, path in self._by_server("resources", settings.resources):
            for pattern in patterns:
                self._add_resources(supply, pattern, path)
        self._check_overlaps()
        url = f"{self._document.settings.public_url}/mcp/{self._name}"
        offered = (offer.server for table in self._offers.values() for offer in table.values())
        routed = (route.server for route in self._routes)
        return App(
            name=self._name,
            url=url,
            audiences=frozenset({url, *settings.audiences}),
            scopes=frozenset(settings.scopes),
            callers=auth.principals(self._document, (*self._path, "callers"), settings.callers),
            tool_patterns={server: tuple(names) for server, names in settings.tools.items()},
            offers={kind: dict(sorted(table.items())) for kind, table in self._offers.items()},
            routes=tuple(self._routes),
            instructions="\n\n".join(self._instructions()) or None,
            servers=frozenset({*offered, *routed, *settings.instructions}),
            approval=self._approval(),
            rate_limit=settings.rate_limit,
            total_rate_limit=settings.total_rate_limit,
            conversation_header=settings.conversation_header
            and settings.conversation_header.lower(),
            rules=self._rules.of(self._name, self._offers[Kind.TOOL]),
            search=settings.search,
            hashes_arguments=settings.audit_arguments == "hashes",
            token_budget=settings.token_budget,
        )

    def _approval(self) -> Approval:
        settings, document = self._settings.approval, self._document
        named = [text for text in settings.by or () if text != "caller"]
        if named:
            by = auth.principals(document, (*self._path, "approval", "by"), named)
        else:
            by = auth.role(document, "approver") if settings.by != [] else frozenset()
        return Approval(by, "caller" in (settings.by or ()), settings.expires, settings.wait)

    def _by_server(
        self, key: str, allowlist: Mapping[str, list[str]]
    ) -> Iterator[tuple[Supply, list[str], KeyPath]]:
        for server, patterns in allowlist.items():
            path = (*self._path, key, server)
            self._document.check_server_name(server, path)
            if server in self._supplies:
                yield self._supplies[server], patterns, path

    def _instructions(self) -> Iterator[str]:
        for index, server in enumerate(self._settings.instructions):
            path = (*self._path, "instructions", index)
            self._document.check_server_name(server, path)
            supply = self._supplies.get(server)
            if supply and supply.server.require_rewrite:
                message = f"`{server}` has `require_rewrite`, so its instructions are not served."
                self._report.add(path, message, "warning")
            elif supply and supply.catalog.instructions:
                yield supply.catalog.instructions

    def _add_named(self, supply: Supply, kind: Kind, own_name: str, path: KeyPath) -> None:
        offer = supply.offer(kind, own_name)
        if offer is None:
            return
        entry = ("servers", offer.server)
        if self._report.is_whole(entry, "prefix") and self._report.is_whole(
            (*entry, f"{kind}s", own_name), "name"
        ):
            self._check_name(offer, path)
        self._offers[kind][offer.definition["name"]] = offer
        if kind is Kind.TOOL:
            self._check_description(supply, offer)
            for uri in documents_of(offer.definition):
                self._add_addressed(supply, Kind.DOCUMENT, uri, path)
                self._add_addressed(supply, Kind.RESOURCE, uri, path)

    def _check_description(self, supply: Supply, tool: Offer) -> None:
        entry = ("servers", tool.server, "tools", tool.name)
        is_missing = supply.server.require_rewrite and "description" not in tool.definition
        if is_missing and self._report.is_whole(entry, "description"):
            self._report.add(
                entry,
                f"`{tool.server}` has `require_rewrite`, so this tool needs a `description` "
                "before an app can serve it. `gateway lint --draft` prints one to fill in.",
            )

    def _check_name(self, offer: Offer, path: KeyPath) -> None:
        kind, name = offer.kind, offer.definition["name"]
        longest = self._document.settings.limits.name_length
        subject = f"The {kind} `{name}` of `{offer.server}`"
        rename = f"`servers.{offer.server}.{kind}s.{offer.name}.name`"
        twin = self._offers[kind].get(name)
        lookalike = self._skeletons.setdefault((kind, skeleton(name)), offer)
        if not _PORTABLE_NAME.fullmatch(name) or len(name) > longest:
            fault = f"has a name that hosts refuse: use up to {longest} of A-Z a-z 0-9 _ -"
            self._report.add(path, f"{subject} {fault}. Set {rename}.")
        elif kind is Kind.TOOL and skeleton(name) in self._reserved:
            self._report.add(path, f"{subject} shadows the gateway's own tool. Set {rename}.")
        elif twin or lookalike.server != offer.server:
            other = twin or lookalike
            self._report.add(
                path,
                f"{subject} {'clashes with' if twin else 'looks like'} "
                f"`{other.definition['name']}` of `{other.server}`. "
                f"Give one server a `prefix`, or set {rename}.",
            )
        elif kind is Kind.TOOL and len(self._name) + len(name) > TIGHTEST_HOST:
            fault = f"and the app's name are longer than the {TIGHTEST_HOST} that some hosts allow"
            self._report.add(path, f"{subject} {fault}. Set {rename}.", "warning")

    def _add_resources(self, supply: Supply, pattern: str, path: KeyPath) -> None:
        server, labels = supply.server, frozenset(supply.settings.labels)
        self._routes.append(ResourceRoute(pattern, server.name, labels, server.timeout))
        for kind in (Kind.RESOURCE, Kind.DOCUMENT):
            for uri in supply.catalog.of(kind) if "*" in pattern else [pattern]:
                if uris.matches(pattern, uri):
                    self._add_addressed(supply, kind, uri, path)
        for template in supply.catalog.of(Kind.TEMPLATE):
            if uris.covers_template(pattern, template) and not is_document(template):
                self._add_addressed(supply, Kind.TEMPLATE, template, path)

    def _add_addressed(self, supply: Supply, kind: Kind, uri: str, path: KeyPath) -> None:
        offer = supply.offer(kind, uri) if uri in supply.catalog.of(kind) else None
        if offer is None:
            return
        first = self._offers[kind].setdefault(uri, offer)
        # Elsewhere two patterns brought it, and their overlap is the one error.
        if first is not offer and kind is Kind.DOCUMENT:
            self._report.add(
                path,
                f"`{first.server}` and `{offer.server}` both serve {uri}. "
                "Use a narrower pattern, or two apps.",
            )

    def _check_overlaps(self) -> None:
        for first, second in self._rivals():
            if first.server != second.server and uris.overlap(first.pattern, second.pattern):
                self._report.add(
                    (*self._path, "resources", second.server),
                    f"`{second.pattern}` overlaps `{first.pattern}` of `{first.server}`, so a URI "
                    "could belong to either. Use a narrower pattern.",
                )

    def _rivals(self) -> Iterator[tuple[ResourceRoute, ResourceRoute]]:
        """Pairs that may overlap. Exact URIs, which can be many, do so only by being equal."""
        exact: dict[str, ResourceRoute] = {}
        wild: list[ResourceRoute] = []
        for route in self._routes:
            yield from ((earlier, route) for earlier in wild)
            if "*" in route.pattern:
                yield from ((earlier, route) for earlier in exact.values())
                wild.append(route)
            else:
                yield exact.setdefault(route.pattern, route), route
