"""What the grants have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import suppress

from gateway.errors import GatewayError
from gateway.oauth import signatures
from gateway.oauth.fetching import Unreachable
from gateway.oauth.provider import Registration
from gateway.upstream.access import Access, Means
from gateway.upstream.failures import NoCredential
from gateway.upstream.launch.credentials import Credentials
from gateway.upstream.oauth.bearer import MOST_STEP_UPS, Bearer
from gateway.upstream.oauth.discovery import Discovery
from gateway.upstream.oauth.token import Token
from gateway.upstream.oauth.token_request import explain, request_token, wish
from gateway.upstream.personal import PersonalAccess

_UNSTATED_LIFETIME_SECONDS = 300


class Grant(Access):
    """One server's way to its tokens."""

    def __init__(self, server: str, credentials: Credentials, means: Means) -> None:
        assert credentials.launch.oauth is not None
        self.server, self.means, self.secrets = server, means, credentials.secrets
        self.launch, self.oauth = credentials.launch, credentials.launch.oauth
        web = means.web.for_server(self.launch.url or "", credentials.tls)
        self.discovery = Discovery(web, credentials.launch)
        self.configured_client = None
        if self.oauth.client_id is not None:
            signer = _signer(server, self.oauth.private_key) if self.oauth.private_key else None
            self.configured_client = Registration(
                self.oauth.client_id, self.oauth.client_secret, signer
            )


def _signer(server: str, pem: str) -> signatures.Signer:
    with suppress(ValueError):
        if (key := signatures.from_pem(pem)).is_private:
            return signatures.Signer(key)
    raise GatewayError(
        f"servers.{server}.oauth.private_key: Give an unencrypted private key in PEM. "
        f"These kinds work: {signatures.KINDS}."
    )


class PersonalGrant(Grant, PersonalAccess, ABC):
    async def probe(self) -> None:
        try:
            await (await self.discovery.protection()).provider.endpoint("token_endpoint")
        except Unreachable as error:
            raise NoCredential(explain(error)) from None


class Unattended(Bearer):
    """A token that one request to the token endpoint gives, with no person present."""

    def __init__(self, grant: Grant) -> None:
        super().__init__(grant.discovery, grant.secrets)
        self._grant = grant
        self._asked: tuple[str, ...] = ()
        self._step_ups = 0

    @abstractmethod
    async def _form(self) -> dict[str, str]: ...

    async def _obtain(self, refused: str | None) -> Token:
        form, client = await self._form(), self._grant.configured_client
        assert client is not None
        found = await self._discovery.protection()
        self._asked = self._asked or found.scopes
        form = {**self._grant.oauth.parameters, **form, **wish(found.resource, self._asked)}
        return await request_token(found.provider, client, form, _UNSTATED_LIFETIME_SECONDS)

    async def step_up(self, scopes: Collection[str]) -> bool:
        wider = tuple(dict.fromkeys([*self._asked, *scopes]))
        if self._grant.oauth.scopes is not None:
            return False
        if wider == self._asked or self._step_ups >= MOST_STEP_UPS:
            return self._renewal is not None
        self._asked, self._step_ups = wider, self._step_ups + 1
        return True
