"""Which values are a server's secrets, when they are resolved, and that they are its own."""

import pytest

from gateway.config import loader
from gateway.syntax.problems import PolicyError
from tests.config.folder import servers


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
