"""How the policy in force would decide one call. Nothing runs, and nothing is recorded."""

import time
from collections.abc import Mapping
from typing import Any

from starlette.datastructures import QueryParams
from starlette.responses import Response

from gateway.console import apps, threads
from gateway.console.frame import View
from gateway.curation import explain
from gateway.policy import rehearsal
from gateway.policy.callers import AUTHENTICATED
from gateway.policy.snapshot import App, Offer, Policy
from gateway.protocol import jsontext
from gateway.protocol.catalog import Kind


class _BadForm(Exception):
    pass


async def show(view: View) -> Response:
    """The form is posted, so that arguments stay out of URLs and of proxies' logs."""
    app, policy = apps.named(view), view.services.policy
    earlier, answer, problem = _earlier_calls(policy), None, None
    if view.request.method == "POST":
        try:
            answer = await threads.run(_answer, policy, app, earlier, view.form)
        except _BadForm as error:
            problem = str(error)
    return await view.render(
        app.name,
        template="app_explain.html",
        app=app,
        asked=view.form or _someone_admitted(app),
        tools=app.offers[Kind.TOOL],
        earlier=earlier,
        answer=answer,
        problem=problem,
    )


def _someone_admitted(app: App) -> QueryParams:
    """What the form begins with. An answer about a stranger would only say that they are one."""
    kind, _, name = min(app.callers, default=AUTHENTICATED)
    return QueryParams({"groups": name} if kind == "group" else {"kind": kind, "name": name})


def _earlier_calls(policy: Policy) -> dict[str, Offer]:
    """An earlier call counts only by its server and labels, so one tool stands for its like."""
    alike: dict[frozenset[str], Offer] = {}
    for app in policy.apps.values():
        for tool in app.offers[Kind.TOOL].values():
            alike.setdefault(tool.members, tool)
    return {" ".join(sorted(members)): tool for members, tool in alike.items()}


def _answer(
    policy: Policy, app: App, earlier: Mapping[str, Offer], form: QueryParams
) -> dict[str, Any]:
    tool, after = app.offers[Kind.TOOL].get(form.get("tool", "")), form.getlist("after")
    if tool is None or not earlier.keys() >= {*after}:
        raise _BadForm("Choose the tool and the earlier calls from the lists.")
    kind = "client" if form.get("kind") == "client" else "user"
    groups = [name for part in form.get("groups", "").split(",") if (name := part.strip())]
    name = form.get("name", "").strip() or "someone"
    caller = rehearsal.caller_named(policy.auth, kind, name, groups)
    arguments, before = _object(form.get("arguments", "")), [earlier[each] for each in after]
    decision = rehearsal.rehearse(app, caller, tool, arguments, before, time.time())
    return {
        "verdict": decision.verdict,
        "summary": explain.summary(decision),
        "caller": caller,
        "is_admitted": app.admits(caller),
        "tool": tool,
        "findings": decision.findings,
    }


def _object(text: str) -> jsontext.JSONObject:
    try:
        value = jsontext.parse(text.strip().encode() or b"{}")
    except ValueError as error:
        raise _BadForm(f"The arguments are not JSON: {error}.") from None
    if not isinstance(value, dict):
        raise _BadForm('Write the arguments as an object, as in {"query": "cpu"}.')
    return value
