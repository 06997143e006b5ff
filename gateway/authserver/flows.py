"""Authlib's flows, with what it leaves out: a fixed resource, S256 for all, and rotation."""

import base64
import time
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote_plus

from authlib.oauth2 import rfc6749
from authlib.oauth2.rfc6749 import InvalidClientError, OAuth2Request
from authlib.oauth2.rfc6749.util import extract_basic_authorization
from authlib.oauth2.rfc7636 import CodeChallenge
from authlib.oauth2.rfc9207 import IssuerParameter
from starlette.datastructures import QueryParams
from starlette.responses import JSONResponse, Response

from gateway.authserver import grants, pages
from gateway.authserver.clients import AUTH_METHODS, Client, Clients
from gateway.authserver.grants import Grant
from gateway.authserver.issuance import Issuance, app_named
from gateway.identity import claims as read
from gateway.identity.claims import InvalidToken
from gateway.identity.logins import Login
from gateway.oauth.provider import ASSERTION_TYPE
from gateway.oauth.signatures import UnverifiedJwt

TOKEN_PATH = "/oauth/token"
_LONGEST_ASSERTION_SECONDS = 3600


def given(params: QueryParams) -> QueryParams:
    """OAuth 2.1, section 3.1: a parameter without a value counts as left out."""
    return QueryParams([item for item in params.multi_items() if item[1]])


class _Payload(rfc6749.OAuth2Payload):
    def __init__(self, params: QueryParams) -> None:
        self._params = params

    @property
    def data(self) -> Mapping[str, Any]:
        return self._params

    @property
    def datalist(self) -> Mapping[str, list[Any]]:
        lists: dict[str, list[str]] = {}
        for name, value in self._params.multi_items():
            lists.setdefault(name, []).append(value)
        return lists


class Request(OAuth2Request[Client, Login]):
    def __init__(self, url: str, params: QueryParams, authorization: str | None = None) -> None:
        super().__init__("POST", url, headers={"Authorization": authorization or ""})
        self.payload = _Payload(params)

    @property
    def form(self) -> Mapping[str, str]:
        return self.payload.data


def _resources(request: OAuth2Request[Client, Login]) -> list[str]:
    return request.payload.datalist.get("resource", [])


class _CodeGrant(rfc6749.AuthorizationCodeGrant[Client, Login, Any]):
    TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS
    server: "Server"

    def validate_requested_scope(self) -> None:
        # Authlib calls this once the redirect URI is known to be good, so errors can go there.
        app_named(self.server.issuance.policy, _resources(self.request))

    def generate_authorization_code(self) -> str:
        request, issuance = self.request, self.server.issuance
        app = app_named(issuance.policy, _resources(request))
        return issuance.code(request.user, app, request.client.id, dict(request.payload.data))

    def save_authorization_code(self, code: str, request: OAuth2Request[Client, Login]) -> None:
        """It was stored when it was made."""

    def query_authorization_code(self, code: str, client: Client) -> Grant | None:
        verifier = self.request.form.get("code_verifier", "")
        grant = self.server.issuance.redeemable(code, client.id, verifier)
        # OAuth 2.1, section 10.2: PKCE does its work, so only a client of 2.0 repeats it.
        if grant is not None and "redirect_uri" not in self.request.form:
            grant.redirect_uri = None
        return grant

    def create_token_response(self) -> rfc6749.JsonResponse:
        request = self.request
        grant, spent = request.authorization_code, request.form["code"]
        issued = self.server.issuance.redeem(grant, spent, _resources(request), grant.scope)
        return rfc6749.JsonResponse(issued)


class _RefreshGrant(rfc6749.RefreshTokenGrant[Client, Login, Any]):
    TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS
    server: "Server"

    def authenticate_refresh_token(self, refresh_token: str) -> Grant | None:
        return self.server.issuance.redeemable(refresh_token, self.request.client.id)

    def create_token_response(self) -> rfc6749.JsonResponse:
        request = self.request
        grant, spent = request.refresh_token, request.form["refresh_token"]
        scope = request.payload.scope or grant.scope
        issued = self.server.issuance.redeem(grant, spent, _resources(request), scope)
        return rfc6749.JsonResponse(issued)


