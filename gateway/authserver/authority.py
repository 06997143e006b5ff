"""The endpoints that clients call: metadata, registration, tokens and revocation."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from authlib.oauth2 import OAuth2Error
from authlib.oauth2.rfc6749.util import extract_basic_authorization
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from gateway import telemetry
from gateway.audit.recorder import Recorder
from gateway.audit.records import Record
from gateway.audit.trail import Ledger
from gateway.authserver import clients, flows, grants, pages
from gateway.authserver.clients import AUTH_METHODS, BadClient, Clients, NoDocument
from gateway.authserver.issuance import Issuance
from gateway.authserver.lobby import Lobby
from gateway.identity import people as sign_in
from gateway.identity import tokens
from gateway.identity.claims import InvalidToken
from gateway.identity.people import People
from gateway.keys import Keys
from gateway.oauth.fetching import Unreachable
from gateway.oauth.signatures import UnverifiedJwt
from gateway.policy.snapshot import Policy
from gateway.policy.verdicts import Verdict
from gateway.protocol import jsontext

T = TypeVar("T")

REGISTRATIONS_PER_MINUTE = 60
_NO_STORE = {"Cache-Control": "no-store"}


class Authority:
    def __init__(
        self, policy: Policy, clients: Clients, keys: Keys, recorder: Recorder, people: People
    ) -> None:
        self.policy = policy
        self.clients = clients
        self._keys = keys
        self._recorder = recorder
        self._lobby = Lobby(recorder)
        self._people = people
        self._registrations = telemetry.Budget(REGISTRATIONS_PER_MINUTE)
        self._logged_outages = telemetry.Budget(10)

    def run(self, work: Callable[[flows.Server], T]) -> Awaitable[T]:
        """Authlib is synchronous, so it runs on the database's thread."""

        def run(ledger: Ledger) -> T:
            return work(flows.Server(Issuance(self.policy, self._keys, ledger), self.clients))

        return self._lobby.transact(run)

    async def keys(self, request: Request) -> Response:
        return JSONResponse(tokens.key_set(self._keys))

    async def register(self, request: Request) -> Response:
        wanted = None
        with suppress(ValueError):
            wanted = jsontext.parse(await pages.body_of(request))
        if not self._registrations.allows():
            self._note_refusal("registration", "temporarily_unavailable")
            return _error(429, "temporarily_unavailable", "Too many clients have just registered.")
        try:
            registered = await self._lobby.transact(
                lambda ledger: clients.register(ledger.connection, wanted)
            )
        except BadClient as error:
            self._note_refusal("registration", error.error)
            return _error(400, error.error, str(error))
        detail = {key: registered[key] for key in ("client_id", "client_name")}
        self._recorder.floods.note(Record(kind="auth", detail={"event": "registered", **detail}))
        return JSONResponse(registered, 201, _NO_STORE)

    def _note_refusal(self, event: str, cause: str, client: str | None = None) -> None:
        claimed = {} if client is None else {"client": client[:200]}
        record = sign_in.record(None, Verdict.DENY, event, **claimed, cause=cause)
        self._recorder.floods.note(record, client if client in self.policy.auth.clients else None)

    async def token(self, request: Request) -> Response:
        async def respond(asked: flows.Request) -> Response:
            if asked.payload.grant_type == "refresh_token":
                await self._recheck_person(asked.form.get("refresh_token", ""))
            return await self.run(lambda server: server.create_token_response(asked))

        return await self._for_client(request, respond)

    async def _recheck_person(self, refresh_token: str) -> None:
        grant = await self._lobby.transact(
            lambda ledger: grants.find(ledger.connection, refresh_token)
        )
        if grant is not None and grant.is_redeemed and grant.is_newest(refresh_token):
            await self._people.recheck(grant.login)

    async def revoke(self, request: Request) -> Response:
        """RFC 7009. Either kind of token ends its whole grant, if it is this client's."""

        def revoke(server: flows.Server, asked: flows.Request) -> Response:
            try:
                client = server.authenticate_client(asked, AUTH_METHODS, "revocation")
            except OAuth2Error as error:
                return server.handle_error_response(asked, error)
            if "token" not in asked.form:
                return _error(400, "invalid_request", "Send the token.")
            issuance, token, cause = server.issuance, asked.form["token"], "The client asked."
            grant, access = (
                grants.find(issuance.ledger.connection, token),
                UnverifiedJwt.read(token),
            )
            if grant is not None and grant.is_redeemed and grant.check_client(client):
                issuance.revoke(grant, cause)
            elif access is not None and access.claims.get("client_id") == client.id:
                with suppress(InvalidToken):
                    tokens.verified_until(access, self._keys)
                    issuance.revoke_id(access.claims["sid"], access.claims["sub"], client.id, cause)
            return JSONResponse({}, headers=_NO_STORE)

        return await self._for_client(request, lambda asked: self.run(lambda s: revoke(s, asked)))

    async def _for_client(
        self, request: Request, respond: Callable[[flows.Request], Awaitable[Response]]
    ) -> Response:
        form = await pages.form_of(request)
        asked = flows.Request(self.policy.public_url, form, request.headers.get("authorization"))
        names = [name for name, _ in form.multi_items() if name != "resource"]
        client = _claimed_client(form, asked)
        try:
            if len(names) != len(set(names)):
                response = _error(400, "invalid_request", "A parameter is repeated.")
            else:
                await self.clients.prefetch(client)
                response = await respond(asked)
        except NoDocument as error:
            response = _error(503, "temporarily_unavailable", str(error))
        except BadClient as error:
            response = _error(401, "invalid_client", str(error))
        except Unreachable as error:
            if self._logged_outages.allows():
                telemetry.warning("provider_unavailable", cause=str(error))
            # The refresh token is not spent, so the host can try again with it.
            response = _error(503, "temporarily_unavailable", "The identity provider is down.")
        if response.status_code != 200:
            refusal = jsontext.parse(bytes(response.body))["error"]
            self._note_refusal("token request", refusal, client or "")
        return response


def _claimed_client(form: QueryParams, asked: flows.Request) -> str | None:
    assertion = UnverifiedJwt.read(form.get("client_assertion", ""))
    named = str(assertion.claims.get("sub")) if assertion else form.get("client_id")
    return named or extract_basic_authorization(asked.headers)[0]


def _error(status: int, error: str, description: str) -> Response:
    headers = {**_NO_STORE, **({"Retry-After": "60"} if status in (429, 503) else {})}
    return JSONResponse({"error": error, "error_description": description}, status, headers)
