"""Compiles each server's settings and pin into what apps can offer from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from gateway import canonical
from gateway.config import pinfile
from gateway.config.settings import PromptSettings, ServerSettings, ToolSettings
from gateway.config.spelling import Names
from gateway.policy import rewriting
from gateway.policy.arguments import ArgumentSchema, compile_schema
from gateway.policy.muting import muted
from gateway.policy.snapshot import Offer, Pin, Rewrite, Server, selected
from gateway.protocol.catalog import Catalog, Kind
from gateway.protocol.jsontext import JSONObject, member
from gateway.syntax.problems import KeyPath, Report
from gateway.upstream.launch.model import PINNED_KEYS, Launch

_DEFAULTS = ToolSettings()


def compile_server(name: str, settings: ServerSettings, launch: Launch, pin: Pin | None) -> Server:
    return Server(
        name=name,
        launch=launch.pinned(),
        waiver=launch.waiver,
        is_personal=launch.is_personal,
        pin=pin,
        read_only=tuple(settings.read_only),
        may_ask=frozenset(settings.may_ask),
        ignore_drift={
            (kind, own_name): tuple(entry.ignore_drift)
            for kind, entries in _by_kind(settings).items()
            for own_name, entry in entries.items()
        },
        rewrites={
            own_name: Rewrite(entry.name, entry.description, entry.parameters)
            for own_name, entry in settings.tools.items()
            if entry.name or entry.description or entry.parameters
        },
        require_rewrite=settings.require_rewrite,
        shared=settings.shared,
        pin_version=settings.pin_version,
        timeout=settings.timeout,
        start_timeout=settings.start_timeout,
        idle_timeout=settings.idle_timeout,
        recheck=settings.recheck,
        max_concurrent=settings.max_concurrent,
        max_instances=settings.max_instances or (32 if launch.is_process else 1000),
    )


def _by_kind(settings: ServerSettings) -> Mapping[Kind, Mapping[str, PromptSettings]]:
    return {Kind.TOOL: settings.tools, Kind.PROMPT: settings.prompts}


@dataclass
class Supply:
    """A pinned server, as apps draw on it. Each offer is compiled once, for all apps."""

    server: Server
    settings: ServerSettings
    report: Report
    _offers: dict[tuple[Kind, str], Offer | None] = field(default_factory=dict)

    @cached_property
    def catalog(self) -> Catalog:
        return self.server.pin.catalog if self.server.pin else Catalog()

    @cached_property
    def _read_only(self) -> set[str]:
        return selected(self.server.read_only, self.catalog.of(Kind.TOOL))

    @cached_property
    def _names(self) -> dict[Kind, Names]:
        return {kind: Names(self.catalog.of(kind)) for kind in Kind}

    def check(self) -> None:
        """The review gate: a pin of this very launch, and names that it knows."""
        name, pin = self.server.name, self.server.pin
        if pin is None:
            return
        is_whole = self.report.is_whole(("servers", name), *PINNED_KEYS)
        if is_whole and pin.launch != self.server.launch:
            self.report.add(
                ("servers", name),
                f"Its command, version or URL differs from its pin. Run `gateway pin {name}`.",
            )
        self.select(Kind.TOOL, self.settings.read_only, ("servers", name, "read_only"))
        for kind, entries in _by_kind(self.settings).items():
            for own_name in entries.keys() - self.catalog.of(kind).keys():
                self._report_unknown(kind, own_name, ("servers", name, f"{kind}s", own_name))
        for own_name, rewrite in self.server.rewrites.items():
            if rewrite.parameters and own_name in self.catalog.of(Kind.TOOL):
                self._check_parameters(own_name, rewrite)

    def _check_parameters(self, tool: str, rewrite: Rewrite) -> None:
        schema = member(self.catalog.of(Kind.TOOL)[tool], "inputSchema")
        entry = ("servers", self.server.name, "tools", tool, "parameters")
        known = {path for path, _, _ in rewriting.parameters(schema)}
        for path in rewrite.parameters.keys() - known:
            message = f"The pinned `{tool}` has no such parameter.{Names(known).hint(path)}"
            self.report.add((*entry, path), message)
        for path, other in rewriting.rivals(schema, rewrite).items():
            self.report.add(
                (*entry, path),
                f"It shares its definition with `{other}`, so only one text can be served. "
                "Keep one that fits both.",
            )

    def select(self, kind: Kind, patterns: list[str], path: KeyPath) -> list[str]:
        """The pinned names that the patterns match. One that matches nothing is a mistake."""
        pinned = self.catalog.of(kind)
        chosen: set[str] = set()
        for index, pattern in enumerate(patterns):
            found = selected([pattern], pinned)
            if not found and pattern != "*" and self.server.pin:
                self._report_unknown(kind, pattern, (*path, index))
            chosen.update(found)
        return sorted(chosen)

    def _report_unknown(self, kind: Kind, name: str, path: KeyPath) -> None:
        server, withheld = self.server.name, self.server.pin.withheld if self.server.pin else {}
        if blocked := selected([name], [own for its_kind, own in withheld if its_kind == kind]):
            own = min(blocked)
            self.report.add(
                path,
                f"The {kind} `{own}` of `{server}` is withheld from its pin, for "
                f"{', '.join(withheld[kind, own].rules)}. Remove it here, or review it with "
                f"`{pinfile.accept_command(server, kind, own)}`.",
            )
            return
        hint = self._names[kind].hint(name) or f" If it is new, run `gateway pin {server}`."
        self.report.add(path, f"`{name}` matches no pinned {kind} of `{server}`.{hint}")

    def offer(self, kind: Kind, name: str) -> Offer | None:
        """None for a tool so broken that hosts would drop every other tool along with it."""
        if (kind, name) not in self._offers:
            try:
                self._offers[kind, name] = self._compile(kind, name)
            except ValueError as error:
                self._offers[kind, name] = None
                message = f"The {kind} `{name}` is left out, because {error}."
                self.report.add(("servers", self.server.name), message, "warning")
        return self._offers[kind, name]

    def _compile(self, kind: Kind, name: str) -> Offer:
        server, original = self.server, self.catalog.of(kind)[name]
        served = muted(kind, original) if server.require_rewrite else original
        labels = frozenset(self.settings.labels)
        if kind in (Kind.TOOL, Kind.PROMPT):
            renamed = _by_kind(self.settings)[kind].get(name, _DEFAULTS).name
            served = {**served, "name": renamed or self.settings.prefix + name}
        if kind is not Kind.TOOL:
            return Offer(kind, server.name, name, served, labels, server.timeout)
        schema = _schema(original, served if server.require_rewrite else None)
        own, read_only = self.settings.tools.get(name, _DEFAULTS), name in self._read_only
        labels = labels if own.labels is None else frozenset(own.labels)
        if name in server.rewrites:
            served = rewriting.rewritten(served, server.rewrites[name])
        return Offer(
            kind,
            server.name,
            name,
            rewriting.with_hints(served, read_only, labels),
            labels,
            own.timeout or server.timeout,
            read_only=read_only,
            pin=canonical.digest([server.launch, original]),
            schema=schema,
            rate_limit=own.rate_limit,
            original=original,
        )


def _schema(tool: JSONObject, muted: JSONObject | None) -> ArgumentSchema:
    for each in filter(None, (tool, muted)):
        if each.get("outputSchema") is not None:
            compile_schema(each["outputSchema"])
    return ArgumentSchema(tool.get("inputSchema"), muted and muted.get("inputSchema"))