class _ServiceGrant(rfc6749.ClientCredentialsGrant[Client, Login]):
    TOKEN_ENDPOINT_AUTH_METHODS = [method for method in AUTH_METHODS if method != "none"]
    server: "Server"

    def create_token_response(self) -> rfc6749.JsonResponse:
        request, issuance = self.request, self.server.issuance
        issued = issuance.for_service(request.client.id, _resources(request), request.payload.scope)
        return rfc6749.JsonResponse(issued)


class _S256Only(CodeChallenge):
    SUPPORTED_CODE_CHALLENGE_METHOD = ["S256"]

    def is_code_challenge_required(self, request: OAuth2Request[Any, Any]) -> bool:
        return True


class _NamedIssuer(IssuerParameter):
    def __init__(self, url: str) -> None:
        self._url = url

    def get_issuer(self) -> str:
        return self._url


def _by_http_basic(
    query_client: Callable[[str], Client | None], request: OAuth2Request[Client, Any]
) -> Client | None:
    """The secret is form-encoded (RFC 6749, section 2.3.1), but many clients send it as it is.

    Authlib's reading is neither: it decodes `%41`, and leaves `+`.
    """
    id_, secret = extract_basic_authorization(request.headers)
    if not id_ or not secret:
        return None
    if (client := query_client(id_)) is None:
        raise InvalidClientError("The client does not exist on this server.", status_code=401)
    pair = base64.b64decode(str(request.headers.get("Authorization")).split(None, 1)[1]).decode()
    sent = pair.partition(":")[2]
    return client if any(map(client.check_client_secret, (sent, unquote_plus(sent)))) else None


class Server(rfc6749.AuthorizationServer[Client, Login, Response]):
    """Serves one request, inside one transaction."""

    defer_anonymous_errors = False

    def __init__(self, issuance: Issuance, clients: Clients) -> None:
        super().__init__()
        self.issuance = issuance
        self._clients = clients
        self.register_grant(_CodeGrant, [_S256Only()])
        self.register_grant(_RefreshGrant)
        self.register_grant(_ServiceGrant)
        self.register_extension(_NamedIssuer(issuance.policy.public_url))
        self.register_client_auth_method("client_secret_basic", _by_http_basic)
        self.register_client_auth_method("private_key_jwt", self._by_signed_jwt)

    def query_client(self, client_id: str) -> Client | None:
        return self._clients.find(self.issuance.keys, client_id)

    def create_oauth2_request(self, request: Request) -> Request:
        return request

    def handle_response(
        self, status: int | None, body: Any, headers: list[tuple[str, str]]
    ) -> Response:
        if location := dict(headers).get("Location"):
            return pages.redirect(location)
        return JSONResponse(body, status or 200, dict(headers))

    def send_signal(self, name: str, *args: Any, **kwargs: Any) -> None:
        """Nothing listens."""

    def _by_signed_jwt(
        self, query_client: Callable[[str], Client | None], request: OAuth2Request[Client, Any]
    ) -> Client | None:
        """RFC 7523. Each assertion is short-lived, and good once."""
        if (assertion := UnverifiedJwt.read(request.form.get("client_assertion", ""))) is None:
            return None
        claims, url = assertion.claims, self.issuance.policy.public_url
        client = query_client(str(claims.get("sub")))
        # Another server can name our token endpoint as its own, and so collect an assertion for it.
        # That is of no use beside a code or a refresh token, but a service sends nothing else.
        is_service = request.form.get("grant_type") == "client_credentials"
        audiences = [[url]] if is_service else [[url], [url + TOKEN_PATH]]
        try:
            expires = read.expiry(claims, None)
        except InvalidToken:
            expires = float("inf")
        if not (
            client is not None
            and request.form.get("client_assertion_type") == ASSERTION_TYPE
            and any(map(assertion.is_signed_by, client.keys))
            and claims.get("iss") == request.form.get("client_id", client.id) == client.id
            and read.strings(claims.get("aud")) in audiences
            and expires <= time.time() + _LONGEST_ASSERTION_SECONDS
            and isinstance(jti := claims.get("jti"), str)
            and grants.spend(self.issuance.ledger.connection, "jti", f"{client.id} {jti}", expires)
        ):
            raise InvalidClientError(
                "The client's JWT needs its client_assertion_type, its signature, this issuer as "
                "its audience, a new jti, and an expiry within the hour.",
                status_code=401,
            )
        return client
