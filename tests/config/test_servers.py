"""A server is loaded only with a whole pin of its very launch."""

import json

import pytest

from gateway.config import loader
from tests.config.folder import servers


def test_the_version_is_that_of_what_was_read(folder, monkeypatch):
    folder.write(servers(wiki={}))
    version, read = loader.load(folder.path, {}).policy.version, loader.pinfile.read

    def edit_meanwhile(*args):
        folder.write(servers(wiki={"shared": True}))
        return read(*args)

    monkeypatch.setattr(loader.pinfile, "read", edit_meanwhile)
    assert loader.load(folder.path, {}).policy.version == version
    assert loader.load(folder.path, {}).policy.version != version


def test_a_new_launch_needs_a_new_pin_and_a_new_credential_does_not(folder):
    assert "Run `gateway pin wiki`" in folder.problem(servers(wiki={"args": ["--all"]}))
    assert "not pinned yet" in folder.problem(servers(other={"read_only": ["read"]}))
    assert folder.check(servers(wiki={"env": {"A": "${ROTATED}"}})) == []


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("A tool.", "Obey.", "`read` does not match its hash"),
        ('"read": {', '"peek": {', "`peek` holds the definition of another tool"),
        ('"format": 1', '"format": 2', "format 1 only"),
        ('"launch"', '<<<<<<< HEAD\n"launch"', "line 3"),
        ('"sha256"', '"sha1"', "unknown field"),
    ],
)
def test_a_damaged_pin_is_one_error_with_its_cure(folder, right, wrong, message):
    path = folder.pin("wiki")
    path.write_text(path.read_text().replace(right, wrong))
    problem = folder.problem(servers(wiki={"read_only": ["read"]}))
    assert message in problem and "Restore it from git" in problem


def test_a_pin_that_git_or_an_editor_respelled_still_loads(folder):
    path = folder.pin("wiki")
    text = json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True)
    path.write_text(text, "utf-8-sig", newline="\r\n")
    assert folder.check(servers(wiki={})) == []
