"""Compiles forbidden sets, and refuses an app that holds a whole one that denies."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from gateway.config.document import Document
from gateway.config.settings import ForbidSettings, Settings
from gateway.config.spelling import Names
from gateway.policy import reach
from gateway.policy.combinations import ForbiddenSet
from gateway.policy.snapshot import App
from gateway.policy.verdicts import Effect
from gateway.protocol.catalog import Kind
from gateway.syntax.problems import KeyPath
from gateway.syntax.quantities import seconds

_MEANINGFUL_LABELS = ("private", "untrusted", "egress")
_TRIFECTA = ForbiddenSet(
    "lethal-trifecta",
    frozenset(f"label:{label}" for label in _MEANINGFUL_LABELS),
    Effect.ASK,
    seconds(ForbidSettings.model_fields["window"].default),
    "Text from outsiders could be making the model send private data out.",
    "built in",
)


def compile_sets(document: Document) -> tuple[ForbiddenSet, ...]:
    sets = {_TRIFECTA.name: _TRIFECTA}
    for name, entry in document.settings.forbid.items():
        members = {*(f"server:{s}" for s in entry.servers), *(f"label:{w}" for w in entry.labels)}
        place = str(document.report.place_of(("forbid", name)))
        sets[name] = ForbiddenSet(
            name, frozenset(members), Effect(entry.then), entry.window, entry.reason.strip(), place
        )
    return tuple(sets.values())


def with_sets(apps: Mapping[str, App], sets: Sequence[ForbiddenSet]) -> dict[str, App]:
    """Gives each app the sets that it has a part in, and says whether its calls can be held."""
    rememberable = reach.rememberable(apps.values())

    def complete(app: App) -> App:
        brought = app.members()
        app = replace(app, sets=tuple(each for each in sets if each.members & brought))
        holds = (reach.hold(app, name, rememberable) for name in app.offers[Kind.TOOL])
        return replace(app, can_ask=any(hold is not reach.Hold.NEVER for hold in holds))

    return {name: complete(app) for name, app in apps.items()}


def check_sets(document: Document) -> None:
    """A misspelt member would switch a prohibition off without a sound."""
    labels = _labels_in_use(document.settings)
    spellings = Names(labels)
    for name, forbidden in document.settings.forbid.items():
        path = ("forbid", name)
        members = forbidden.servers or forbidden.labels
        is_empty = not members and document.report.is_whole(path, "servers", "labels")
        if is_empty or (forbidden.servers and forbidden.labels):
            document.report.add(path, "Give either `servers` or `labels`.")
        for index, server in enumerate(forbidden.servers):
            document.check_server_name(server, (*path, "servers", index))
        for index, label in enumerate(forbidden.labels):
            if label not in labels:
                hint = spellings.hint(label)
                message = f"No server or tool has the label `{label}`.{hint}"
                document.report.add(
                    (*path, "labels", index), message, "error" if hint else "warning"
                )


def check_labels(document: Document) -> None:
    """A misspelt label would take its server out of a set without a sound."""
    named = {label for each in document.settings.forbid.values() for label in each.labels}
    named = named.intersection(_labels_in_use(document.settings)).union(_MEANINGFUL_LABELS)
    spellings = Names(named)
    for path, label in _labels_given(document.settings):
        if label not in named and (hint := spellings.hint(label.lower())):
            document.report.add(path, f"No forbidden set has the label `{label}`.{hint}", "warning")


def _labels_in_use(settings: Settings) -> set[str]:
    return {*_MEANINGFUL_LABELS, *(label for _, label in _labels_given(settings))}


def _labels_given(settings: Settings) -> Iterator[tuple[KeyPath, str]]:
    for name, server in settings.servers.items():
        yield from ((("servers", name, "labels"), label) for label in server.labels)
        for tool, own in server.tools.items():
            path = ("servers", name, "tools", tool, "labels")
            yield from ((path, label) for label in own.labels or ())


def check_apps(document: Document, apps: Iterable[App]) -> None:
    for app in apps:
        sources = _label_sources(app, document.settings)
        for name, forbidden in document.settings.forbid.items():
            is_whole = document.report.is_whole(("forbid", name), "servers", "labels", "then")
            if forbidden.then != "deny" or not is_whole:
                continue
            if forbidden.servers and app.servers.issuperset(forbidden.servers):
                held = f"the servers {', '.join(forbidden.servers)}"
            elif forbidden.labels and sources.keys() >= set(forbidden.labels):
                held = ", ".join(f"{label} (from {sources[label]})" for label in forbidden.labels)
            else:
                continue
            reason = f" {forbidden.reason.strip()}" if forbidden.reason else ""
            document.report.add(
                ("apps", app.name),
                f"This app holds the forbidden set `{name}`: {held}.{reason} Take one of them out.",
            )


def _label_sources(app: App, settings: Settings) -> Mapping[str, str]:
    """Each label in the app, with one thing that brings it."""
    sources: dict[str, str] = {}
    for server in settings.apps[app.name].instructions:
        if server in settings.servers:
            sources |= dict.fromkeys(settings.servers[server].labels, f"{server}'s instructions")
    for route in app.routes:
        sources |= dict.fromkeys(route.labels, f"{route.server}'s resources")
    for table in app.offers.values():
        for offer in table.values():
            sources |= dict.fromkeys(offer.labels, f"{offer.server}.{offer.name}")
    return sources
