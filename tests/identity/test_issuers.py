"""An outside issuer's keys are found, follow its rotations, and outlast its outages."""

import json
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from joserfc import jwk, jwt

from gateway.oauth.signatures import Signer, UnverifiedJwt, from_pem, public_keys
from tests.identity.provider import ABSENT, Key, compact, hs256, knock, part
from tests.support.world import eventually

PLACES = {
    "": "/.well-known/openid-configuration",
    "/oauth": "/.well-known/oauth-authorization-server/oauth",
    "/inserted": "/.well-known/openid-configuration/inserted",
    "/realms/eng": "/realms/eng/.well-known/openid-configuration",
    "/slash/": "/slash/.well-known/openid-configuration",
    "/shadowed": "/.well-known/oauth-authorization-server/shadowed",
    "/custom": "/somewhere/else",
}
KEYS = [Key(alg, alg) for alg in ("RS256", "ES256", "EdDSA")]
ROTATIONS = {"/new-id": ("first", "second"), "/same-id": ("first", "first"), "/no-id": (None, None)}
OUTAGES = {"/down": None, "/garbled": b"<html>", "/emptied": {"keys": []}, "/odd": {"keys": 7}}
SECRET = b"a symmetric key that everyone can read"
with warnings.catch_warnings(action="ignore"):
    SHORT = Key("short", "RS256", rsa.generate_private_key(65537, 1024))
LEAKED = Key("leaked")


@pytest.fixture(scope="module")
def issuers(module_world, provider):
    issuers = {path: provider.issuer(path, *KEYS, place=place) for path, place in PLACES.items()}
    issuers |= {path: provider.issuer(path, Key(kids[0])) for path, kids in ROTATIONS.items()}
    for path in (*OUTAGES, "/flooded", "/late", "/impostor", "/mixed", "/claims"):
        issuers[path] = provider.issuer(path)
    issuers["/late"].answer(None)
    misnamed = {"issuer": provider.url, "jwks_uri": f"{provider.url}/keys/impostor"}
    provider.pages["/.well-known/oauth-authorization-server/impostor"] = misnamed
    provider.pages["/shadowed/.well-known/openid-configuration"] = misnamed
    unusable = [7, {}, {"kty": []}, {"kty": "EC", "crv": {}}, {"kty": "RSA", "n": "", "e": 1}]
    for_secrecy = {**KEYS[1].entry, "use": "enc"}
    symmetric = {"kty": "oct", "k": part(SECRET)}
    private = {**jwk.ECKey.import_key(LEAKED.private).as_dict(private=True), "kid": "leaked"}
    unusable += [for_secrecy, symmetric, private, SHORT.entry]
    issuers["/mixed"].publish(*unusable, issuers["/mixed"].key.entry)
    more = {
        "/custom": {"metadata_url": provider.url + PLACES["/custom"]},
        "/claims": {"subject_claim": "email", "groups_claim": "roles"},
    }
    named = {f"i{n}": {"url": i.url, **more.get(p, {})} for n, (p, i) in enumerate(issuers.items())}
    tools = {"tools": {"one": ["read"]}}
    apps = {
        "main": {**tools, "audiences": ["api://main"]},
        "ops": {**tools, "audiences": ["api://ops"], "callers": [f"group:{[*named][-1]}/sre"]},
    }
    server = module_world.scripted()
    module_world.start({"one": server.entry(shared=True)}, apps, auth={"issuers": named})
    eventually(lambda: all(i.fetches() for p, i in issuers.items() if p != "/impostor"))
    return issuers


@pytest.fixture
def status(module_world, issuers):
    def of(path, key=None, app="main", aud="api://main", **claims):
        return knock(module_world, issuers[path].token(aud, key, **claims), app).status_code

    return of


@pytest.mark.parametrize("path", PLACES)
def test_metadata_is_found_in_each_place_and_each_algorithm_verifies(status, path):
    assert [status(path, key) for key in KEYS] == [200, 200, 200]


def test_an_extra_audience_opens_its_own_app_only(module_world, status):
    assert status("", aud=["api://main", f"{module_world.url}/mcp/main", "userinfo"]) == 200
    assert status("", aud="api://ops") == 401
    assert status("", aud=["api://main", "api://ops"]) == 401


