"""A host that knows only an app's URL gets a person signed in, and keeps them so."""

import html
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, quote, quote_plus

import pytest

from tests.authserver.company import BOT_SECRET
from tests.authserver.parties import CALLBACK, Client, answer_in, granted, http, refusal
from tests.identity.provider import Key, knock
from tests.support.hosts import said, ticket
from tests.support.world import eventually

# What each host registers, and what it then asks for.
REDIRECTS = {
    "Claude Code": ("http://localhost/callback", "http://localhost:51234/callback"),
    "claude.ai": ("https://claude.ai/api/mcp/auth_callback",) * 2,
    "Cursor": ("cursor://anysphere.cursor-mcp/oauth/callback",) * 2,
    "VS Code": ("http://127.0.0.1:33418/", "http://127.0.0.1:50123/"),
    "vscode.dev": ("https://vscode.dev/redirect",) * 2,
    "ChatGPT": ("https://chatgpt.com/connector_platform_oauth_redirect",) * 2,
    "Gemini CLI": ("http://localhost:7777/oauth/callback", "http://localhost:4/oauth/callback"),
    "Codex": ("http://127.0.0.1/callback", "http://127.0.0.1:49152/callback"),
}
CLIENTS = {
    "registered": lambda c: Client.registered(c.url),
    "registered with a secret": lambda c: Client.registered(c.url, token_endpoint_auth_method=None),
    "described": lambda c: c.described(),
    "described with a key": lambda c: c.described(
        key=c.key, token_endpoint_auth_method="private_key_jwt", jwks={"keys": [c.key.entry]}
    ),
    "configured": lambda c: c.client(),
    "configured with a secret": lambda c: c.client(
        "portal", redirect="https://portal.example/back", secret=BOT_SECRET
    ),
}
OUTAGES = {
    "down": (503, None),
    "a maintenance page": (200, "<html>"),
    "a lost route": (404, None),
    "the gateway's secret has expired": (401, {"error": "unauthorized_client"}),
}


def test_the_challenge_leads_to_the_endpoints(company):
    web = http()
    named = web.post(f"{company.url}/mcp/main").headers["www-authenticate"].split('"')[1]
    issuer = web.get(named).json()["authorization_servers"][0]
    metadata = web.get(f"{issuer}/.well-known/oauth-authorization-server").json()
    assert metadata["issuer"] == issuer == company.url
    assert metadata["code_challenge_methods_supported"] == ["S256"]
    assert company.client().link().startswith(metadata["authorization_endpoint"])
    (key,) = web.get(metadata["jwks_uri"]).json()["keys"]
    assert "d" not in key


@pytest.mark.parametrize("kind", CLIENTS)
def test_a_client_signs_in_calls_and_refreshes(company, kind):
    client = CLIENTS[kind](company)
    first = client.sign_in(company.person())
    second = granted(client.refresh(first))
    assert second["refresh_token"] != first["refresh_token"]
    assert said(company.world.host(token=second["access_token"]).call("read", n=1)) == {"n": 1}
    assert company.status(second, "ops") == 401


@pytest.mark.parametrize("host", REDIRECTS)
def test_each_hosts_redirect_works(company, host):
    (listed, used), browser = REDIRECTS[host], company.person()
    uris = [CALLBACK + "/other", listed]
    for client in (
        Client.registered(company.url, used, redirect_uris=uris),
        company.described(used, redirect_uris=uris),
    ):
        assert company.status(client.sign_in(browser)) == 200


def test_the_page_names_the_client_its_host_and_the_tools_as_text(company):
    name = '<script>alert(1)</script>{{ 7*7 }}"\u202e\x1b[2J'
    client = Client.registered(company.url, "https://far.example/back", client_name=name)
    page = company.person().open(client.link())
    assert "<script" not in page.text
    shown = html.unescape(page.text)
    assert '<script>alert(1)</script>{{ 7*7 }}"<U+202E><U+001B>[2J' in shown
    assert all(f">{text}<" in shown for text in ("far.example", "read", "write"))
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert not {"\x1b", "\u202e"} & set(company.world.run("audit", "export").stdout)


def test_errors_name_the_issuer_and_keep_the_state(company):
    client, browser = company.client(), company.person()
    denied = browser.decide(browser.open(client.link()), "deny")
    for response in (denied, browser.open(client.link(resource=None))):
        answer = answer_in(response)
        assert (answer["iss"], answer["state"], "code" in answer) == (company.url, "a b&c", False)
    assert "resource parameter" in answer["error_description"]


