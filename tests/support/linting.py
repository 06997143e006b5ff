"""Pinned tools for `gateway lint`, and what it finds in them."""

import json

import yaml

from tests.support.world import tool

GOOD = (
    "Time series for one metric. Returns points, at most 500. Use it when asked about trends. "
    "It does not read logs."
)


def set_up(folder, servers, apps=None, **settings):
    """Without `apps`, one serves everything. `settings` are by server."""
    for name, tools in servers.items():
        folder.pin(name, tools)
    entries = {
        name: {"command": name, "labels": [], "read_only": ["*"], **settings.get(name, {})}
        for name in servers
    }
    apps = apps or {"main": {"tools": {name: ["*"] for name in servers}}}
    apps = {name: {"callers": ["authenticated"], **app} for name, app in apps.items()}
    folder.write(yaml.safe_dump({"servers": entries, "apps": apps}))


def lint(folder, *args, rule=None, status=0):
    result = folder.run("lint", "--json", *args)
    assert result.exit_code == status, result.output
    return [each for each in json.loads(result.stdout) if rule in (None, each["rule"])]


def taking(name, description=GOOD, **properties):
    return tool(name, description, inputSchema={"type": "object", "properties": properties})
