"""Bad tokens and flows, each refused with its own status, and none with a failure of ours."""

import json
import time
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.authserver.company import BOT_SECRET
from tests.authserver.imitation import CLIENT
from tests.authserver.parties import CALLBACK, Browser, Client, granted, http, refusal
from tests.identity.provider import ABSENT, Key, compact, hs256, knock

FAR = "https://far.example/back"
GRANT, TARGET, REQUEST = ((400, f"invalid_{word}") for word in ("grant", "target", "request"))
TOKEN, UNKNOWN = (401, "invalid_token"), (401, "invalid_client")


class Attempt:
    """Each method does one step properly, but for what is changed."""

    def __init__(self, company):
        self.company, self.provider = company, company.provider
        self.client, self.browser = company.client(), company.person()
        self.ops = f"{company.url}/mcp/ops"

    def ask(self, client=None, **changed):
        return self.browser.open((client or self.client).link(**changed))

    def consent(self, by=None, **changed):
        return (by or self.browser).decide(self.ask(), **changed)

    def colleague(self):
        browser = self.company.person()
        browser.open(self.client.link())
        return browser

    def come_back(self, by=None, **changed):
        onward = self.browser.http.get(self.client.link()).headers["location"]
        back = http().get(f"{onward}&user={self.browser.user}").headers["location"]
        answer = dict(parse_qsl(urlsplit(back).query)) | changed
        return (by or self.browser).http.get(back.partition("?")[0], params=answer)

    def with_id_token(self, **claims):
        self.provider.forged |= claims
        return self.ask()

    def redeem(self, by=None, **changed):
        return (by or self.client).redeem(self.client.code(self.browser), **changed)

    def redeem_twice(self):
        code = self.client.code(self.browser)
        tokens = granted(self.client.redeem(code))
        replayed = self.client.redeem(code)
        assert refusal(self.client.refresh(tokens)) == GRANT
        return replayed

    def redeem_late(self):
        code = self.client.code(self.browser)
        self.company.world.sql("UPDATE oauth_grants SET expires = expires - 61")
        return self.client.redeem(code)

    def tokens(self):
        return self.client.sign_in(self.browser)

    def refresh(self, by=None, **changed):
        return (by or self.client).refresh(self.tokens(), **changed)

    def service(self, id_="bot", secret=BOT_SECRET, **changed):
        return self.company.client(id_, secret=secret).for_itself(**changed)

    def assert_(self, key=None, times=1, **claims):
        signer = self.company.client("signer", key=key or self.company.key)
        assertion = signer.assertion(**claims)
        return [signer.for_itself(client_assertion=assertion) for _ in range(times)][-1]

    def call(self, token, app="main"):
        return knock(self.company.world, token, app)

    def call_signed(self, header=None, **claims):
        return self.call(
            self.provider.signed(header, **{"sub": "ana", "aud": self.client.resource, **claims})
        )

    def call_with_header_in(self, encoding):
        key, claims = self.provider.key, {"iss": self.provider.url, "sub": "ana", "exp": 2**32}
        header = json.dumps(key.header).encode(encoding)
        return self.call(compact(header, claims | {"aud": self.client.resource}, key.sign))

    def call_opaque(self, **answer):
        good = {"active": True, "sub": "ana", "aud": self.client.resource}
        self.provider.opaque[self.browser.user] = good | answer
        return self.call(self.browser.user)

    def call_forged(self, header, sign):
        claims = {"iss": self.company.url, "sub": "ana", "aud": self.client.resource, "exp": 2**32}
        return self.call(compact({"typ": "at+jwt", **header}, claims, sign))

    def register(self, *uris, **more):
        return http().post(
            f"{self.company.url}/oauth/register", json={"redirect_uris": uris, **more}
        )


