"""A token opens one app, and nothing else opens it."""

import time

import pytest

from tests.identity.provider import ABSENT, Key, compact, hs256, knock, part
from tests.support.hosts import said, ticket
from tests.support.world import eventually

pytestmark = pytest.mark.shares_world("server")
CALLERS = {
    "main": ["authenticated"],
    "other": ["authenticated"],
    "by-user": ["user:corp/ana"],
    "by-group": ["group:corp/sre"],
    "by-client": ["client:corp/bot"],
    "unqualified": ["user:ana"],
}
# Each replaces claims or header members of a token that is otherwise good.
BAD_CLAIMS = {
    "other app": {"aud": "{url}/mcp/other"},
    "base URL": {"aud": "{url}"},
    "longer URL": {"aud": "{url}/mcp/main/x"},
    "no audience": {"aud": ABSENT},
    "expired": {"exp": 1},
    "no expiry": {"exp": ABSENT},
    "not yet valid": {"nbf": 2**40},
    "wrong issuer": {"iss": "https://login.example.com"},
    "no subject": {"sub": ABSENT},
    "empty subject": {"sub": ""},
    "half a character": {"sub": "\ud800"},
    "huge": {"padding": "x" * 20_000},
    "endless": {"exp": float("inf")},
    "expiry as text": {"exp": "9999999999"},
    "start as text": {"nbf": "0"},
}
ODD = (None, True, 7, [[]], {"a": {}})
BAD_HEADERS = [
    *({name: value} for name in ("alg", "crit") for value in ODD),
    *({"alg": alg} for alg in (ABSENT, "none", "RS256", "ES384", "EdDSA")),
    {"crit": ["unheard-of"], "unheard-of": 1},
    {"b64": False},
]
DEEP = b"[" * 5000 + b"]" * 5000
GARBAGE = [
    *("x", "..", "a.b.c", "a.b.c.d.e", "%.%.%", "a b"),
    *(f"{part(header)}.{part({})}.AA" for header in (["alg"], "alg", ["alg", "b64"], 1, DEEP)),
    *(f"{part({'alg': 'ES256'})}.{part(claims)}.AA" for claims in ([], None, b"\xff", DEEP)),
]


@pytest.fixture(scope="module")
def issuers(provider):
    return {name: provider.issuer(f"/{name}") for name in ("corp", "partner")}


@pytest.fixture(scope="module")
def server(module_world, issuers):
    server = module_world.scripted()
    module_world.start(
        {"one": server.entry(shared=True)},
        {name: {"callers": who, "tools": {"one": ["*"]}} for name, who in CALLERS.items()},
        auth={"issuers": {name: {"url": issuer.url} for name, issuer in issuers.items()}},
    )
    return server


@pytest.fixture(params=["own", "outside"])
def good(request, world, issuers):
    """The header, claims and key of a token that opens `main`."""
    key, claims = issuers["corp"].key, issuers["corp"].claims(f"{world.url}/mcp/main")
    if request.param == "own":
        database, keys = world.storage().open()
        database.close()
        key = Key(None, private=keys.tokens)
        claims["iss"] = world.url
    return {**key.header, "typ": "at+jwt"}, claims, key


@pytest.fixture
def refuses(world, server):
    """Checks for 401 and a challenge. At the end, the server has heard no call."""
    before = len(server.requests())

    def check(response, error='error="invalid_token", '):
        response = knock(world, response) if isinstance(response, str) else response
        assert response.status_code == 401, response.text
        challenge = response.headers["www-authenticate"]
        metadata = f'resource_metadata="{world.url}/.well-known/oauth-protected-resource/mcp/main"'
        assert challenge.startswith("Bearer " + (error or metadata))
        assert challenge.endswith(metadata)

    yield check
    assert len(server.requests()) == before


def test_the_token_that_the_other_tests_spoil_is_good(world, good):
    header, claims, key = good
    assert said(knock(world, compact(header, claims, key.sign)).json()["result"]) == {}


@pytest.mark.parametrize("fault", BAD_CLAIMS)
def test_a_signed_token_with_a_bad_claim_is_refused(world, good, refuses, fault):
    header, claims, key = good
    for name, value in BAD_CLAIMS[fault].items():
        claims[name] = value.replace("{url}", world.url) if isinstance(value, str) else value
    refuses(compact(header, claims, key.sign))


@pytest.mark.parametrize("claim", ["iss", "sub", "aud", "exp"])
def test_a_claim_of_an_odd_type_is_refused(good, refuses, claim):
    header, claims, key = good
    for value in ODD:
        refuses(compact(header, {**claims, claim: value}, key.sign))


def test_a_bad_header_is_refused(good, refuses):
    header, claims, key = good
    for fault in BAD_HEADERS:
        refuses(compact(header | fault, claims, key.sign))


def test_a_token_for_two_apps_opens_neither(world, good, refuses):
    header, claims, key = good
    token = compact(header, {**claims, "aud": [claims["aud"], f"{world.url}/mcp/other"]}, key.sign)
    refuses(token)
    assert knock(world, token, "other").status_code == 401


