"""What a token's claims say, once its signature or its issuer has vouched for them."""

import time
from dataclasses import replace
from typing import Any

from gateway.policy.callers import Caller
from gateway.policy.snapshot import Issuer
from gateway.protocol.jsontext import JSONObject

_CLOCK_SKEW_SECONDS = 60
# Where providers put the client, and how Auth0 and Entra ID mark a token with no person in it.
_CLIENT_CLAIMS = ("client_id", "cid")
_NO_PERSON = (("gty", "client-credentials"), ("idtyp", "app"))
# Okta's access token has as `uid` what its ID token has as `sub`, and a login name as `sub`.
_ALIAS_CLAIMS = ("sub", "oid", "uid", "upn", "email", "preferred_username", "username")
_OTHER_USES = ("id", "id_token", "refresh", "refresh_token", "offline", "logout")


class InvalidToken(Exception):
    """The message goes into the challenge, so it holds nothing from the token."""

    def __init__(self, message: str, caller: Caller | None = None, **detail: Any) -> None:
        super().__init__(message)
        self.caller = caller
        self.detail = detail


def strings(claim: Any) -> list[str]:
    return [item for item in (claim if isinstance(claim, list) else [claim]) if type(item) is str]


def subject(claims: JSONObject, claim: str) -> str:
    name = claims.get(claim)
    if not isinstance(name, str) or not name:
        # `client_id` is no stand-in: all the users of one host would be one caller.
        raise InvalidToken(
            "The token names no subject. Set the issuer's `subject_claim` to a claim that it has: "
            "`username` for people, or `client_id` if only machines call.",
            claim=claim,
        )
    # Some providers let a user type in any address, and do not say so.
    if claim == "email" and claims.get("email_verified") not in (True, "true"):
        raise InvalidToken(
            "The token's email address is not verified. Have the provider send `email_verified`, "
            "or choose another `subject_claim`."
        )
    return name


def aliases(claims: JSONObject) -> tuple[str, ...]:
    return tuple({name.lower() for name in strings([*map(claims.get, _ALIAS_CLAIMS)]) if name})


def groups(claims: JSONObject, issuer: Issuer) -> list[str]:
    """Names, or SCIM's objects (RFC 9068, section 2.2.3.1), whose `display` need not be unique."""
    claim = claims.get(issuer.groups_claim)
    listed = claim if isinstance(claim, list) else [claim]
    return strings([each.get("value") if isinstance(each, dict) else each for each in listed])


def caller(claims: JSONObject, issuer: Issuer) -> Caller:
    name = subject(claims, issuer.subject_claim)
    # RFC 9068, section 2.2: with no person involved, the subject is the client itself.
    is_client = name in map(claims.get, _CLIENT_CLAIMS) or any(
        claims.get(claim) == value for claim, value in _NO_PERSON
    )
    named = Caller.of(issuer.name, name, groups(claims, issuer), "client" if is_client else "user")
    return replace(named, aliases=aliases(claims))


def scopes(claims: JSONObject) -> frozenset[str]:
    granted = (*strings(claims.get("scope")), *strings(claims.get("scp")))
    return frozenset(" ".join(granted).split())


def expiry(claims: JSONObject, holder: Caller | None) -> float:
    expires, starts = claims.get("exp"), claims.get("nbf", 0)
    if not isinstance(expires, int | float):
        raise InvalidToken("The token has no expiry.", holder)
    if expires <= time.time():
        raise InvalidToken("The token has expired.", holder)
    if not isinstance(starts, int | float) or starts > time.time() + _CLOCK_SKEW_SECONDS:
        raise InvalidToken("The token is not valid yet.", holder)
    return expires


def is_bound(claims: JSONObject) -> bool:
    """To a key (RFC 9449, section 6) or a certificate (RFC 8705, section 3) of its holder's."""
    return bool(claims.get("cnf")) or str(claims.get("token_type")).lower() == "dpop"


def is_access_token(header: JSONObject, claims: JSONObject, login_client: str | None) -> bool:
    """An ID token proves a sign-in to one client, which could replay it anywhere."""
    stated = (header.get("typ"), *map(claims.get, ("typ", "token_use", "token_type")))
    uses = {use.lower().removeprefix("application/") for use in strings(list(stated))}
    # One key signs every kind of JWT, so a stated kind must be this one (RFC 9068, section 4).
    if any(use in _OTHER_USES or use.endswith("+jwt") for use in uses - {"at+jwt"}):
        return False
    if not uses.isdisjoint(("at+jwt", "bearer", "access")):
        return True
    if not claims.keys().isdisjoint(("nonce", "at_hash", "c_hash", "events")):
        return False
    # An unmarked ID token is known by its audience: the client at which the person signed in.
    is_for_its_client = not {login_client, *strings(claims.get("azp"))}.isdisjoint(
        strings(claims.get("aud"))
    )
    # Google gives any service account one for an audience of its choice, with itself as `azp`.
    is_self_made = "azp" in claims and claims["azp"] in (claims.get("sub"), claims.get("email"))
    return not (is_for_its_client or is_self_made) or bool(scopes(claims))
