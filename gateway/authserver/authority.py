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
from gateway.authserver.clients import AUTH_METHODS, BadClient, Clients, NoDocument, is_described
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
from gateway.protocol.jsontext import JSONObject

T = TypeVar("T")

_NO_STORE = {"Cache-Control": "no-store"}
_HEADERS_OF = {
    401: {"WWW-Authenticate": 'Basic realm="clients", error="invalid_client"'},
    503: {"Retry-After": "60"},
}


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
        try:
            registered = clients.register(self._keys, wanted)
        except BadClient as error:
            self._note_refusal("registration", error.error)
            return _error(400, error.error, str(error))
        detail = {"event": "registered", "client_name": registered["client_name"]}
        self._recorder.floods.note(Record(kind="auth", detail=detail))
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

        unknown = _error(400, "invalid_grant", "The code or refresh token is not valid.")
        return await self._for_client(request, respond, unknown)

    def _grant_of(self, secret: str) -> Awaitable[grants.Grant | None]:
        return self._lobby.transact(lambda ledger: grants.find(ledger.connection, secret))

    async def _recheck_person(self, refresh_token: str) -> None:
        grant = await self._grant_of(refresh_token)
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
            grant = grants.find(issuance.ledger.connection, token)
            if grant is not None and grant.is_redeemed and grant.check_client(client):
                issuance.revoke(grant, cause)
            elif claims := self._issued_to(client.id, token):
                issuance.revoke_id(claims["sid"], claims["sub"], client.id, cause)
            return done

        done = JSONResponse({}, headers=_NO_STORE)
        return await self._for_client(
            request, lambda asked: self.run(lambda server: revoke(server, asked)), done
        )

    def _issued_to(self, client: str, token: str) -> JSONObject | None:
        """The claims of an access token that the gateway signed for this client."""
        access = UnverifiedJwt.read(token)
        if access is not None and access.claims.get("client_id") == client:
            with suppress(InvalidToken):
                tokens.verified_until(access, self._keys)
                return access.claims
        return None

    async def _shows_grant(self, client: str, form: QueryParams) -> bool:
        secret = form.get("code") or form.get("refresh_token") or form.get("token", "")
        grant = await self._grant_of(secret)
        return grant.client == client if grant else self._issued_to(client, secret) is not None

    async def _for_client(
        self,
        request: Request,
        respond: Callable[[flows.Request], Awaitable[Response]],
        without_grant: Response,
    ) -> Response:
        form = flows.given(await pages.form_of(request))
        asked = flows.Request(self.policy.public_url, form, request.headers.get("authorization"))
        names = [name for name, _ in form.multi_items() if name != "resource"]
        client = _claimed_client(form, asked)
        try:
            if len(names) != len(set(names)):
                response = _error(400, "invalid_request", "A parameter is repeated.")
            elif not is_described(client):
                response = await respond(asked)
            elif await self._shows_grant(client, form):
                await self.clients.prefetch(client)
                response = await respond(asked)
            else:
                response = without_grant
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
            self._note_refusal("token request", refusal, client)
        return response


def _claimed_client(form: QueryParams, asked: flows.Request) -> str:
    assertion = UnverifiedJwt.read(form.get("client_assertion", ""))
    named = str(assertion.claims.get("sub")) if assertion else form.get("client_id")
    return named or extract_basic_authorization(asked.headers)[0] or ""


def _error(status: int, error: str, description: str) -> Response:
    headers = {**_NO_STORE, **_HEADERS_OF.get(status, {})}
    return JSONResponse({"error": error, "error_description": description}, status, headers)
