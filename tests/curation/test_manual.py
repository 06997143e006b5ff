"""The examples on the pages about rules and rehearsing run as printed."""

import shlex

import pytest

from tests.config.folder import Folder
from tests.support.manual import blocks
from tests.support.world import tool

POLICY = """\
servers:
  files: {command: files, labels: [private], read_only: [read]}
  web: {command: web, labels: [untrusted, egress], read_only: [fetch]}
apps:
  docs: {callers: [authenticated], tools: {files: ["*"]}}
  research: {callers: [authenticated], tools: {web: [fetch]}}
"""


def taking(name, **types):
    properties = {key: {"type": kind} for key, kind in types.items()}
    return tool(name, inputSchema={"type": "object", "properties": properties})


@pytest.fixture
def folder(world):
    world.policies.mkdir()
    folder = Folder(world.policies)
    read = taking("read", path="string", lines="integer")
    folder.pin("files", [read, taking("save", path="string", options="object")])
    folder.pin("web", [taking("fetch", url="string")])
    folder.write(POLICY)
    return folder


@pytest.mark.parametrize("page", ["rules", "rehearsing"])
def test_the_policy_passes_its_tests(folder, page):
    (block,) = blocks(page, "yaml")
    folder.write(block, "example.yaml")
    assert folder.check() == []


def test_explain_prints_what_is_shown(world, folder):
    (block,) = blocks("rehearsing", "console")
    command, shown = block.split("\n", 1)
    assert world.run(*shlex.split(command)[2:]).stdout.replace(f"{world.folder}/", "") == shown


def test_the_commands_succeed(world, folder):
    world.token("docs")
    for block in blocks("rehearsing", "sh"):
        assert "call" in world.run(*shlex.split(block)[1:]).stdout