def test_a_client_of_oauth_2_1_need_not_repeat_its_redirect_uri(company):
    client = company.client()
    tokens = granted(client.redeem(client.code(company.person()), redirect_uri=None))
    assert company.status(tokens) == 200


def test_a_parameter_without_a_value_counts_as_left_out(company):
    client = company.described()
    code = client.code(company.person(), client_id=[client.id, ""], resource=["", client.resource])
    granted(client.redeem(code, client_id=[client.id, ""]))


@pytest.mark.parametrize("encode", [quote_plus, quote, str])
def test_a_secret_in_http_basic_may_be_form_encoded(company, encode):
    form = {"grant_type": "client_credentials", "resource": f"{company.url}/mcp/ops"}
    granted(http().post(f"{company.url}/oauth/token", data=form, auth=("bot", encode(BOT_SECRET))))


@pytest.mark.parametrize("redirect", ["https://far.example/back", "cursor://host/back"])
def test_a_person_can_tell_any_host_that_it_got_no_access(company, redirect):
    client, browser = Client.registered(company.url, redirect), company.person()
    declined = browser.decide(browser.open(client.link()), "deny")
    no_caller = browser.open(client.link(resource=f"{company.url}/mcp/ops"))
    for page, status in ((declined, 200), (no_caller, 403)):
        assert page.status_code == status
        (link,) = re.findall(r'<a href="(.*?)"', page.text)
        place, _, query = html.unescape(link).partition("?")
        told = {"error": "access_denied", "state": "a b&c", "iss": company.url}
        assert place == redirect and told.items() <= dict(parse_qsl(query)).items()
    stranger = http().get(client.link(resource=None))
    faults = ({}, {"response_type": "token"}, {"response_type": None}, {"state": ["a", "b"]})
    unlisted = [client.link(redirect_uri="https://other.example/", **fault) for fault in faults]
    for page in (stranger, *map(browser.open, unlisted)):
        assert page.status_code == 400 and "<a " not in page.text


def test_a_refresh_token_used_twice_ends_its_grant_and_no_other(company):
    client, browser = company.client(), company.person()
    first, other = client.sign_in(browser), client.sign_in(browser)
    second = granted(client.refresh(first))
    assert (
        refusal(client.refresh(first)) == refusal(client.refresh(second)) == (400, "invalid_grant")
    )
    eventually(lambda: company.status(second) == 401)
    assert company.status(granted(client.refresh(other))) == 200


def test_a_spent_code_or_token_in_a_strangers_hands_ends_no_grant(company):
    client, namesake, other = company.client(), company.client(), company.described()
    code = client.code(company.person())
    first = granted(client.redeem(code))
    second = granted(client.refresh(first))
    for guess in (code, code.partition(".")[0] + ".x"):
        for stranger in (namesake, other):
            assert stranger.redeem(guess).status_code == 400
            assert stranger.refresh({"refresh_token": guess}).status_code == 400
            assert stranger.post("revoke", token=guess).status_code == 200
    assert other.refresh(first).status_code == 400
    granted(client.refresh(second))