TABLE = {
    "no PKCE": (
        lambda a: a.ask(code_challenge=None, code_challenge_method=None),
        (303, "invalid_request"),
    ),
    "plain PKCE": (lambda a: a.ask(code_challenge_method="plain"), (303, "invalid_request")),
    "implied plain PKCE": (lambda a: a.ask(code_challenge_method=None), (303, "invalid_request")),
    "implicit flow": (lambda a: a.ask(response_type="token"), (303, "unsupported_response_type")),
    "no resource": (lambda a: a.ask(resource=None), (303, "invalid_target")),
    "two resources": (
        lambda a: a.ask(resource=[a.client.resource, a.ops]),
        (303, "invalid_target"),
    ),
    "base URL as resource": (lambda a: a.ask(resource=a.company.url), (303, "invalid_target")),
    "foreign resource": (lambda a: a.ask(resource=f"{FAR}/mcp/main"), (303, "invalid_target")),
    "not a caller": (lambda a: a.ask(resource=a.ops), (303, "access_denied")),
    "unknown client": (lambda a: a.ask(client_id="nobody"), (400, "invalid_client")),
    "unlisted redirect": (lambda a: a.ask(redirect_uri=FAR), REQUEST),
    "longer redirect": (lambda a: a.ask(redirect_uri=CALLBACK + "/x"), REQUEST),
    "redirect behind a user name": (
        lambda a: a.ask(redirect_uri="http://127.0.0.1:1@far.example/callback"),
        REQUEST,
    ),
    "error as an open redirect": (lambda a: a.ask(a.company.described(FAR), resource=None), TARGET),
    "error for a registered host before sign-in": (
        lambda a: a.ask(Client.registered(a.company.url), resource=None),
        TARGET,
    ),
    "error for a registered host after sign-in": (
        lambda a: a.colleague().open(Client.registered(a.company.url).link(resource=None)),
        (303, "invalid_target"),
    ),
    "too long for a cookie": (lambda a: a.ask(state="x" * 4000), (414, None)),
    "document of another URL": (lambda a: a.ask(a.company.described(client_id=FAR)), (400, None)),
    "document with a secret": (
        lambda a: a.ask(a.company.described(client_secret="x")),
        (400, None),
    ),
    "document too large": (lambda a: a.ask(a.company.described(logo="x" * 70_000)), (400, None)),
    "outside `allow`": (lambda a: a.company.person("guests").open(a.client.link()), (403, None)),
    "callback in another browser": (lambda a: a.come_back(a.company.person()), (400, None)),
    "callback with another state": (lambda a: a.come_back(state="x" * 43), (400, None)),
    "callback from another issuer": (lambda a: a.come_back(iss=FAR), (403, "invalid_issuer")),
    "callback from two issuers": (
        lambda a: a.come_back(iss=[FAR, a.provider.url]),
        (403, "invalid_issuer"),
    ),
    "callback with another code": (lambda a: a.come_back(code="made-up"), (403, "invalid_grant")),
    "sign-in with another nonce": (lambda a: a.with_id_token(nonce="x"), (403, None)),
    "sign-in for another client": (lambda a: a.with_id_token(aud="x"), (403, None)),
    "sign-in shared with another": (lambda a: a.with_id_token(aud=[CLIENT, "x"]), (403, None)),
    "sign-in at another issuer": (lambda a: a.with_id_token(iss=FAR), (403, None)),
    "expired sign-in": (lambda a: a.with_id_token(exp=1), (403, None)),
    "consent without a cookie": (lambda a: a.consent(Browser(a.company.url)), (403, None)),
    "consent with another's form": (lambda a: a.consent(a.colleague()), (403, None)),
    "consent with a made-up form": (lambda a: a.consent(request=a.client.link()), (403, None)),
    "consent from another site": (
        lambda a: a.consent(headers={"origin": "https://far.example"}),
        (403, None),
    ),
    "consent without a decision": (lambda a: a.consent(decision=None), (303, "access_denied")),
    "declining as an open redirect": (
        lambda a: a.browser.decide(a.ask(Client.registered(a.company.url, FAR)), "deny"),
        (200, None),
    ),
    "replayed code": (Attempt.redeem_twice, GRANT),
    "expired code": (Attempt.redeem_late, GRANT),
    "another client's code": (
        lambda a: a.redeem(a.company.described(), code_verifier=a.client.verifier),
        GRANT,
    ),
    "wrong verifier": (lambda a: a.redeem(code_verifier="x" * 43), GRANT),
    "no verifier": (lambda a: a.redeem(code_verifier=None), REQUEST),
    "changed redirect": (lambda a: a.redeem(redirect_uri="http://127.0.0.1:2/callback"), GRANT),
    "changed resource": (lambda a: a.redeem(resource=a.ops), TARGET),
    "dropped resource": (lambda a: a.redeem(resource=None), TARGET),
    "repeated parameter": (lambda a: a.redeem(client_id=["desk", "desk"]), REQUEST),
    "refresh token as code": (lambda a: a.client.redeem(a.tokens()["refresh_token"]), GRANT),
    "code as refresh token": (lambda a: a.refresh(refresh_token=a.client.code(a.browser)), GRANT),
    "refresh for another app": (lambda a: a.refresh(resource=a.ops), TARGET),
    "refresh by another client": (lambda a: a.refresh(a.company.described()), GRANT),
    "password grant": (lambda a: a.service(grant_type="password"), (400, "unsupported_grant_type")),
    "wrong secret": (lambda a: a.service(secret="x"), UNKNOWN),
    "no secret": (lambda a: a.service(secret=None), UNKNOWN),
    "service without a resource": (lambda a: a.service(resource=None), TARGET),
    "secret with a plus for a space": (
        lambda a: a.service(secret=BOT_SECRET.replace(" ", "+")),
        UNKNOWN,
    ),
    "host as a service": (lambda a: a.service("portal"), (400, "unauthorized_client")),
    "registered client as a service": (
        lambda a: Client.registered(a.company.url, token_endpoint_auth_method=None).for_itself(),
        (400, "unauthorized_client"),
    ),
    "assertion by another key": (lambda a: a.assert_(Key(None)), UNKNOWN),
    "assertion of another type": (
        lambda a: a.company.client("signer", key=a.company.key).for_itself(
            client_assertion_type="urn:ietf:params:oauth:client-assertion-type:saml2-bearer"
        ),
        UNKNOWN,
    ),
    "replayed assertion": (lambda a: a.assert_(times=2), UNKNOWN),
    "assertion for another audience": (lambda a: a.assert_(aud=FAR), UNKNOWN),
    "service's assertion for the token endpoint": (
        lambda a: a.assert_(aud=f"{a.company.url}/oauth/token"),
        UNKNOWN,
    ),
    "altered registration": (
        lambda a: a.ask(client_id=Client.registered(a.company.url).id[:-3] + "AAA"),
        (400, "invalid_client"),
    ),
    "another registration's code": (
        lambda a: Client.registered(a.company.url).redeem(
            (first := Client.registered(a.company.url)).code(a.browser),
            code_verifier=first.verifier,
        ),
        GRANT,
    ),
    "expired assertion": (lambda a: a.assert_(exp=1), UNKNOWN),
    "lasting assertion": (lambda a: a.assert_(exp=time.time() + 86400), UNKNOWN),
    "assertion without an id": (lambda a: a.assert_(jti=ABSENT), UNKNOWN),
    "token for another app": (lambda a: a.call(a.tokens()["access_token"], "ops"), TOKEN),
    "token for two apps": (lambda a: a.call_signed(aud=[a.client.resource, a.ops]), TOKEN),
    "token of another issuer": (lambda a: a.call_signed(iss=FAR), TOKEN),
    "provider's token in our name": (
        lambda a: a.call_signed({"typ": "at+jwt"}, iss=a.company.url),
        TOKEN,
    ),
    "expired token": (lambda a: a.call_signed(exp=1), TOKEN),
    "algorithm none": (lambda a: a.call_forged({"alg": "none"}, lambda _: b""), TOKEN),
    "symmetric algorithm": (lambda a: a.call_forged({"alg": "HS256"}, hs256(b"")), TOKEN),
    "refresh token as bearer": (lambda a: a.call(a.tokens()["refresh_token"]), TOKEN),
    "ID token by its nonce": (lambda a: a.call_signed(nonce="x"), TOKEN),
    "ID token by its type": (lambda a: a.call_signed(typ="ID"), TOKEN),
    "ID token by its audience": (lambda a: a.call_signed(aud=[CLIENT, a.client.resource]), TOKEN),
    "header in UTF-16": (lambda a: a.call_with_header_in("utf-16"), TOKEN),
    "ID token of a service account": (lambda a: a.call_signed(azp="ana"), TOKEN),
    "inactive opaque token": (lambda a: a.call_opaque(active=False, error="expired"), TOKEN),
    "opaque token of another issuer": (lambda a: a.call_opaque(iss=FAR), TOKEN),
    "opaque token for another app": (lambda a: a.call_opaque(aud=a.ops), TOKEN),
    "opaque refresh token": (lambda a: a.call_opaque(token_type="refresh_token"), TOKEN),
    "registering a script": (lambda a: a.register("javascript:/x"), (400, "invalid_redirect_uri")),
    "registering plain http": (
        lambda a: a.register("http://far.example/"),
        (400, "invalid_redirect_uri"),
    ),
    "registering a fragment": (lambda a: a.register(FAR + "#x"), (400, "invalid_redirect_uri")),
    "registering a heap": (
        lambda a: a.register(*[FAR + "x" * 1900] * 10),
        (400, "invalid_redirect_uri"),
    ),
}
ODD_TEXT = [
    "",
    " ",
    "\x00",
    '"\\',
    "é\U0001f600",
    "a\r\nb: c",
    "%",
    "x" * 2000,
    "http://[",
    "https://[/x",
    "http://127.0.0.1:99999/callback",
    ["a", "b"],
]
ODD_JSON = [
    None,
    7,
    True,
    "",
    "\ud800",
    "\x00",
    [],
    [[]],
    [None],
    {"a": 1},
    ["x://["],
    ["https://["],
]


