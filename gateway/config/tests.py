"""Runs a policy's own `tests`. A policy that fails one does not load."""

import time
from collections.abc import Mapping

from gateway.config.document import Document
from gateway.config.servers import Supply
from gateway.errors import nearest
from gateway.policy import rehearsal
from gateway.policy.decision import WRITE, Decision
from gateway.policy.snapshot import App, Auth, Offer
from gateway.protocol.catalog import Kind
from gateway.reasons import Reason
from gateway.syntax.problems import KeyPath


def pinned_tool(supplies: Mapping[str, Supply], title: str) -> Offer:
    """Reads SERVER.TOOL. Raises ValueError with the nearest name."""
    server, _, tool = title.partition(".")
    supply = supplies.get(server)
    if supply and tool in supply.catalog.of(Kind.TOOL) and (offer := supply.offer(Kind.TOOL, tool)):
        return offer
    if supply and supply.server.pin and (Kind.TOOL, tool) in supply.server.pin.withheld:
        raise ValueError(f"`{title}` is withheld from its pin. `gateway lint` says why.")
    known = (f"{name}.{own}" for name, s in supplies.items() for own in s.catalog.of(Kind.TOOL))
    raise ValueError(f"`{title}` is no pinned tool, as SERVER.TOOL.{nearest(title, known)}")


def run_tests(
    document: Document, supplies: Mapping[str, Supply], auth: Auth, apps: Mapping[str, App]
) -> None:
    report = document.report
    # A test's result means nothing while the policy is broken, but its names can still be wrong.
    is_sound = not report.has_errors
    for index, test in enumerate(document.settings.tests):
        path: KeyPath = ("tests", index)
        document.check_app_name(test.app, (*path, "app"))
        try:
            tool, *after = (pinned_tool(supplies, title) for title in (test.call, *test.after))
        except ValueError as error:
            if all(supply.server.pin for supply in supplies.values()):
                report.add(path, str(error))
            continue
        if not is_sound or test.app not in apps:
            continue
        who = getattr(test, "as")
        if who.client and "user" in who.model_fields_set:
            report.add((*path, "as"), "Give either `user` or `client`.")
        kind, name = ("client", who.client) if who.client else ("user", who.user)
        caller = rehearsal.caller_named(auth, kind, name, who.groups)
        now = test.at.timestamp() if test.at else time.time()
        decision = rehearsal.rehearse(apps[test.app], caller, tool, test.args, after, now)
        if decision.verdict != test.expect or test.reason not in (None, decision.reason):
            expected = " ".join(filter(None, (test.expect, test.reason)))
            report.add(path, f"`{test.name}` expects {expected}, and gets {_told(decision)}.")
        elif decision.reason in (Reason.INVALID_ARGUMENTS, Reason.CHECK_FAILED) and not test.reason:
            message = f"`{test.name}` passes only by {_told(decision)}. Mend it, or give `reason`."
            report.add(path, message, "warning")


def _told(decision: Decision) -> str:
    found = (f"{f.name} {f.error}".strip() for f in decision.findings if not f.is_shadow)
    write = WRITE if WRITE in decision.causes else None
    why = ", ".join(filter(None, (decision.reason, decision.detail, write, *found)))
    return f"{decision.verdict} ({why})" if why else decision.verdict