def test_racing_refreshes_never_spend_the_providers_token_twice(company):
    client, browser = company.client(), company.person()
    grants = [client.sign_in(browser) for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        assert {response.status_code for response in pool.map(client.refresh, grants)} == {200}


@pytest.mark.parametrize("way", ["access_token", "refresh_token", "id", "subject"])
def test_revocation_ends_both_tokens(company, way):
    client, browser, world = company.client(), company.person(), company.world
    tokens = client.sign_in(browser)
    assert company.status(tokens) == 200
    if way == "id":
        world.run("token", "revoke", world.audit(kind="token")[-1]["detail"]["token"])
    elif way == "subject":
        world.run("token", "revoke", "--subject", browser.user)
    else:
        assert company.described().post("revoke", token=tokens[way]).status_code == 200
        tokens = granted(client.refresh(tokens))
        assert client.post("revoke", token=tokens[way]).status_code == 200
    assert refusal(client.refresh(tokens)) == (400, "invalid_grant")
    eventually(lambda: company.status(tokens) == 401)


@pytest.mark.parametrize("left", [None, ["sre"], ["staff"]], ids=["user", "allow", "callers"])
def test_a_removal_takes_effect_at_the_next_refresh(company, left):
    client, browser = company.client(app="ops"), company.person("staff", "sre")
    tokens = granted(client.refresh(client.sign_in(browser)))
    company.provider.people[browser.user] = left
    if left is None:
        del company.provider.people[browser.user]
    assert refusal(client.refresh(tokens)) == (400, "invalid_grant")
    assert browser.open(client.link()).status_code in (303, 403)


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_of_the_provider_loses_nothing(company, outage):
    client = company.client()
    tokens = client.sign_in(company.person())
    company.provider.faults["token"] = OUTAGES[outage]
    assert refusal(client.refresh(tokens)) == (503, "temporarily_unavailable")
    assert company.status(tokens) == 200
    assert company.person().open(client.link()).status_code in (403, 503)
    company.provider.faults.clear()
    assert company.status(granted(client.refresh(tokens))) == 200


def test_an_id_token_that_cannot_be_verified_signs_nobody_out(company, monkeypatch):
    client = company.client()
    tokens = client.sign_in(company.person())
    with monkeypatch.context() as patch:
        patch.setattr(company.provider, "key", Key("unpublished"))
        company.provider.faults["keys"] = 503, None
        assert client.refresh(tokens).status_code == 503
    granted(client.refresh(tokens))


@pytest.mark.parametrize("outage", list(OUTAGES)[:3])
def test_an_outage_of_userinfo_is_not_taken_for_a_removal(company, monkeypatch, outage):
    monkeypatch.setattr(company.provider, "id_claims", lambda user: {})
    client = company.client()
    tokens = client.sign_in(company.person())
    company.provider.faults["userinfo"] = OUTAGES[outage]
    assert client.refresh(tokens).status_code == 503
    company.provider.faults.clear()
    granted(client.refresh(tokens))


def test_a_client_whose_document_is_out_of_reach_is_told_to_retry(company):
    client, browser = company.described(), company.person()
    tokens = client.sign_in(browser)
    pages = dict(company.site.pages)
    company.site.pages.clear()
    try:
        # A reload forgets the documents.
        reloads = company.world.log().count('"reloaded"')
        company.world.gateway.send_signal(signal.SIGHUP)
        eventually(lambda: company.world.log().count('"reloaded"') > reloads)
        assert refusal(client.refresh(tokens)) == (503, "temporarily_unavailable")
    finally:
        company.site.pages.update(pages)
    assert client.post("revoke", token=tokens["access_token"]).status_code == 200
    assert refusal(client.refresh(tokens)) == (400, "invalid_grant")


def test_an_empty_parameter_is_left_out_and_a_resources_scheme_has_any_case(company):
    client = company.client()
    client.resource = client.resource.replace("http", "HTTP")
    tokens = granted(client.refresh(client.sign_in(company.person()), resource=""))
    assert company.status(tokens) == 200


def test_a_hosts_callback_on_another_port_is_not_sent_the_session(company):
    browser = company.person()
    company.client().code(browser)

    def sends_session(url):
        return "session=" in browser.http.build_request("GET", url).headers.get("cookie", "")

    assert sends_session(f"{company.url}/console")
    assert not sends_session("http://127.0.0.1:1/oauth/callback")


def test_without_a_refresh_token_a_sign_in_lasts_as_long_as_the_providers(company, monkeypatch):
    monkeypatch.setattr(company.provider, "is_offline", lambda asked: False)
    client = company.client()
    tokens = granted(client.refresh(client.sign_in(company.person())))
    company.provider.expire_access_tokens()
    assert refusal(client.refresh(tokens)) == (400, "invalid_grant")


def test_a_person_is_one_caller_with_either_token(company):
    client, browser, world = company.client(), company.person(), company.world
    own = client.sign_in(browser)["access_token"]
    theirs = company.provider.signed(sub=browser.user, aud=client.resource)
    by_hand = world.token("main", browser.user)
    held = [ticket(world.host(token=token).call("write")) for token in (own, theirs, by_hand)]
    assert held[0] == held[1] != held[2]


def test_a_missing_scope_is_named_and_can_be_added(company):
    client, browser = company.client(app="scoped"), company.person()
    narrow = client.sign_in(browser, scope="files:read")
    theirs = company.provider.signed(sub="ana", aud=client.resource, scp=["files:read"])
    for token in (narrow["access_token"], theirs):
        response = knock(company.world, token, "scoped")
        assert refusal(response) == (403, "insufficient_scope")
        assert 'scope="files:read files:write"' in response.headers["www-authenticate"]
    assert refusal(client.refresh(narrow, scope="files:write")) == (400, "invalid_scope")
    assert company.status(client.sign_in(browser, scope="files:read files:write"), "scoped") == 200


def test_a_host_that_repeats_its_own_scopes_keeps_the_apps(company):
    client = company.client(app="scoped")
    tokens = client.sign_in(company.person(), scope="offline_access")
    assert company.status(granted(client.refresh(tokens, scope="offline_access")), "scoped") == 200


def test_a_service_gets_a_token_by_its_secret_or_its_key(company):
    bot, signer = (
        company.client("bot", secret=BOT_SECRET),
        company.client("signer", key=company.key),
    )
    form = {"grant_type": "client_credentials", "resource": f"{company.url}/mcp/ops"}
    by_header = granted(
        http().post(f"{company.url}/oauth/token", data=form, auth=("bot", BOT_SECRET))
    )
    assert company.status(by_header, "ops") == 200
    for tokens in (granted(bot.for_itself()), granted(signer.for_itself())):
        assert "refresh_token" not in tokens and company.status(tokens) == 200


def test_an_opaque_token_is_looked_up_once_and_never_guessed_at(company):
    provider = company.provider
    answer = {"active": True, "sub": "ana", "aud": f"{company.url}/mcp/ops", "groups": ["sre"]}
    provider.opaque = {"opaque": answer, "unseen": answer}
    assert company.status({"access_token": "opaque"}, "ops") == 200
    provider.faults["introspection"] = 503, None
    assert company.status({"access_token": "opaque"}, "ops") == 200
    assert company.status({"access_token": "unseen"}, "ops") == 503
    provider.faults["introspection"] = 200, {"active": False}
    eventually(lambda: company.status({"access_token": "opaque"}, "ops") == 401)


def test_the_users_of_one_host_are_never_taken_for_that_host(company):
    answer = {"active": True, "client_id": "host", "aud": f"{company.url}/mcp/main"}
    company.provider.opaque |= {
        "of-a-person": answer | {"username": "ana"},
        "of-a-machine": answer | {"sub": "host"},
    }
    refused = knock(company.world, "of-a-person")
    assert refusal(refused) == (401, "invalid_token")
    assert "`subject_claim`" in refused.headers["www-authenticate"]
    assert knock(company.world, "of-a-machine").status_code == 200


@pytest.mark.parametrize("status", [200, 401])
def test_a_refusal_that_quotes_the_basic_header_is_redacted(company, monkeypatch, status):
    def quote(_, authorization):
        return status, {"error": "invalid_client", "error_description": f"Bad: {authorization}"}

    monkeypatch.setattr(company.provider, "do_token", quote)
    assert "Bad: Basic [redacted]<" in company.person().open(company.client().link()).text


def test_no_secret_is_written_down(company):
    client, browser, world = (
        CLIENTS["registered with a secret"](company),
        company.person(),
        company.world,
    )
    code = client.code(browser)
    first = granted(client.redeem(code))
    second = granted(client.refresh(first))
    assert company.status(second, "ops") == 401
    del company.provider.people[browser.user]
    assert client.refresh(second).status_code == 400
    eventually(
        lambda: any(
            r["detail"].get("event") == "signed out"
            for r in world.audit(kind="auth", subject=browser.user)
        )
    )

    secrets = [code, client.secret, client.verifier, BOT_SECRET, world.env["LOGIN"]]
    secrets += [t[kind] for t in (first, second) for kind in ("access_token", "refresh_token")]
    secrets += [*(cookie.value for cookie in browser.http.cookies.jar), *company.provider.secrets]
    written = world.stored()
    written += (
        world.log() + world.run("audit", "export").stdout + str(company.server.heard())
    ).encode()
    assert b"(registered " in written
    assert [secret for secret in secrets if secret.rpartition(".")[2].encode() in written] == []


@pytest.mark.parametrize("now", [False, True])
def test_rotating_the_keys_signs_nobody_out(company, now):
    client, browser, world = company.client(), company.person(), company.world
    old, page = client.sign_in(browser), browser.open(client.link())
    held = ticket(world.host(token=old["access_token"]).call("write", n="kept"))
    world.run("keys", "rotate", *["--now"] * now)
    assert knock(world, world.token()).status_code == 200
    assert company.status(old) == (401 if now else 200)

    assert "code" in answer_in(browser.decide(page))
    host = world.host(token=granted(client.refresh(old))["access_token"])
    assert "kept" in world.run("approvals", "approve", held, "--yes").output
    assert said(host.call("run_approved", id=held)) == {"n": "kept"}
    assert len(http().get(f"{company.url}/oauth/jwks").json()["keys"]) == (1 if now else 2)
    world.run("audit", "verify")