@pytest.mark.parametrize("name", TABLE)
def test_it_is_refused(company, name):
    attempt, expected = TABLE[name]
    heard = company.server.requests()
    assert refusal(attempt(Attempt(company))) == expected
    assert company.server.requests() == heard


@pytest.mark.parametrize(
    ("way", "bound"),
    [
        (Attempt.call_signed, {"cnf": {"jkt": "a key"}}),
        (Attempt.call_signed, {"cnf": {"x5t#S256": "a certificate"}}),
        (Attempt.call_opaque, {"cnf": {"x5t#S256": "a certificate"}, "token_type": "Bearer"}),
        (Attempt.call_opaque, {"token_type": "DPoP"}),
    ],
)
def test_a_token_that_is_bound_to_its_holder_is_no_bearer_token(company, way, bound):
    assert [way(Attempt(company), cnf=none).status_code for none in (None, {})] == [200, 200]
    response = way(Attempt(company), **bound)
    assert refusal(response) == TOKEN
    assert "bound to a key or certificate" in response.headers["www-authenticate"]


def test_the_header_that_is_refused_in_utf_16_is_good_in_utf_8(company):
    assert Attempt(company).call_with_header_in("utf-8").status_code == 200


def test_a_client_whose_document_has_gone_bad_gets_a_challenge(company):
    client = company.described()
    tokens = client.sign_in(company.person())
    # A grant of a client whose document is not in the cache, as after a restart.
    spoilt = company.described(client_secret="x")
    company.world.sql(
        f"""UPDATE oauth_grants SET "grant" = replace("grant", '{client.id}', '{spoilt.id}')"""
    )
    response = spoilt.refresh(tokens)
    assert refusal(response) == UNKNOWN
    assert response.headers["www-authenticate"].startswith("Basic ")


