"""What every grant provides, and what it may draw on."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from gateway import egress
from gateway.config.credentials import Credentials
from gateway.errors import GatewayError
from gateway.oauth import signatures
from gateway.oauth.provider import Registration
from gateway.policy.callers import Caller
from gateway.policy.snapshot import Issuer
from gateway.upstream.oauth.credential import (
    MOST_STEP_UPS,
    Credential,
    Token,
    request_token,
    wish,
)
from gateway.upstream.oauth.discovery import Discovery
from gateway.upstream.oauth.vault import Vault

_UNSTATED_LIFETIME_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Means:
    public_url: str
    issuers: Mapping[str, Issuer]
    web: egress.Web
    vault: Vault
    # The identity provider's token for someone who signed in through the gateway.
    provider_token: Callable[[Caller], Awaitable[str | None]]


class Grant:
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

    async def keep_watch(self) -> None:
        """Runs while the gateway serves, to end credentials that are withdrawn elsewhere."""


def _signer(server: str, pem: str) -> signatures.Signer:
    with suppress(ValueError):
        if (key := signatures.from_pem(pem)).is_private:
            return signatures.Signer(key)
    raise GatewayError(
        f"servers.{server}.oauth.private_key: Give an unencrypted RSA, EC or Ed25519 private key "
        "in PEM."
    )


class OwnGrant(Grant, ABC):
    """The token is the gateway's own, whoever calls."""

    @abstractmethod
    def credential(self) -> Credential: ...


class PersonalGrant(Grant, ABC):
    """Each caller has a token, and so a connection, of their own."""

    @abstractmethod
    def credential_for(self, caller: Caller, presented: str) -> Credential:
        """The same object while it is in use. `presented` is the caller's verified token."""


class Unattended(Credential):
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
