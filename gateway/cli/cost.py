import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from typing import Any

import click

from gateway.cli.common import (
    folder_options,
    json_option,
    print_json,
    print_table,
    require_known,
    say,
)
from gateway.cli.moments import since_option
from gateway.cli.workspace import Workspace
from gateway.config.database import Unset, find
from gateway.curation.cost import AppCost, Pricing, ServerCost, of_app, of_servers
from gateway.errors import GatewayError
from gateway.text import counted, visible

_RESULTS_SHOWN = 10


def _price(text: str) -> float:
    try:
        price = float(str(text).removeprefix("$"))
    except ValueError:
        price = math.nan
    if not 0 <= price <= 1e6:
        raise click.BadParameter("Write dollars as a number, such as 2.50.")
    return price


@click.command()
@folder_options
@json_option
@click.option(
    "--price",
    type=_price,
    default="3",
    show_default=True,
    metavar="DOLLARS",
    help="For a million input tokens.",
)
@click.option(
    "--turns",
    type=click.IntRange(1, 1_000_000),
    default=10,
    show_default=True,
    metavar="N",
    help="Requests to the model in one run.",
)
@since_option
@click.argument("names", nargs=-1, metavar="[APP]...")
def cost(
    as_json: bool, price: float, turns: int, since: str | None, names: tuple[str, ...]
) -> None:
    """Count the tokens of tool definitions, offline. Name an app to see each of its tools."""
    workspace, pricing = Workspace.current(), Pricing(price, turns)
    policy = workspace.load().policy
    for name in names:
        if name in policy.servers and name not in policy.apps:
            raise GatewayError(
                f"`{name}` is a server, not an app. `gateway cost` shows every server, "
                "and with --json each of its tools."
            )
        require_known("app", name, policy.apps)
    servers = of_servers(policy)
    apps = {name: of_app(policy.apps[name], servers) for name in names or policy.apps}
    if as_json:
        print_json(
            {
                "apps": {name: _priced(app, pricing) for name, app in apps.items()},
                "servers": {name: _priced(server, pricing) for name, server in servers.items()},
                "pricing": asdict(pricing),
                "results": _results(workspace, names, since),
            }
        )
        return
    if names:
        _say_tools(apps)
    else:
        _say_servers(servers)
    _say_apps(apps, pricing)
    _say_results(_results(workspace, names, since))


def _priced(counts: AppCost | ServerCost, pricing: Pricing) -> dict[str, Any]:
    fields = asdict(counts)
    for part in (fields, fields["before" if isinstance(counts, AppCost) else "after"]):
        part["price"] = pricing.of_run(part["tokens"])
    return fields


def _results(workspace: Workspace, apps: Sequence[str], since: str | None) -> list[dict[str, Any]]:
    state = workspace.state
    try:
        shared = find(workspace.policies, state.variables())
    except Unset as error:
        # Definitions are counted in CI too, which has no secrets.
        click.echo(visible(f"Results are left out, for want of the database. {error}"), err=True)
        return []
    if not (shared or state.database_file.exists() or state.database_note.exists()):
        return []
    # Imported only when there is a trail, since SQLAlchemy takes a quarter of a second.
    from gateway.curation.cost_in_use import results

    database, _ = workspace.storage().open(create=False)
    with closing(database):
        return [asdict(each) for each in results(database, apps, since)]


def _table(header: str, rows: Sequence[Sequence[Any]]) -> None:
    cells = ([f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in rows)
    print_table(header.upper().split(", "), cells)
    say("")


def _change(before: int, after: int) -> str:
    return f"{before:,} -> {after:,}"


def _say_servers(servers: Mapping[str, ServerCost]) -> None:
    rows = [
        (name, _change(s.tools, s.after.tools), _change(s.tokens, s.after.tokens), s.instructions)
        for name, s in servers.items()
    ]
    _table("server, tools, tokens, instructions", rows)


def _say_tools(apps: Mapping[str, AppCost]) -> None:
    rows = [
        (name, t.name, t.server, t.before, t.tokens, "listed" if t.listed else "by search")
        for name, app in apps.items()
        for t in app.by_tool
    ]
    _table("app, tool, server, pinned, served, how", rows)


def _say_apps(apps: Mapping[str, AppCost], pricing: Pricing) -> None:
    rows = [
        (
            name,
            _change(app.before.tools, app.tools),
            _change(app.before.tokens, app.tokens),
            f"{app.tokens / app.before.tokens - 1:+.1%}" if app.before.tokens else None,
            app.budget and f"{app.budget:,}{' (over)' if app.tokens > app.budget else ''}",
            app.instructions,
            " -> ".join(f"${pricing.of_run(n):,.4f}" for n in (app.before.tokens, app.tokens)),
        )
        for name, app in apps.items()
    ]
    _table("app, tools, tokens, change, budget, instructions, a run", rows)
    say("Each pair is before and after the policy. Tokens are o200k.")
    if own := {tool.name for app in apps.values() for tool in app.by_tool if tool.server is None}:
        names = ", ".join(sorted(own))
        say(f"Unlike `check`, this counts what hosts list, with the gateway's own {names}.")
    say(
        f"A run sends the definitions {counted(pricing.turns, 'time')}, "
        f"at ${pricing.per_million:g} for a million tokens."
    )


def _say_results(results: Sequence[Mapping[str, Any]]) -> None:
    if not results:
        return
    say("")
    rows = [
        (
            each["app"],
            f"{each['server']}.{each['tool']}",
            *(each[key] for key in ("calls", "bytes", "largest_bytes")),
            f"~{each['estimated_tokens']:,}",
        )
        for each in results[:_RESULTS_SHOWN]
    ]
    _table("app, results of, calls, bytes, largest, tokens", rows)
    say("These are from the audit trail. Their tokens are estimated from their bytes.")
    if len(results) > _RESULTS_SHOWN:
        say(f"--json lists all {len(results):,}.")
