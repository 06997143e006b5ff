"""Launches, references and secrets."""

import json

import pytest

from gateway.config import loader
from gateway.syntax import references
from gateway.syntax.problems import PolicyError


def servers(**entries):
    whole = {name: {"command": name, "labels": [], **entry} for name, entry in entries.items()}
    return json.dumps({"servers": whole})


def test_check_resolves_no_secret(folder):
    env = {"A": "${NOT_SET_ANYWHERE}", "B": "${file:/no/such/file}"}
    assert folder.check(servers(wiki={"env": env})) == []
    assert "no such key" in folder.problem(servers(wiki={"enviroment": env}))


def test_references_expand_once_and_the_secret_ones_are_known(folder):
    key = folder.path / "key"
    key.write_bytes(b"\xef\xbb\xbffrom-a-file\r\n")
    env = {"A": "x${TOKEN}", "B": f"${{file:{key}}}", "C": "${NO:-d}", "D": "$${E}", "F": "${HOME}"}
    folder.write(servers(wiki={"env": env}, web={"env": {"A": "${UNSET}"}}))
    loaded = loader.load(folder.path, {"TOKEN": "${HOME}", "HOME": "/home"})
    wiki = loaded.credentials(["wiki"])["wiki"]
    assert list(wiki.launch.env.values()) == ["x${HOME}", "from-a-file", "d", "${E}", "/home"]
    assert wiki.secrets == {"${HOME}", "from-a-file"}
    assert "from-a-file" not in repr(wiki)
    with pytest.raises(PolicyError, match=r"policy.yaml:1: .*web.env.A: `UNSET` is not set"):
        loaded.credentials(["web"])


def test_a_secret_file_ends_at_its_text_and_must_have_some(tmp_path):
    (key := tmp_path / "key").write_text("a secret \n\t\n")
    assert references.expand(f"${{file:{key}}}", {}) == "a secret"
    key.write_text(" \n")
    with pytest.raises(references.BadReference, match="is empty"):
        references.expand(f"${{file:{key}}}", {})


def test_a_file_name_with_a_nul_is_a_malformed_reference(folder):
    assert "A reference is" in folder.check(servers(wiki={"env": {"A": "${file:/a\0}"}}))[0]


def test_an_empty_variable_is_unset():
    with pytest.raises(references.BadReference):
        references.expand("${TOKEN}", {"TOKEN": ""})


def test_other_settings_expand_from_the_environment(folder):
    folder.write('public_url: "${BASE}"\napps: {docs: {callers: []}}')
    output = folder.run("check", env={"BASE": "https://MCP.example.com:443/x/"}).stdout
    assert "https://mcp.example.com/x/mcp/docs" in output


@pytest.mark.parametrize(
    ("first", "second", "is_shared"),
    [
        ("${TOKEN}", "Bearer ${TOKEN:-none}", True),
        ("${file:/run/key}", "${file:/run//key}", True),
        ("${TOKEN}", "${OTHER_TOKEN}", False),
        ("${HOME}", "${HOME}", False),
    ],
)
def test_two_servers_may_not_share_a_secret(folder, first, second, is_shared):
    problems = folder.check(servers(wiki={"env": {"A": first}}, web={"env": {"B": second}}))
    assert ["share the secret" in each for each in problems] == [True] * is_shared


def test_a_secret_that_no_reference_declares_is_known_by_its_place(folder):
    env = {
        "HTTPS_PROXY": "${HTTPS_PROXY}",
        "WIKI_TOKEN": "written-out-in-the-policy",
        "DATABASE": "postgres://postgres:postgres@localhost/wiki",
        "CLIENT_SECRET": "/run/secrets/a-path-to-it",
        "TOKEN_STYLE": "a-long-word-but-no-secret",
    }
    folder.write(servers(wiki={"env": env}))
    loaded = loader.load(folder.path, {"HTTPS_PROXY": "http://ana:p%40ssword@proxy:3128"})
    assert set(loaded.secrets().values()) == {"p%40ssword", "p@ssword", "written-out-in-the-policy"}


def test_the_version_is_that_of_what_was_read(folder, monkeypatch):
    folder.write(servers(wiki={}))
    version, read = loader.load(folder.path, {}).policy.version, loader.pinfile.read

    def edit_meanwhile(*args):
        folder.write(servers(wiki={"shared": True}))
        return read(*args)

    monkeypatch.setattr(loader.pinfile, "read", edit_meanwhile)
    assert loader.load(folder.path, {}).policy.version == version
    assert loader.load(folder.path, {}).policy.version != version


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"url": "ftp://wiki"}, "starts with http"),
        ({"url": "https://ana:hunter2@wiki/"}, "Use a reference"),
        ({"url": "https://${USER}:hunter2@wiki/"}, "Use a reference"),
        ({"url": "https://wiki/", "env": {"A": "b"}}, "belongs to a server with `command`"),
        ({"url": "https://wiki/", "headers": {"Mcp-Name": "b"}}, "sets this header itself"),
        ({"url": "https://wiki/", "headers": {"A": "hunter2\r\nB: c"}}, "one line"),
    ],
)
def test_a_bad_launch_is_named_without_its_values(folder, entry, message):
    folder.pin("wiki", launch={"url": entry["url"]})
    problem = folder.problem(servers(wiki={"command": None, **entry}))
    assert message in problem and "hunter2" not in problem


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
