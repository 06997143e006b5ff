import shutil
from pathlib import Path

import pytest

from tests.support.manual import ACTIVE

EXAMPLE = Path(__file__).parents[2] / "policies"


@pytest.fixture
def example(world):
    shutil.copytree(EXAMPLE, world.policies)
    world.env |= ACTIVE
    return world


def test_it_passes_check_without_its_secret(example):
    example.env["WIKI_KEY"] = None
    said = example.run("check").stdout
    assert "The policy is sound." in said
    assert "warning" not in said


def test_its_pins_match_the_bundled_servers(example):
    example.env["WIKI_KEY"] = "anything"
    assert example.run("pin", "--check").stdout.count("matches its pin") == 2


def test_the_edit_that_its_comment_suggests_is_refused(example):
    policy = example.policies / "policy.yaml"
    allowed = "      wiki: [search, append]\n"
    policy.write_text(policy.read_text().replace(allowed, f"{allowed}      web: [fetch]\n"))
    assert "forbidden set `private-with-egress`" in example.run("check", status=1).stdout


def test_its_schema_is_current(example):
    cure = "Run `gateway schema > policies/policy.schema.json`."
    assert (EXAMPLE / "policy.schema.json").read_text() == example.run("schema").stdout, cure
