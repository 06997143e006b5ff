from contextlib import closing

import pytest

from tests.authserver.imitation import CLIENT, SECRET, Imitation
from tests.doctor.reports import examine
from tests.support.world import free_port
from tests.upstream.oauth.stage import Stage


@pytest.fixture
def provider(world):
    client = {"client_id": CLIENT, "client_secret": "${LOGIN_SECRET}"}
    with closing(Imitation()) as provider:
        issuers = {"corp": {"url": provider.url, "introspection": client}}
        login = {"issuer": "corp", "allow": ["authenticated"], **client}
        world.write_policy({}, auth={"issuers": issuers, "login": login})
        yield provider


def test_an_issuers_keys_and_both_of_its_clients_are_tried(world, provider):
    world.env["LOGIN_SECRET"] = SECRET
    assert examine(world, status=0)["issuer corp"].split("\n") == [
        "ok: It publishes 1 signing key.",
        "ok: It answers questions about tokens.",
        f"ok: It does not object to the sign-in client, which needs {world.url}/oauth/callback.",
    ]
    world.env["LOGIN_SECRET"] = "last year's secret"
    found = examine(world, status=1)["issuer corp"]
    assert "failed: It refuses the client of `introspection`" in found
    assert "failed: It refuses the sign-in client (invalid_client)" in found
    del world.env["LOGIN_SECRET"]
    assert examine(world, status=1)["issuer corp"].endswith("Mend the secrets of `auth` first.")


def test_an_issuer_that_is_down_or_misnamed_and_a_bad_public_key_fail(world, provider):
    issuers = {"down": {"url": f"http://127.0.0.1:{free_port()}"}}
    issuers["slash"] = {"url": provider.url + "/"}
    world.env["BOT_KEY"] = "not a key at all"
    clients = {"bot": {"public_key": "${BOT_KEY}"}}
    world.write_policy({}, auth={"issuers": issuers, "clients": clients})
    found = examine(world, status=1)
    assert "cannot be reached" in found["issuer down"]
    assert f"names the issuer {provider.url};" in found["issuer slash"]
    assert found["secret auth.clients"].startswith("failed: auth.clients.bot.public_key")


def test_a_server_with_oauth_is_tried_with_no_persons_token(world):
    with Stage(world) as stage:
        world.run("pin", "service", "--yes")
        stage.modern.close()
        found = examine(world, status=1)
        assert found["server service"] == "ok: It answers, with 2 tools, and matches its pin."
        assert found["server modern"].startswith("failed:")
        for name in ("legacy", "inhouse"):
            assert found[f"server {name}"].endswith(f"run `gateway pin --check {name}`.")
        assert not stage.vendor.asked("registration") and not stage.leaked(str(found))
        world.env["BOT_SECRET"] = "not the right one"
        assert "refused: invalid_client" in examine(world, status=1)["server service"]