def test_the_policy_names_the_claims(status):
    ops = {"app": "ops", "aud": "api://ops", "email_verified": True}
    assert status("/claims", **ops, email="ana@example.com", roles=["sre"]) == 200
    assert status("/claims", **ops, email="ana@example.com", groups=["sre"]) == 403
    assert status("/claims", **ops, email=ABSENT, roles=["sre"]) == 401


def test_a_group_in_the_form_of_scim_is_its_value(status):
    ops = {"app": "ops", "aud": "api://ops", "email": "ana@example.com", "email_verified": True}
    assert status("/claims", **ops, roles=[{"value": "sre", "display": "On call"}]) == 200
    assert status("/claims", **ops, roles=[{"value": "7", "display": "sre"}, {}]) == 403


def test_a_jwt_that_states_another_type_is_no_access_token(status):
    for kind in ("oauth-id-jag+jwt", "application/token-introspection+JWT", "logout+jwt"):
        assert status("", header={"typ": kind}, scope="read") == 401
    assert status("", header={"typ": "application/at+JWT"}) == 200


@pytest.mark.parametrize("verified", [ABSENT, False, "false", None])
def test_an_address_names_a_caller_only_once_it_is_verified(status, verified):
    assert status("/claims", email="ana@example.com", email_verified=verified) == 401


@pytest.mark.parametrize("path", ROTATIONS)
def test_a_new_key_works_after_one_fetch_and_the_old_one_stops(issuers, status, path):
    assert status(path) == 200
    new, before = Key(ROTATIONS[path][1]), issuers[path].fetches()
    issuers[path].publish(new.entry)
    with ThreadPoolExecutor(10) as pool:
        assert set(pool.map(lambda _: status(path, new), range(10))) == {200}
    assert status(path) == 401
    assert issuers[path].fetches() == before + 1


def test_unknown_key_ids_cause_one_fetch(issuers, status):
    assert status("/flooded") == 200
    before = issuers["/flooded"].fetches()
    kids = [*map(str, range(20)), 7, [], {}]
    assert {status("/flooded", header={"kid": kid}) for kid in kids} == {401}
    assert issuers["/flooded"].fetches() == before + 1


@pytest.mark.parametrize("path", OUTAGES)
def test_a_failed_fetch_keeps_the_last_good_keys(issuers, status, path):
    assert status(path) == 200
    before = issuers[path].fetches()
    issuers[path].answer(OUTAGES[path])
    assert status(path, Key("unknown")) == 401
    assert issuers[path].fetches() == before + 1
    assert status(path) == 200


def test_metadata_that_names_another_issuer_is_not_trusted(module_world, status):
    assert status("/impostor") == 503
    assert "`url` must equal that" in module_world.log()


def test_only_public_signing_keys_of_a_key_set_count(module_world, issuers, status):
    assert status("/mixed") == 200
    assert [status("/mixed", key) for key in (KEYS[1], SHORT, LEAKED)] == [401, 401, 401]
    forged = compact({"alg": "HS256"}, issuers["/mixed"].claims("api://main"), hs256(SECRET))
    assert knock(module_world, forged).status_code == 401


@pytest.mark.filterwarnings("ignore:Key size")
def test_a_short_rsa_key_in_the_policy_is_refused():
    assert from_pem(KEYS[0].public.as_pem().decode())
    with pytest.raises(ValueError, match="2,048 bits"):
        from_pem(SHORT.public.as_pem().decode())


@pytest.mark.parametrize("curve", ["P-256", "P-384", "P-521", "Ed25519", "Ed448"])
def test_a_key_on_each_curve_that_is_accepted_signs_and_verifies(curve):
    key = jwk.generate_key("EC" if curve.startswith("P-") else "OKP", curve)
    signer = Signer(from_pem(key.as_pem(private=True).decode()))
    token = jwt.encode({"alg": signer.algorithm}, {}, signer.key, [signer.algorithm])
    (public,) = public_keys({"keys": [key.as_dict(private=False)]})
    assert UnverifiedJwt.read(token).is_signed_by(public)


@pytest.mark.slow
def test_an_issuer_that_was_down_at_the_start_refuses_until_it_is_back(issuers, status):
    assert status("/late") == 503
    issuers["/late"].publish(issuers["/late"].key.entry)
    eventually(lambda: status("/late") == 200)


def test_the_log_stays_json_whatever_the_algorithm(module_world, status):
    assert status("", KEYS[2]) == 200
    assert all(json.loads(line)["event"] for line in module_world.log().splitlines())
