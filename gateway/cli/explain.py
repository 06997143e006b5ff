import time
from datetime import datetime
from typing import Any

import click

from gateway.cli.books import groups_option, typed_text
from gateway.cli.common import folder_options, json_option, print_json, require_known, say
from gateway.cli.moments import moment
from gateway.cli.workspace import Workspace
from gateway.curation import explain as explanation
from gateway.errors import GatewayError
from gateway.policy import rehearsal
from gateway.policy.verdicts import Verdict
from gateway.protocol import jsontext
from gateway.reasons import Reason


def _object(text: str) -> Any:
    try:
        value = jsontext.parse(text.encode())
    except ValueError as error:
        raise click.BadParameter(f"This is not JSON: {error}.") from None
    if not isinstance(value, dict):
        raise click.BadParameter("""Write an object, as in '{"query": "cpu"}'.""")
    return value


@click.command()
@folder_options
@json_option
@click.argument("app")
@click.argument("tool", metavar="SERVER.TOOL")
@click.option("--user", type=typed_text, metavar="NAME", help="Who calls.  [default: someone]")
@click.option("--client", type=typed_text, metavar="ID", help="Or the service that calls.")
@groups_option
@click.option(
    "--args",
    "arguments",
    type=_object,
    default="{}",
    metavar="JSON",
    help="The call's arguments, as an object.",
)
@click.option(
    "--after",
    multiple=True,
    metavar="SERVER.TOOL",
    help="A call that they have just made, in any app. Repeatable.",
)
@click.option("--at", type=moment, metavar="WHEN", help="The time of the call.  [default: now]")
def explain(
    as_json: bool,
    app: str,
    tool: str,
    user: str | None,
    client: str | None,
    groups: tuple[str, ...],
    arguments: jsontext.JSONObject,
    after: tuple[str, ...],
    at: str | None,
) -> None:
    """Show how the policy on disk decides one call. Nothing runs. Exits 1 on deny."""
    if user and client:
        raise click.UsageError("Give either --user or --client.")
    # A policy that fails its tests is the one that most needs explaining.
    loaded = Workspace.current().load(with_tests=False)
    policy = loaded.policy
    require_known("app", app, policy.apps)
    try:
        offer, *earlier = map(loaded.pinned_tool, (tool, *after))
    except ValueError as error:
        raise GatewayError(str(error)) from None
    kind, name = ("client", client) if client else ("user", user or "someone")
    caller = rehearsal.caller_named(policy.auth, kind, name, groups)
    now = datetime.fromisoformat(at).timestamp() if at else time.time()
    decision = rehearsal.rehearse(policy.apps[app], caller, offer, arguments, earlier, now)
    steps = explanation.steps(loaded, policy.apps[app], caller, offer, earlier, decision)
    if as_json:
        print_json(
            {
                "verdict": decision.verdict,
                "reason": decision.reason,
                "detail": decision.detail or None,
                "causes": sorted(decision.causes),
                "steps": [step._asdict() for step in steps],
            }
        )
    else:
        say(explanation.summary(decision), bold=True)
        for step in steps:
            say(f"  {step.place}: {step.name}: {step.says}", dim=not step.applies)
    if decision.reason is Reason.INVALID_ARGUMENTS and not arguments:
        say("""Give the call's arguments, as in --args '{"name": "value"}'.""", err=True)
    if decision.verdict is Verdict.DENY:
        raise SystemExit(1)
