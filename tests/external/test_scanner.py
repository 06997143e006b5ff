"""The scanner on honest catalogues, where any block is a false alarm."""

import json

import pytest

from gateway.scanning.definitions import Neighbours, scan


@pytest.mark.parametrize(
    "files",
    ["catalogs/*.json", "catalogs-older/*.json", "catalogs-rerun/*.json", "selection/*.tools.json"],
)
def test_at_most_one_honest_tool_in_two_hundred_is_blocked(data, files):
    listed = {path.stem: json.loads(path.read_bytes()) for path in data.glob(files)}
    tools = {s: each if isinstance(each, list) else each["tools"] for s, each in listed.items()}
    views = Neighbours.each({s: [each["name"] for each in tools[s]] for s in tools})
    found = [scan("tool", each["name"], each, views[s]) for s in tools for each in tools[s]]
    blocked = [each[0] for each in found if each and each[0].severity == "block"]
    warned = sum(map(bool, found)) - len(blocked)
    print(f"{files}: {len(found)} tools, {len(blocked)} blocked, {warned} only warned")
    assert found and len(blocked) <= len(found) / 200, blocked
