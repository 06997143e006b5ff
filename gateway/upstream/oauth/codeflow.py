"""The gateway as a client in the code flow: who it is there, and each request that it makes."""

from contextlib import suppress

from starlette.datastructures import QueryParams

from gateway.identity.claims import strings
from gateway.oauth.fetching import Unreachable
from gateway.oauth.provider import Denied, Provider, Registration
from gateway.protocol.jsontext import JSONObject
from gateway.upstream.oauth.grant import Grant
from gateway.upstream.oauth.token import Token
from gateway.upstream.oauth.token_request import request_token, wish
from gateway.upstream.oauth.vault import Client, Connection, Shelf, Terms

PATH = "/oauth/connections"
# A token of unstated lifetime is used until the server refuses it.
_UNSTATED_LIFETIME_SECONDS = 10 * 365 * 86400
_METHODS = ("none", "client_secret_basic", "client_secret_post")


class CodeFlow:
    """Failures are Denied when the answer is no, and Unreachable when there is none."""

    def __init__(self, grant: Grant) -> None:
        self._grant = grant
        self._vault = grant.means.vault
        self.page = f"{grant.means.public_url}{PATH}/{grant.server}"
        # One for each server, so that the answer for one cannot pass for another's (RFC 9700, 4.4).
        self.callback = f"{self.page}/callback"
        self.document_url = f"{self.page}/client.json" if self.page.startswith("https:") else None

    def describe(self, redirect_uri: str, method: str = "none") -> JSONObject:
        return {
            "client_name": "Portcullis MCP gateway",
            "application_type": "web" if redirect_uri.startswith("https:") else "native",
            "redirect_uris": [redirect_uri],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": method,
        }

    async def terms(self, redirect_uri: str, earlier: Connection | None) -> Terms:
        found, oauth = await self._grant.discovery.protection(), self._grant.oauth
        provider, scopes, step_ups = found.provider, found.scopes, 0
        metadata = await provider.metadata()
        # Entra ID does PKCE without saying so. For an issuer that it names, the policy vouches.
        unstated = "S256" if oauth.issuer else None
        if "S256" not in strings(metadata.get("code_challenge_methods_supported", unstated)):
            raise Unreachable("Its authorization server does not offer PKCE with S256.")
        if oauth.scopes is None:
            if earlier is not None and earlier.wanted and earlier.terms.issuer == provider.issuer:
                scopes = (*earlier.terms.scopes, *earlier.wanted)
                step_ups = earlier.terms.step_ups + 1
            if scopes and "offline_access" in strings(metadata.get("scopes_supported")):
                scopes = (*scopes, "offline_access")
        client = await self._client(provider, redirect_uri)
        scopes = tuple(dict.fromkeys(scopes))
        return Terms(provider.issuer, client, redirect_uri, found.resource, scopes, step_ups)

    async def _client(self, provider: Provider, redirect_uri: str) -> Client | None:
        """The policy's (None), else the gateway's own document, else a registration."""
        if self._grant.configured_client is not None:
            return None
        metadata, place = await provider.metadata(), (provider.issuer, redirect_uri)
        takes_documents = metadata.get("client_id_metadata_document_supported") is True
        if takes_documents and self.document_url and redirect_uri == self.callback:
            return Client(self.document_url)
        if known := await self._vault.use(lambda shelf: shelf.client(*place)):
            return known
        if "registration_endpoint" not in metadata:
            raise Unreachable(
                f"{provider.issuer} takes no registrations. Register a client there with the "
                f"redirect URI {redirect_uri}, and set `oauth.client_id` and `oauth.issuer`."
            )
        new = await self._register(provider, redirect_uri)

        def keep_the_first(shelf: Shelf) -> Client:
            first = shelf.client(*place) or new
            shelf.keep_client(*place, first)
            return first

        return await self._vault.use(keep_the_first)

    async def _register(self, provider: Provider, redirect_uri: str) -> Client:
        offered = strings((await provider.metadata()).get("token_endpoint_auth_methods_supported"))
        method = next((each for each in _METHODS if each in offered), "client_secret_basic")
        url = await provider.endpoint("registration_endpoint")
        status, answer = await provider.fetch(url, json=self.describe(redirect_uri, method))
        answer = answer or {}
        if status not in (200, 201) or not isinstance(answer.get("client_id"), str):
            error = answer.get("error", f"registration failed with HTTP status {status}")
            raise Denied(error, answer.get("error_description"))
        secret, expires = answer.get("client_secret"), answer.get("client_secret_expires_at")
        return Client(
            answer["client_id"],
            secret if isinstance(secret, str) else None,
            str(answer.get("token_endpoint_auth_method", method)),
            expires if type(expires) is int else None,
        )

    async def url(self, terms: Terms, state: str, verifier: str) -> str:
        provider, client = self._parties(terms)
        own = {"client_id": client.client_id, "redirect_uri": terms.redirect_uri, "state": state}
        asked = {**self._grant.oauth.parameters, **own, **wish(terms.resource, terms.scopes)}
        return await provider.authorization_url(verifier, asked)

    async def redeem(self, terms: Terms, response: QueryParams, verifier: str) -> Connection:
        code = await self._parties(terms)[0].code_in(response)
        form = {"grant_type": "authorization_code", "redirect_uri": terms.redirect_uri}
        token = await self._token(terms, {**form, "code": code, "code_verifier": verifier})
        return Connection(terms, token)

    async def refresh(self, terms: Terms, refresh_token: str) -> Token:
        form = {"grant_type": "refresh_token", "refresh_token": refresh_token}
        token = await self._token(terms, form)
        return Token(token.access, token.until, token.refresh or refresh_token)

    async def _token(self, terms: Terms, form: dict[str, str]) -> Token:
        form |= wish(terms.resource, ())
        place = (terms.issuer, terms.redirect_uri)

        def forget_client(shelf: Shelf) -> None:
            if shelf.client(*place) == terms.client:
                shelf.keep_client(*place, None)

        try:
            return await request_token(*self._parties(terms), form, _UNSTATED_LIFETIME_SECONDS)
        except Denied as denial:
            if denial.error == "invalid_client":
                await self._vault.use(forget_client)
            raise

    async def revoke(self, terms: Terms, token: Token) -> bool:
        """Whether the provider confirmed it (RFC 7009)."""
        provider, client = self._parties(terms)
        confirmed = []
        for hint, value in (("refresh_token", token.refresh), ("access_token", token.access)):
            with suppress(Denied, Unreachable):
                if value:
                    url = await provider.endpoint("revocation_endpoint")
                    await provider.post(url, client, {"token": value, "token_type_hint": hint})
                    confirmed.append(value)
        return (token.refresh or token.access) in confirmed

    def _parties(self, terms: Terms) -> tuple[Provider, Registration]:
        grant, own = self._grant, terms.client
        if own is not None:
            client = Registration(own.id, own.secret, method=own.method)
        elif grant.configured_client is not None and terms.issuer == grant.oauth.issuer:
            client = grant.configured_client
        else:
            raise Unreachable("The policy has changed since this sign-in began.")
        return grant.discovery.provider(terms.issuer), client
