from typing import Any

import click
import yaml

from gateway.audit import reading
from gateway.cli.books import open_books
from gateway.cli.common import folder_options, json_option, print_json, require_known, say
from gateway.cli.moments import since_option
from gateway.cli.workspace import Workspace
from gateway.curation import tokens
from gateway.curation.suggest import Use, uses
from gateway.protocol.catalog import Kind
from gateway.text import counted


@click.command()
@folder_options
@json_option
@since_option
@click.argument("apps", nargs=-1, metavar="[APP]...")
def suggest(as_json: bool, since: str | None, apps: tuple[str, ...]) -> None:
    """Print the allowlists that recorded use needs, as YAML to paste into each app."""
    workspace = Workspace.current()
    policy = workspace.load().policy
    for name in apps:
        require_known("app", name, policy.apps)
    with open_books(workspace.storage()) as books:
        found = uses(policy, reading.traffic(books.database, since))
    summaries = {name: _summary(found[name]) for name in apps or found}
    if as_json:
        print_json({"apps": summaries})
        return
    say("apps:")
    for name, summary in summaries.items():
        if not summary["calls"]:
            say(f"  # {name} has no recorded call, so there is nothing to go by.")
            continue
        unused, tools = len(summary["unused"]), counted(summary["tools"], "tool")
        say(
            f"  # {counted(summary['calls'], 'call')} left {unused:,} of {tools} unused. This saves"
            f" {summary['tokens_saved']:,} of {counted(summary['tokens'], 'token')}."
        )
        entry = {name: summary["allowlists"]}
        for line in yaml.safe_dump(entry, default_flow_style=None, sort_keys=False).splitlines():
            say(f"  {line}")


def _summary(use: Use) -> dict[str, Any]:
    tools = use.app.offers[Kind.TOOL].values()
    unused = use.unused_tools() if use.calls else []
    return {
        "calls": use.calls,
        "allowlists": use.allowlists() if use.calls else None,
        "tools": len(tools),
        "unused": [tool.title for tool in unused],
        "tokens": sum(tokens.of_tool(tool.definition) for tool in tools),
        "tokens_saved": sum(tokens.of_tool(tool.definition) for tool in unused),
    }