def test_no_odd_parameter_is_a_failure_of_ours(company):
    client, browser, bot = (
        company.client(),
        company.person(),
        company.client("bot", secret=BOT_SECRET),
    )
    code = client.code(browser)
    both = "client_id redirect_uri"
    asked = f"{both} response_type code_challenge code_challenge_method resource state scope prompt"
    redeemed = f"{both} grant_type code code_verifier client_secret client_assertion"
    steps = {
        f"{asked} response_mode": lambda **odd: browser.open(client.link(**odd)),
        redeemed: lambda **odd: client.redeem(code, resource=None, **odd),
        "refresh_token scope": lambda **odd: client.refresh({"refresh_token": "a.b"}, **odd),
        "scope resource": bot.for_itself,
        "token client_id": lambda **odd: client.post("revoke", **odd),
        "state": lambda **odd: browser.http.get(f"{company.url}/oauth/callback", params=odd),
        "link": lambda **odd: browser.http.get(f"{company.url}/oauth/sign-in", params=odd),
    }
    for names, step in steps.items():
        for odd in ({name: value} for name in names.split() for value in ODD_TEXT):
            response = step(**odd)
            assert response.status_code != 500, odd
            if 'name="request"' in response.text:
                assert browser.decide(response).status_code == 303, odd


def test_no_odd_body_or_header_is_a_failure_of_ours(company):
    web, signer = http(), company.client("signer", key=company.key)
    for path in ("token", "revoke", "register", "consent"):
        url = f"{company.url}/oauth/{path}"
        for body in (b"", b"\xff\xfe=%ff", b"[" * 60_000, b"x" * 70_000, b"[]"):
            assert 400 <= web.post(url, content=body).status_code < 500
        for value in (b"Basic", b"Basic \xff", b"Basic /w==", b"Basic Og==", b"Basic AAA6AA=="):
            form = {"grant_type": "client_credentials"}
            assert (
                400 <= web.post(url, data=form, headers={"authorization": value}).status_code < 500
            )
    browser = company.person()
    for odd in ODD_JSON:
        for name in ("redirect_uris", "client_name", "token_endpoint_auth_method", "jwks"):
            more = {"token_endpoint_auth_method": "private_key_jwt"} if name == "jwks" else {}
            assert browser.open(company.described(**more, **{name: odd}).link()).status_code < 500
        for name in ("sub", "aud", "exp", "jti"):
            assertion = signer.assertion(**{name: odd})
            assert signer.for_itself(client_assertion=assertion).status_code < 500
