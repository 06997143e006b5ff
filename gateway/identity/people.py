"""Signs people in at the provider, and asks it again whether they still belong."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import replace
from starlette.datastructures import QueryParams

from gateway.audit.recorder import Recorder
from gateway.audit.records import Record
from gateway.audit.trail import Ledger
from gateway.identity import claims as read
from gateway.identity.claims import InvalidToken
from gateway.identity.issuers import CannotVerify, OutsideIssuer
from gateway.identity.logins import Login, Logins
from gateway.keys import Keys
from gateway.oauth import turns
from gateway.oauth.fetching import Unreachable
from gateway.oauth.provider import REFUSALS, Denied, Registration, lifetime_of
from gateway.oauth.signatures import UnverifiedJwt
from gateway.oauth.turns import Turn
from gateway.policy.callers import OPERATOR, Caller
from gateway.policy.resolved import AuthSecrets
from gateway.policy.snapshot import Policy
from gateway.policy.verdicts import Verdict
from gateway.protocol.jsontext import JSONObject

T = TypeVar("T")

CALLBACK_PATH = "/oauth/callback"
_NAME_CLAIMS = ("preferred_username", "email", "name")
# Any other error may be the fault of a set-up. It refuses a refresh, but signs nobody out.
_ABOUT_THE_PERSON = ("invalid_grant", "interaction_required", "login_required", "consent_required")


class People:
    """Failures are Denied or InvalidToken when the answer is no, and Unreachable when unknown."""

    def __init__(
        self,
        policy: Policy,
        secrets: AuthSecrets,
        keys: Keys,
        recorder: Recorder,
        outside: Mapping[str, OutsideIssuer],
    ) -> None:
        self._auth = policy.auth
        self._keys = keys
        self._recorder = recorder
        self._redirect_uri = policy.public_url + CALLBACK_PATH
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        if login := policy.auth.login:
            self._settings, self._outside = login, outside[login.issuer.name]
            self._client = Registration(login.client_id, secrets.get("login", "client_secret"))

    def with_logins(self, work: Callable[[Logins], T]) -> asyncio.Future[T]:
        return self._recorder.transact(lambda ledger: work(Logins(ledger.connection, self._keys)))

    async def sign_in_url(self, state: str, nonce: str, verifier: str) -> str:
        own = {"client_id": self._client.client_id, "redirect_uri": self._redirect_uri}
        own |= {"scope": " ".join(self._settings.scopes), "state": state, "nonce": nonce}
        return await self._outside.provider.authorization_url(
            verifier, {**self._settings.parameters, **own}
        )

    async def finish_sign_in(self, response: QueryParams, nonce: str, verifier: str) -> str:
        """Returns the browser's cookie."""
        provider = self._outside.provider
        form = {"code": await provider.code_in(response), "code_verifier": verifier}
        form |= {"grant_type": "authorization_code", "redirect_uri": self._redirect_uri}
        granted = await provider.token(self._client, form)
        claims = await self._id_claims(granted.get("id_token"))
        if claims.get("nonce") != nonce:
            raise InvalidToken("The ID token belongs to another sign-in.")
        begun = Login(
            idp=provider.issuer,
            subject="",
            groups=(),
            display_name="",
            provider_subject=claims["sub"],
        )
        login = await self._described(_with_tokens(begun, granted), claims)
        caller = login.holder.caller(self._auth)

        def create(ledger: Ledger) -> str:
            ledger.records.append(record(caller, Verdict.ALLOW, "signed in"))
            return Logins(ledger.connection, self._keys).create(login, "cookie")

        return await self._recorder.transact(create)

    async def recheck(self, login_id: str, unless_within: float = 0) -> Login | None:
        """The sign-in as the provider sees it now. None once the person no longer belongs."""
        stale = time.time() - unless_within

        def claim(logins: Logins) -> tuple[Login | None, Turn]:
            return logins.claim(login_id, lambda it: it.idp != OPERATOR and it.checked < stale)

        # The lock spares this process's own requests from polling the database.
        async with self._turns.setdefault(login_id, asyncio.Lock()):
            found, is_mine = await turns.wait(lambda: self.with_logins(claim))
            if found is None:
                return None
            try:
                return await self._belonging(found, must_ask=is_mine)
            finally:
                if is_mine:
                    await self.with_logins(lambda logins: logins.release(found))

    async def _belonging(self, found: Login, *, must_ask: bool) -> Login | None:
        try:
            found.holder.caller(self._auth)
            login = await self._ask_again(found) if must_ask else found
            login.holder.caller(self._auth)
        except (Denied, InvalidToken) as error:
            if isinstance(error, Denied) and error.error not in _ABOUT_THE_PERSON:
                raise Unreachable(str(error)) from None
            if not await self.with_logins(lambda logins: logins.end(found)):
                raise Unreachable("The sign-in changed while the provider was asked.") from None
            detail = {"event": "signed out", "cause": str(error)}
            self._recorder.note(Record(kind="auth", subject=found.subject, detail=detail))
            return None
        return login

    async def provider_token(self, caller: Caller) -> str | None:
        """The provider's own access token for a person who signed in through the gateway."""
        settings = self._auth.login
        if settings is None or caller.key != Caller.of(settings.issuer.name, caller.subject).key:
            return None
        login = await self.with_logins(
            lambda found: found.latest_of(settings.issuer.url, caller.subject)
        )
        if login is not None and login.access_until < time.time() + 30:
            login = await self.recheck(login.id)
        return login.access_token if login else None

    async def _ask_again(self, login: Login) -> Login:
        claims: JSONObject = {}
        if login.refresh_token is not None:
            form = {"grant_type": "refresh_token", "refresh_token": login.refresh_token}
            granted = await self._outside.provider.token(self._client, form)
            renewed = login = _with_tokens(login, granted)
            # The old refresh token is spent, so the new one is kept whatever follows.
            await self.with_logins(lambda logins: logins.save(renewed))
            try:
                claims = await self._id_claims(granted["id_token"]) if "id_token" in granted else {}
            except InvalidToken as error:
                # It says nothing of the person. Its key may be too new to have been fetched.
                raise Unreachable(str(error)) from None
        now = await self._described(login, claims)
        if now.subject != login.subject:
            raise InvalidToken("The provider now names another person.")
        await self.with_logins(lambda logins: logins.save(now))
        return now

    async def _id_claims(self, id_token: object) -> JSONObject:
        token = UnverifiedJwt.read(id_token) if isinstance(id_token, str) else None
        try:
            if token is None or not await self._outside.has_signed(token):
                raise InvalidToken("The provider gave no ID token that it has signed.")
        except CannotVerify as error:
            raise Unreachable(str(error)) from None
        claims, me = token.claims, self._client.client_id
        audiences = set(read.strings(claims.get("aud")))
        # Among several audiences, only `azp` says that it was not issued to one of the others.
        is_for_me = me in audiences and claims.get("azp", len(audiences) == 1 and me) == me
        if claims.get("iss") != self._outside.issuer.url or not is_for_me or "sub" not in claims:
            raise InvalidToken("The ID token is from another issuer, or for another client.")
        read.expiry(claims, None)
        return claims

    async def _described(self, login: Login, id_claims: JSONObject) -> Login:
        """Groups are only ever what the provider has just said, so that a removal takes effect."""
        issuer, claims = self._outside.issuer, id_claims
        proof = ["email_verified"] if issuer.subject_claim == "email" else []
        if not claims.keys() >= {issuer.subject_claim, issuer.groups_claim, *proof}:
            told = await self._userinfo(login, is_needed=not claims)
            # It vouches for the address beside it, which need not be the ID token's.
            if "email" in claims and claims["email"] != told.get("email"):
                told.pop("email_verified", None)
            claims = told | claims
        if claims.get("sub") != login.provider_subject:
            raise InvalidToken("The provider now names another person.")
        subject = login.subject
        if not subject or issuer.subject_claim in claims:
            subject = read.subject(claims, issuer.subject_claim)
        name = next(iter(read.strings([*map(claims.get, _NAME_CLAIMS)])), subject)
        groups = read.groups(claims, issuer)
        aliases = sorted({*login.aliases, *read.aliases(claims)})
        now = replace(login, subject=subject, groups=groups, aliases=aliases, display_name=name)
        return replace(now, checked=time.time())

    async def _userinfo(self, login: Login, *, is_needed: bool) -> JSONObject:
        provider = self._outside.provider
        if "userinfo_endpoint" in await provider.metadata():
            headers = {"Authorization": f"Bearer {login.access_token}"}
            url = await provider.endpoint("userinfo_endpoint")
            status, claims = await provider.fetch(url, headers=headers)
            if status not in REFUSALS:
                if status != 200 or claims is None:
                    raise Unreachable(
                        f"Its userinfo endpoint gave no claims (HTTP status {status})."
                    )
                if claims.get("sub") == login.provider_subject:
                    return claims
        if is_needed:
            raise Denied("invalid_grant", "The provider no longer vouches for this person.")
        return {}


def _with_tokens(login: Login, granted: JSONObject) -> Login:
    refresh_token = granted.get("refresh_token")
    return replace(
        login,
        access_token=granted["access_token"],
        access_until=time.time() + lifetime_of(granted, 300),
        refresh_token=refresh_token if isinstance(refresh_token, str) else login.refresh_token,
    )


def record(caller: Caller | None, verdict: Verdict, event: str, **detail: object) -> Record:
    subject, issuer = (caller.subject, caller.issuer) if caller else (None, None)
    detail = {"event": event, **detail}
    return Record(kind="auth", subject=subject, issuer=issuer, decision=verdict, detail=detail)
