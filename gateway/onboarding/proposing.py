"""Asks each server what it offers, and completes its draft. Nothing here touches the policy.

Each draft goes through the real loader by itself, so one that would fail `check` is left out with
the loader's own words, and the rest pass.
"""

import asyncio
import glob
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from gateway.config import loader, pinfile
from gateway.onboarding import labelling, naming, oauth, versions
from gateway.onboarding.draft import Draft, Unusable, literal
from gateway.onboarding.granting import Granter
from gateway.onboarding.rendering import POLICY_FILE, render
from gateway.pins.review import Review
from gateway.policy.snapshot import Pin, Policy
from gateway.protocol.catalog import Catalog, Kind
from gateway.syntax.problems import PolicyError
from gateway.upstream.census import survey_each
from gateway.upstream.failures import Rejected
from gateway.upstream.launch.credentials import Credentials
from gateway.upstream.launch.protection import Protected


def complete(
    drafts: Sequence[Draft], variables: Mapping[str, str], protected: Protected, no_sandbox: bool
) -> None:
    granter = Granter(drafts, variables, protected)
    credentials: dict[str, Credentials] = {}
    for draft in _usable(drafts):
        with _or_left_out(draft):
            name = draft.name
            versions.make_exact(draft, _load([draft], variables).credentials([name])[name])
            granter.from_entry(draft, _load([draft], variables).credentials([name])[name])
            own = _load([draft], variables, no_sandbox=no_sandbox).credentials([name])[name]
            credentials[name] = replace(own, protected=protected)
    policy = _load(_usable(drafts), variables).policy
    reviews = _ask(drafts, policy, credentials)
    for draft in _usable(drafts):
        granter.from_tools(draft)
        labelling.propose(draft)
        _propose_app(draft)
    naming.propose(_usable(drafts))
    for draft in _usable(drafts):
        with _or_left_out(draft):
            _load([draft], variables, reviews[draft.name].accepted())


def _usable(drafts: Sequence[Draft]) -> list[Draft]:
    return [draft for draft in drafts if draft.obstacle is None]


@contextmanager
def _or_left_out(draft: Draft) -> Iterator[None]:
    try:
        yield
    except PolicyError as error:
        errors = (problem.message for problem in error.problems if problem.severity == "error")
        draft.obstacle = " ".join(text.removeprefix(f"servers.{draft.name}.") for text in errors)
    except Unusable as error:
        draft.obstacle = str(error)


def _load(
    drafts: Sequence[Draft],
    variables: Mapping[str, str],
    pin: Pin | None = None,
    no_sandbox: bool = False,
) -> loader.Loaded:
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / POLICY_FILE).write_text(render(drafts), encoding="utf-8")
        if pin:
            pinfile.write(folder, drafts[0].name, pin)
        return loader.load(folder, variables, with_pins=pin is not None, no_sandbox=no_sandbox)


def _ask(
    drafts: Sequence[Draft], policy: Policy, credentials: Mapping[str, Credentials]
) -> dict[str, Review]:
    """Starts each server twice, since only a second start shows which values vary."""
    first = asyncio.run(survey_each(policy, credentials))
    answered = {name: credentials[name] for name in first if isinstance(first[name], Catalog)}
    second = asyncio.run(survey_each(policy, answered))
    reviews = {}
    for draft in _usable(drafts):
        live, again = first[draft.name], second.get(draft.name)
        if not isinstance(live, Catalog) or not isinstance(again, Catalog):
            cause = str(again or live)
            draft.obstacle = f"It could not be asked for its tools. {cause}"
            if cause == str(Rejected(401)):
                oauth.propose(draft, credentials[draft.name].launch)
            continue
        reviews[draft.name] = review = Review(policy.servers[draft.name], live)
        pin = review.accepted()
        draft.catalog = pin.catalog
        draft.notes += review.cautions()
        draft.notes += (
            f"The scanner blocks its {kind} {name}, so that is left out. `gateway pin` says why."
            for kind, name in pin.withheld
        )
        for (kind, name), pointers in review.varying(again).items():
            path = (f"{kind}s", name, "ignore_drift")
            why = "these differ from one start to the next; the pinned values are served"
            draft.propose(path, [literal(pointer) for pointer in pointers], why)
    return reviews


def _propose_app(draft: Draft) -> None:
    """All that the host got from this server, and no tool that it had switched off."""
    catalog, name, tools = draft.catalog, draft.name, ["*"]
    if draft.only_tools is not None or draft.hidden_tools:
        tools = [
            literal(glob.escape(tool))
            for tool in catalog.of(Kind.TOOL)
            if tool not in draft.hidden_tools
            and (draft.only_tools is None or tool in draft.only_tools)
        ]
    draft.app = {"callers": ["authenticated"], "tools": {name: tools}}
    if catalog.of(Kind.PROMPT):
        draft.app["prompts"] = {name: ["*"]}
    if catalog.of(Kind.RESOURCE) or catalog.of(Kind.TEMPLATE):
        draft.app["resources"] = {name: ["*"]}
    if catalog.instructions:
        draft.app["instructions"] = [name]
