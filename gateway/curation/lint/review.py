"""Runs every check. A tool is read once, however many apps serve it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gateway.curation.lint import confusion, hostile, template
from gateway.curation.lint.mentions import Directory, Mention, Reach, mentions_in
from gateway.curation.lint.notes import Note, Rule, Scope, warning
from gateway.curation.lint.prose import Prose, prose_of
from gateway.pins.screening import INSTRUCTIONS
from gateway.policy.snapshot import App, Offer, Policy, Rewrite
from gateway.protocol.catalog import Kind


@dataclass(frozen=True, slots=True)
class _Reading:
    tool: Offer
    prose: Prose
    wording: confusion.Wording
    # Whether it is the server that says so, and not only our rewrite.
    mentions: dict[Mention, bool]

    def names(self, other: "_Reading") -> bool:
        return any(each.name == other.tool.definition["name"] for each in self.mentions)


def review(scope: Scope) -> list[Note]:
    """In order of server and tool."""
    policy, servers = scope.policy, set(scope.servers())
    notes = set(hostile.check(scope))
    readings: dict[tuple[str, str], _Reading] = {}
    # A tool may be confused with one of a server that the scope leaves out.
    for tool in replace(scope, only_servers=()).tools():
        rewrite = policy.servers[tool.server].rewrites.get(tool.name)
        reading = readings[tool.server, tool.name] = _read(tool, rewrite)
        notes.update(template.check(tool, reading.prose, rewrite))
    directory = Directory(policy)
    apps_of: dict[Note, list[str]] = defaultdict(list)
    for app in scope.apps():
        served = [readings[tool.server, tool.name] for tool in app.offers[Kind.TOOL].values()]
        reach = Reach(app, directory)
        for note in (
            *_unexposed(served, reach),
            *_unexposed_by_instructions(policy, app, reach),
            *_confusable(served, servers),
        ):
            apps_of[note].append(app.name)
    notes.update(replace(note, apps=tuple(apps)) for note, apps in apps_of.items())
    return sorted(note for note in notes if note.server in servers)


def _read(tool: Offer, rewrite: Rewrite | None) -> _Reading:
    prose = prose_of(tool.definition)
    texts = [rewrite.description or "", *rewrite.parameters.values()] if rewrite else []
    ours = {each.name for each in mentions_in("\n".join(texts))}
    mentions = {each: each.name not in ours for each in mentions_in(prose.whole)}
    wording = confusion.Wording.of(tool.definition["name"], prose.description)
    return _Reading(tool, prose, wording, mentions)


def _unexposed(served: list[_Reading], reach: Reach) -> Iterator[Note]:
    for each in served:
        parameters = {path.rpartition(".")[2] for path in each.prose.parameters}
        if message := reach.complaint(each.tool.server, each.mentions, parameters):
            yield warning(each.tool, Rule.UNEXPOSED_MENTION, message)


def _unexposed_by_instructions(policy: Policy, app: App, reach: Reach) -> Iterator[Note]:
    kind, part = INSTRUCTIONS
    for name in app.servers & policy.servers.keys():
        pin = policy.servers[name].pin
        text = pin and pin.catalog.instructions
        if text and text in (app.instructions or ""):
            message = reach.complaint(name, dict.fromkeys(mentions_in(text), True), ())
            if message:
                yield Note(name, part, Rule.UNEXPOSED_MENTION, "warn", message, kind)


def _confusable(served: list[_Reading], servers: set[str]) -> Iterator[Note]:
    """One note for a tool at most. A pair is settled once either names the other."""
    for position, others in confusion.alike([each.wording for each in served]):
        one = served[position]
        rivals = (served[other] for other in others)
        if two := next((r for r in rivals if not (one.names(r) or r.names(one))), None):
            if one.tool.server not in servers:
                one, two = two, one
            message = f"It reads like `{two.tool.definition['name']}`. Say which to use when."
            yield warning(one.tool, Rule.CONFUSABLE, message)
