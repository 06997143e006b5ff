"""The examples on the pages about identity and approvals run as printed."""

import shlex

import pytest
import yaml

from tests.approvals.desk import held
from tests.support.manual import blocks


@pytest.mark.parametrize("page", ["identity", "approvals"])
def test_the_policy_loads(world, page):
    (block,) = blocks(page, "yaml")
    world.write_policy({"wiki": world.scripted().entry()}, **yaml.safe_load(block))
    world.run("pin", "--yes")
    world.run("check")


def test_the_commands_succeed(world):
    world.start({"wiki": world.scripted().entry()}, {"docs": {"tools": {"wiki": ["*"]}}})
    host = world.host("docs", "bo")
    for page in ("identity", "approvals"):
        (block,) = blocks(page, "sh")
        for line in block.splitlines():
            args = [held(host, n=line) if word == "ID" else word for word in shlex.split(line)]
            world.run(*args[1:], input="y\n")
