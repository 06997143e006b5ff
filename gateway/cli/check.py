from collections import Counter
from typing import Any

import click

from gateway.cli.common import folder_options, json_option, print_json, say
from gateway.cli.workspace import Workspace
from gateway.curation import budget
from gateway.curation.evaluation import gate
from gateway.policy import reach
from gateway.policy.combinations import ForbiddenSet
from gateway.policy.snapshot import App, Policy
from gateway.protocol.catalog import Kind
from gateway.syntax.problems import PolicyError, Problem
from gateway.text import counted


@click.command()
@folder_options
@json_option
def check(as_json: bool) -> None:
    """Check the policy and its pins. No server is started, and no secret is resolved."""
    policy, problems = _judge(Workspace.current())
    apps = policy.apps.values() if policy else ()
    rememberable = reach.rememberable(apps)
    served = {app.name: _summary(app, rememberable) for app in apps}
    crossings = list(reach.crossings(policy)) if policy else []
    if as_json:
        found = [
            {
                "file": p.place.file,
                "line": p.place.line,
                "severity": p.severity,
                "message": p.message,
            }
            for p in problems
        ]
        across = [{**_set(c.forbidden), "callers": c.callers, "apps": c.apps} for c in crossings]
        print_json(
            {"ok": policy is not None, "problems": found, "apps": served, "across_apps": across}
        )
    else:
        for problem in problems:
            say(str(problem), fg="red" if problem.severity == "error" else "yellow")
        for name, summary in served.items():
            _say_app(name, summary)
        for forbidden, callers, through in crossings:
            who = ", ".join(callers) or "a caller in several groups"
            say(f"Across {', '.join(through)}: {_within_reach(who, **_set(forbidden))}")
        if policy and not apps:
            say("There is no app, so nothing is served.", fg="yellow")
        errors = sum(problem.severity == "error" for problem in problems)
        say(f"The policy has {counted(errors, 'error')}." if errors else "The policy is sound.")
    if policy is None:
        raise SystemExit(1)


def _judge(workspace: Workspace) -> tuple[Policy | None, list[Problem]]:
    """Budgets and scores gate a review. They protect nobody at run time, so `serve` skips them."""
    try:
        loaded = workspace.load()
    except PolicyError as error:
        return None, error.problems
    errors = [*budget.problems(loaded), *gate.problems(loaded, workspace.policies)]
    return None if errors else loaded.policy, sorted([*loaded.warnings, *errors])


def _summary(app: App, rememberable: set[str]) -> dict[str, Any]:
    tools, members = app.offers[Kind.TOOL], app.members()
    holds = Counter(reach.hold(app, name, rememberable) for name in tools)
    return {
        "url": app.url,
        "tools": len(tools),
        "writes": sum(not tool.read_only for tool in tools.values()),
        "held": holds[reach.Hold.ALWAYS],
        "sometimes_held": holds[reach.Hold.SOMETIMES],
        "sets": [_set(forbidden) for forbidden in app.sets if forbidden.members <= members],
    }


def _set(forbidden: ForbiddenSet) -> dict[str, str]:
    return {"name": forbidden.name, "then": forbidden.then}


def _say_app(name: str, summary: dict[str, Any]) -> None:
    held = f"{summary['held']:,} held for approval"
    if summary["sometimes_held"]:
        held += f" and {summary['sometimes_held']:,} more at times"
    say(f"{name}: {counted(summary['tools'], 'tool')}, {held}, at {summary['url']}")
    for forbidden in summary["sets"]:
        say(f"  {_within_reach('A caller', **forbidden)}")


def _within_reach(who: str, name: str, then: str) -> str:
    outcome = "needs approval" if then == "ask" else "is refused"
    return f"{who} can reach the forbidden set `{name}`. A call that completes it {outcome}."
