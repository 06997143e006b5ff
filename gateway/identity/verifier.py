"""Turns a bearer token into a caller, for exactly one app. Verification raises or returns."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from gateway import telemetry
from gateway.errors import GatewayError
from gateway.identity import claims as read
from gateway.identity import tokens
from gateway.identity.claims import InvalidToken
from gateway.identity.introspection import Introspector
from gateway.identity.issuers import REFRESH_SECONDS, CannotVerify, OutsideIssuer
from gateway.keys import Keys
from gateway.oauth.signatures import LONGEST_TOKEN, UnverifiedJwt
from gateway.policy.callers import Caller
from gateway.policy.resolved import AuthSecrets
from gateway.policy.snapshot import App, Issuer, Policy
from gateway.protocol.jsontext import JSONObject
from gateway.store.database import Database

_MOST_CACHED = 50_000
_POLL_SECONDS = 1
_REVOCATIONS_TRUSTED_SECONDS = 30


class InsufficientScope(InvalidToken):
    pass


@dataclass(frozen=True, slots=True)
class Verified:
    caller: Caller
    audiences: tuple[str, ...]
    apps: frozenset[str]
    scopes: frozenset[str]
    trusted_until: float
    # For a token of the gateway's own: the id under which it is revoked.
    own_id: str | None


class Verifier:
    def __init__(
        self,
        policy: Policy,
        secrets: AuthSecrets,
        keys: Keys,
        database: Database,
        outside: Mapping[str, OutsideIssuer],
    ) -> None:
        self._policy = policy
        self._keys = keys
        self._edition = keys.edition
        self._reading_keys = asyncio.Lock()
        self._keys_read = 0.0
        self._outside = {each.issuer.url: each for each in outside.values()}
        self._introspector = None
        for name, each in outside.items():
            if settings := each.issuer.introspection:
                secret = secrets.get("issuers", name, "introspection", "client_secret")
                self._introspector = Introspector(each, settings, secret)
        self._app_of = {aud: app.name for app in policy.apps.values() for aud in app.audiences}
        self._database = database
        self._cache: dict[str, Verified] = {}
        self._catch_up()

    async def verify(self, token: str, app: App) -> Verified:
        verified = self._cache.get(token)
        if verified is None or time.time() >= verified.trusted_until:
            verified = await self._verify(token)
            if len(self._cache) >= _MOST_CACHED:
                self._cache = dict(list(self._cache.items())[_MOST_CACHED // 2 :])
            self._cache[token] = verified
        if verified.own_id is not None:
            if verified.own_id in self._revoked:
                raise InvalidToken("The token was revoked.", verified.caller)
            if time.monotonic() - self._caught_up > _REVOCATIONS_TRUSTED_SECONDS:
                raise CannotVerify("The list of revoked tokens cannot be read.")
        if len(verified.apps) != 1 or app.name not in verified.apps:
            raise InvalidToken(
                "The token's audience must be this app, and no other.",
                verified.caller,
                audience=list(verified.audiences[:10]),
                expected=sorted(app.audiences),
            )
        if not app.scopes <= verified.scopes:
            raise InsufficientScope("The token lacks a scope that this app needs.", verified.caller)
        return verified

    async def _verify(self, token: str) -> Verified:
        unverified = UnverifiedJwt.read(token)
        if unverified is None:
            if self._introspector is None or len(token) > LONGEST_TOKEN or not token.isascii():
                raise InvalidToken("The token is not a JWT.")
            until = time.time() + self._introspector.cache_seconds
            claims = {"exp": until, **await self._introspector.claims_of(token)}
            return self._of_outside({}, claims, self._introspector.issuer, until)
        issuer_url, until = unverified.claims.get("iss"), time.time() + REFRESH_SECONDS
        if issuer_url == self._policy.public_url:
            until = min(until, await self._signed_until(unverified))
            caller = tokens.holder_in(unverified.claims).caller(self._policy.auth)
            return self._verified(
                caller, unverified.claims, until, str(unverified.claims.get("sid"))
            )
        outside = self._outside.get(issuer_url) if isinstance(issuer_url, str) else None
        if outside is None:
            raise InvalidToken("The token's issuer is not trusted.", issuer=str(issuer_url)[:200])
        if not await outside.has_signed(unverified):
            raise InvalidToken("The token's signature is wrong.")
        return self._of_outside(unverified.header, unverified.claims, outside.issuer, until)

    async def _signed_until(self, token: UnverifiedJwt) -> float:
        with suppress(InvalidToken):
            return tokens.verified_until(token, self._keys)
        # A command, or another replica, may have signed with a key that is a moment old.
        with suppress(GatewayError, OSError):
            await self._follow_keys()
        return tokens.verified_until(token, self._keys)

    def _of_outside(
        self, header: JSONObject, claims: JSONObject, issuer: Issuer, until: float
    ) -> Verified:
        caller, login = read.caller(claims, issuer), self._policy.auth.login
        if not read.is_access_token(header, claims, login.client_id if login else None):
            raise InvalidToken("This is not an access token.", caller)
        # Its issuer counts on a stolen copy being useless.
        if read.is_bound(claims):
            raise InvalidToken(
                "The token is bound to a key or certificate, which the gateway cannot check. Have "
                "the provider issue plain bearer tokens for this app, without DPoP or mutual TLS.",
                caller,
            )
        # As several callers, a person could complete a forbidden set and approve their own call.
        is_by_sub = caller.kind == "user" and issuer.subject_claim == "sub"
        if is_by_sub and self._outside[issuer.url].is_pairwise:
            raise InvalidToken(
                "The issuer gives a person another `sub` for each client. Set its `subject_claim` "
                "to a claim that is the same for all, such as `oid`.",
                caller,
            )
        return self._verified(caller, claims, until, None)

    def _verified(
        self, caller: Caller, claims: JSONObject, until: float, own_id: str | None
    ) -> Verified:
        audiences = tuple(read.strings(claims.get("aud")))
        apps = frozenset(self._app_of[aud] for aud in audiences if aud in self._app_of)
        until = min(until, read.expiry(claims, caller))
        return Verified(caller, audiences, apps, read.scopes(claims), until, own_id)

    async def keep_fresh(self) -> None:
        """Follows the operator's revocations and rotations."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await self._follow_keys()
                await asyncio.to_thread(self._catch_up)
            except (GatewayError, OSError) as error:
                telemetry.warning("revocations_unreadable", cause=str(error))

    async def _follow_keys(self) -> None:
        """All who wait share the next read, so a flood of bad tokens takes one connection."""
        asked = time.monotonic()
        async with self._reading_keys:
            if self._keys_read <= asked:
                self._keys_read = time.monotonic()
                await asyncio.to_thread(self._keys.reload)
        # On the loop, so that nothing verified by the old keys enters the new cache.
        if self._edition != self._keys.edition:
            self._edition, self._cache = self._keys.edition, {}

    def _catch_up(self) -> None:
        """Learns of revocations, so that no request has to ask."""
        with self._database.glance() as connection:
            self._revoked = tokens.revoked_ids(connection)
        self._caught_up = time.monotonic()
