"""How `check` reads a launcher's arguments, held against npm's own parsers and uv's own help."""

import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gateway.upstream.launchers import calls
from gateway.upstream.launchers.floating import floating
from gateway.upstream.launchers.specs import Package

HASH = "a1" * 20
# Runs npx's own entry point, up to where it hands its rewritten arguments to npm.
READ_CALLS = """
const {definitions, shorthands} = npm("@npmcli/config/lib/definitions");
const types = Object.fromEntries(Object.entries(definitions).map(([key, d]) => [key, d.type]));
const nopt = npm("nopt"), npx = npm.resolve("./bin/npx-cli.js");
require.cache[npm.resolve("./lib/cli.js")] = {loaded: true, exports: () => {}};
const read = ([command, ...args]) => {
  process.argv = ["node", command, ...args];
  if (command === "npx") { delete require.cache[npx]; require(npx) }
  const found = nopt(types, shorthands, process.argv), [, program, ...rest] = found.argv.remain;
  return found.package ?? (program ? [program] : []);
};
"""
READ_SPECS = """
const read = (spec) => {
  let found;
  try { found = npm("npm-package-arg")(spec) } catch { return "invalid" }
  if (found.type === "git") return /^[0-9a-f]{40}$/.test(found.gitCommittish) ? "commit" : "branch";
  return (found.subSpec ?? found).type;
};
"""


def as_npm_reads(reader, inputs):
    manifest = Path(shutil.which("npm")).resolve().parents[1] / "package.json"
    script = f"const npm = require('module').createRequire({json.dumps(str(manifest))});{reader}"
    script += "console.log(JSON.stringify(JSON.parse(require('fs').readFileSync(0)).map(read)))"
    answer = subprocess.check_output(["node", "-e", script], input=json.dumps(inputs), text=True)
    return list(zip(inputs, json.loads(answer), strict=True))


def test_npm_takes_no_exact_spec_for_a_tag_a_range_or_a_branch():
    starts = ["a@", "@s/a@", "a@npm:b@", "a@1.2.3", "./a", "~", "a/b#", "https://github.com/a/b#"]
    starts += ["git+https://h.example/a#", "https://h.example/a#", "a@file:", "a@1.2."]
    pieces = [*"-+._@#:/=v^x0 ,", "1.2.3", "rc", HASH, "9" * 17, "h.example", "::semver:1"]
    chance = random.Random(1)
    specs = {
        chance.choice(starts) + "".join(chance.choices(pieces, k=chance.randint(0, 4)))
        for _ in range(50_000)
    }
    exact = sorted(spec for spec in specs if Package("npm", 0, 0, spec).is_exact)
    read = as_npm_reads(READ_SPECS, exact)
    fixed = {"version", "commit", "directory"}
    assert [each for each in read if each[1] not in {*fixed, "invalid"}] == []
    assert {kind for _, kind in read} >= fixed


def test_npm_fetches_no_other_package_than_those_that_passed():
    words = ["-y", "--yes=true", "--yes=evil", "--no", "--no-fund", "--no-install", "--no-color"]
    words += ["-p", "--package", "--package=evil", "--p=evil", "--registry", "--tag", "-q", "--"]
    words += ["--no-browser", "--node-options=--x", "--@s:registry=x", "--cache=", "-w", "true"]
    words += ["--allow-git=evil", "--min-release-age=evil", "--include=evil", "--engine-strict"]
    words += ["--fetch-timeout=evil", "--fetch-retries=evil", "--noproxy=x", "--package=a@1.0.0"]
    words += ["evil", "a@1.0.0", "b@1.0.0"] * 3
    chance = random.Random(2)
    lines = [
        [*chance.choice([["npx"], ["npm", "exec"]]), *chance.choices(words, k=chance.randint(1, 5))]
        for _ in range(8000)
    ]
    passed = [line for line in lines if not any(floating(line[0], line[1:], {}))]
    assert len(passed) > 1000
    read = as_npm_reads(READ_CALLS, passed)
    assert [each for each in read if "evil" in each[1]] == []
    assert sum("a@1.0.0" in fetched for _, fetched in read) > 300


@pytest.mark.parametrize("verbs", [["tool", "run"], ["run"]])
def test_each_option_of_uv_is_followed_or_refused(verbs):
    uv = Path(sys.executable).with_name("uv")
    manual = subprocess.check_output([uv, *verbs, "--help"], text=True)
    options = re.findall(r"^ {2,6}(?:(-\w), )?(--[\w-]+)( <)?", manual, re.MULTILINE)
    assert len(options) > 60
    refused = set()
    for *spellings, takes_a_value in options:
        for option in filter(None, spellings):
            args = [*verbs, option, *["a==1"] * bool(takes_a_value), "--with", "b", "c==1"]
            if calls.doubts("uv", args):
                refused.add(spellings[1])
            else:
                assert "b" in [package.spec for package in calls.packages("uv", args)], option
    assert refused <= {"--overrides", "--help", "--version"}