def test_only_the_issuers_own_key_signs(good, refuses, issuers):
    header, claims, key = good
    stranger = Key("first")
    refuses(compact({**header, "alg": "none"}, claims, lambda _: b""))
    refuses(compact({**header, "alg": "HS256"}, claims, hs256(key.public.as_pem())))
    refuses(compact(header, claims, lambda _: bytes(64)))
    refuses(compact(header, claims, stranger.sign))
    refuses(compact({**header, "jwk": stranger.entry}, claims, stranger.sign))
    refuses(compact(header, claims, issuers["partner"].key.sign))


@pytest.mark.parametrize("token", GARBAGE, ids=lambda token: token[:24])
def test_garbage_is_refused(refuses, token):
    refuses(token)


def test_a_token_counts_only_in_one_authorization_header(world, refuses):
    host = world.host()
    message, bearer = host.message("tools/call", {"name": "read"}), f"Bearer {host.token}"
    bare = list(host.headers(message, {"authorization": None}).items())

    def post(*values, query=""):
        headers = bare + [("authorization", value) for value in values]
        return host.http.post(host.url + query, json=message, headers=headers)

    refuses(post(), error=None)
    refuses(post(query=f"?access_token={host.token}"), error=None)
    refuses(post(f"Basic {host.token}"), error=None)
    for values in ((bearer, bearer), (bearer, ""), ("Bearer x", bearer)):
        refuses(post(*values))
    for method in ("GET", "DELETE"):
        refuses(host.http.request(method, host.url), error=None)


def test_a_token_that_was_accepted_opens_no_other_app_and_still_expires(world, issuers):
    expires = time.time() + 1.5
    token = issuers["corp"].token(f"{world.url}/mcp/main", exp=expires)
    assert [knock(world, token, app).status_code for app in ("main", "other")] == [200, 401]
    eventually(lambda: time.time() > expires)
    assert "expired" in knock(world, token).headers["www-authenticate"]


@pytest.mark.parametrize(
    ("app", "issuer", "claims", "status"),
    [
        ("by-user", "corp", {}, 200),
        ("by-user", "corp", {"sub": "Ana"}, 403),
        ("by-user", "corp", {"client_id": "ana"}, 403),
        ("by-user", "partner", {}, 403),
        ("by-group", "corp", {"groups": ["dev", 7, "sre"]}, 200),
        ("by-group", "corp", {"groups": "sre"}, 200),
        ("by-group", "corp", {"groups": {"sre": True}}, 403),
        ("by-group", "corp", {"sub": "sre"}, 403),
        ("by-group", "partner", {"groups": ["sre"]}, 403),
        ("by-client", "corp", {"sub": "bot", "client_id": "bot"}, 200),
        ("by-client", "corp", {"sub": "bot"}, 403),
        ("by-client", "corp", {"client_id": "bot"}, 403),
        ("by-client", "partner", {"sub": "bot", "client_id": "bot"}, 403),
        ("unqualified", "corp", {}, 403),
    ],
)
def test_callers_admits_only_those_that_it_names(
    world, server, issuers, app, issuer, claims, status
):
    before, token = (
        len(server.requests()),
        issuers[issuer].token(f"{world.url}/mcp/{app}", **claims),
    )
    assert knock(world, token, app).status_code == status
    assert len(server.requests()) - before == (status == 200)


def test_the_command_line_cannot_speak_for_a_named_issuer(world):
    assert knock(world, world.token("unqualified"), "unqualified").status_code == 200
    for subject in ("ana", "corp/ana"):
        assert knock(world, world.token("by-user", subject), "by-user").status_code == 403


def test_one_subject_at_three_issuers_is_three_callers(world, issuers):
    tokens = [world.token(), *(each.token(f"{world.url}/mcp/main") for each in issuers.values())]
    assert len({ticket(world.host(token=token).call("write")) for token in tokens}) == 3
    assert {r["issuer"] for r in world.audit(decision="ask")} == {"gateway", "corp", "partner"}


@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        ("host", "localhost:{port}", 200),
        ("host", "example.com:{port}", 421),
        ("host", "127.0.0.1", 421),
        ("origin", "http://localhost:{port}", 200),
        ("origin", "http://127.0.0.1:{port}.example.com", 403),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
    ],
)
def test_host_and_origin_must_be_the_gateways(world, server, header, value, status):
    before, headers = len(server.requests()), {header: value.format(port=world.port)}
    assert knock(world, world.token(), headers=headers).status_code == status
    assert len(server.requests()) - before == (status == 200)


def test_the_challenge_leads_to_metadata_that_names_the_app_and_its_issuers(world, issuers):
    url = knock(world, "x").headers["www-authenticate"].split('"')[-2]
    http = world.host().http
    metadata = http.get(url).json()
    assert metadata["resource"] == f"{world.url}/mcp/main"
    assert metadata["authorization_servers"] == [issuer.url for issuer in issuers.values()]
    for rest in ("", "/main", "/mcp/nope", "/x/mcp/main"):
        assert http.get(url.removesuffix("/mcp/main") + rest).status_code == 404


def test_a_flood_of_bad_tokens_does_not_flood_the_trail(world):
    for _ in range(200):
        knock(world, "x")
    world.host().call("read")
    assert 60 <= len(world.audit(kind="auth")) < 200
