"""`lint` on real catalogues, all of them honest."""

import json

import pytest
import yaml

from benchmarks.curation import read_catalogs, write_policy
from tests.config.folder import Folder
from tests.support.linting import GOOD, lint


@pytest.fixture
def folder(data, tmp_path):
    servers = read_catalogs(data / "catalogs")
    apps = {name: {"tools": {name: ["*"]}} for name in servers}
    write_policy(tmp_path, servers, apps | {"cut": {"tools": {"filesystem": ["read_file"]}}})
    return Folder(tmp_path)


def test_known_faults_are_found_and_few_pairs_or_mentions_are_reported(folder):
    found = [(each["tool"], each["rule"]) for each in lint(folder)]
    assert ("list_incidents", "docstring") in found
    assert ("git_status", "undescribed-parameter") in found
    assert ("confluence_upload_attachments", "confusable") in found
    assert ("read_file", "unexposed-mention") in found
    assert sum(rule in ("confusable", "unexposed-mention") for _, rule in found) < 30


def test_a_filled_draft_satisfies_require_rewrite_on_every_server(folder):
    policy = json.loads((folder.path / "policy.yaml").read_text())
    for entry in policy["servers"].values():
        entry["require_rewrite"] = True
    folder.write(json.dumps(policy))
    drafted = yaml.safe_load(folder.run("lint", "--draft").stdout)["servers"]
    for name, entry in drafted.items():
        for rewrite in entry["tools"].values():
            rewrite["description"] = GOOD
            rewrite["parameters"] = dict.fromkeys(rewrite.get("parameters", ()), "A value.")
        policy["servers"][name] |= entry
    assert [each for each in folder.check(json.dumps(policy)) if " error " in each] == []
    assert lint(folder, rule="undescribed-parameter") == lint(folder, rule="template") == []
