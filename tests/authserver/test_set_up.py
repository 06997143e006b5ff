"""Other ways to run it: without a provider, under a sub-path, and with a mistake in `auth`."""

import subprocess
import sys

import pytest
import yaml

from tests.authserver.company import Company
from tests.authserver.parties import Browser, Client, granted, http
from tests.identity.provider import knock
from tests.support.manual import blocks

CORP = {"corp": {"url": "https://login.example.com"}}
LOGIN = {"issuer": "corp", "allow": ["group:staff"], "client_id": "gateway"}
ASKS = {"introspection": {"client_id": "gateway", "client_secret": "${SECRET}"}}
MISTAKES = {
    "Did you mean": {"auth": {"issuers": CORP, "login": {**LOGIN, "issuer": "crop"}}},
    "allow": {"auth": {"issuers": CORP, "login": {**LOGIN, "allow": None}}},
    "`openid`": {"auth": {"issuers": CORP, "login": {**LOGIN, "scopes": ["email"]}}},
    "sets this parameter": {
        "auth": {"issuers": CORP, "login": {**LOGIN, "parameters": {"state": "x"}}}
    },
    "needs https": {
        "auth": {"issuers": CORP, "login": LOGIN},
        "public_url": "http://mcp.example.com",
    },
    "Give a service": {"auth": {"clients": {"bot": {"groups": ["bots"]}}}},
    "uses https": {"auth": {"clients": {"desk": {"redirect_uris": ["http://far.example/"]}}}},
    "Choose another": {"auth": {"issuers": {"operator": CORP["corp"]}}},
    "Keep introspection": {
        "auth": {"issuers": {name: {"url": f"https://{name}.example", **ASKS} for name in "ab"}}
    },
    "positive number": {"auth": {"access_ttl": "soon"}},
    "10.0.0.0/8": {"private_addresses": ["10.0.0.1/8"]},
    "one word": {"apps": {"main": {"scopes": ['a"b']}}},
}


@pytest.mark.parametrize("cure", MISTAKES)
def test_check_names_the_place_and_the_cure(world, cure):
    world.write_policy({}, **MISTAKES[cure])
    report = world.run("check", status=1).output
    assert cure in report and "policy.yaml:" in report


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("secret", "", "is not set"),
        ("public_key", "x", "PEM"),
        pytest.param("secret", "hunter2hunter2", "guessed", marks=pytest.mark.slow),
    ],
)
def test_an_unusable_secret_stops_the_start(world, key, value, cause):
    world.env["VALUE"] = value
    world.write_policy({}, auth={"clients": {"bot": {key: "${VALUE}"}}})
    command = [sys.executable, "-m", "gateway", "serve", "--port", str(world.port)]
    process = world.spawn(command, stderr=subprocess.PIPE, text=True)
    complaint = process.communicate(timeout=20)[1]
    assert process.returncode and cause in complaint and "Traceback" not in complaint


@pytest.fixture(scope="module")
def alone(module_world):
    apps = {"main": {"tools": {"one": ["*"]}, "callers": ["group:sre"]}}
    module_world.start({"one": module_world.scripted().entry()}, apps)
    return module_world


def test_a_link_from_the_command_line_signs_in_once(alone):
    client, browser = Client.registered(alone.url), Browser(alone.url)
    asked = browser.open(client.link())
    assert asked.status_code == 403 and "gateway login" in asked.text
    link = alone.run("login", "--subject", "ana", "--group", "sre").stdout.strip()
    assert http().head(link).status_code == 405
    assert "Connect to main?" in browser.open(link).text
    assert Browser(alone.url).open(link).status_code == 400
    tokens = granted(client.refresh(client.sign_in(browser)))
    assert knock(alone, tokens["access_token"]).status_code == 200
    assert alone.audit(kind="call")[-1]["issuer"] == "operator"


def test_a_link_can_be_revoked(alone):
    link = alone.run("login", "--subject", "bo").stdout.strip()
    alone.run("token", "revoke", "--subject", "bo")
    assert Browser(alone.url).open(link).status_code == 400


def test_the_flow_works_under_a_sub_path(world):
    with Company(world) as company:
        company.url += "/tools/gateway"
        company.start(public_url=company.url)
        metadata = http().get(f"{world.url}/.well-known/oauth-authorization-server/tools/gateway")
        assert metadata.json()["token_endpoint"] == f"{company.url}/oauth/token"
        client, browser = Client.registered(company.url), company.person()
        assert company.status(granted(client.refresh(client.sign_in(browser)))) == 200
        paths = {cookie.path for cookie in browser.http.cookies.jar}
        assert paths == {
            f"/tools/gateway/{path}"
            for path in (
                "oauth",
                "oauth/authorize",
                "oauth/consent",
                "oauth/connections",
                "console",
            )
        }
        assert "sign in at `corp`" in world.run("login", status=2).stderr


def test_a_document_at_a_private_address_is_not_fetched(world):
    with Company(world) as company:
        page = company.start(private_addresses=[]).person().open(company.described().link())
        assert (page.status_code, company.site.asked) == (400, [])
        assert "private_addresses" in world.log() and "private" not in page.text


def test_behind_https_the_cookie_is_bound_to_the_host(world):
    world.start({}, {}, public_url="https://mcp.example.com")
    link = world.run("login").stdout.strip().replace("https://mcp.example.com", world.url)
    cookie = http().get(link, headers={"host": "mcp.example.com"}).headers.get_list("set-cookie")[0]
    assert cookie.startswith("__Host-")
    assert {"HttpOnly", "Secure", "SameSite=lax", "Path=/"} <= set(cookie.split("; "))


def test_the_manuals_examples_run(world):
    (policy,), (command,) = blocks("sign-in", "yaml"), blocks("sign-in", "sh")
    world.write_policy({})
    assert world.run(*command.split()[1:]).stdout.startswith(world.url)
    world.write_policy({"wiki": world.scripted().entry()}, **yaml.safe_load(policy))
    world.run("pin", "--yes")
    world.run("check")
