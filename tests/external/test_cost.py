"""Counts agree with another implementation of o200k, on real catalogues."""

import json
import subprocess

import pytest

from benchmarks.curation import read_catalogs, write_policy
from tests.config.folder import Folder
from tests.support.world import tool

# It makes its own JSON, so the text that is counted is checked too.
COUNTER = """
import { readFileSync } from "node:fs";
import { getEncoding } from "js-tiktoken";

const o200k = getEncoding("o200k_base");
const count = ({ name, description, inputSchema }) =>
  o200k.encode(JSON.stringify({ name, description, inputSchema }), [], []).length;
console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map(count)));
"""
ODD = [
    "<|endoftext|>",
    "ページを検索します。" * 20,
    "Ищет страницы 🔎",
    "=" * 999,
    "ab" * 700,
    " " * 500,
]


def test_every_tool_and_app_is_counted_as_js_tiktoken_counts_it(data, tmp_path_factory):
    node, folder = tmp_path_factory.mktemp("node"), Folder(tmp_path_factory.mktemp("policies"))
    install = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", node]
    subprocess.run([*install, "js-tiktoken@1.0.21"], check=True)
    servers = {
        **read_catalogs(data / "catalogs"),
        "odd": [tool(f"odd{number}", text) for number, text in enumerate(ODD)],
    }
    tools = {(name, each["name"]): each for name, listed in servers.items() for each in listed}
    counter = ["node", "--input-type=module", "--eval", COUNTER]
    counts = subprocess.check_output(
        counter, input=json.dumps([*tools.values()]).encode(), cwd=node
    )
    expected = dict(zip(tools, json.loads(counts), strict=True))
    assert len(expected) > 400

    write_policy(folder.path, servers, {name: {"tools": {name: ["*"]}} for name in servers})
    cost = json.loads(folder.run("cost", "--json").stdout)
    counted = {(server, name): cost["servers"][server]["by_tool"][name] for server, name in tools}
    print({key: (counted[key], n) for key, n in expected.items() if counted[key] != n})
    assert counted == pytest.approx(expected, rel=0.02)
    for name, app in cost["apps"].items():
        whole = sum(count for (server, _), count in expected.items() if server == name)
        assert app["tokens"] == pytest.approx(whole, rel=0.02)
