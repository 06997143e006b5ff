"""Each person signs in to the server once, and the gateway keeps their tokens."""

import asyncio
from contextlib import suppress
from functools import partial
from weakref import WeakValueDictionary

from gateway import canonical
from gateway.keys import fingerprint
from gateway.policy.callers import OWN_ISSUER, Caller
from gateway.store.database import StoreError
from gateway.upstream.access import Means
from gateway.upstream.credential import Credential
from gateway.upstream.failures import SignInRequired
from gateway.upstream.launch.credentials import Credentials
from gateway.upstream.oauth.codeflow import CodeFlow
from gateway.upstream.oauth.grant import PersonalGrant
from gateway.upstream.oauth.stored import Slot, Stored
from gateway.upstream.oauth.vault import Connection

_WATCH_SECONDS = 1
_POLL_SECONDS = 0.2


class PerUser(PersonalGrant):
    def __init__(self, server: str, credentials: Credentials, means: Means) -> None:
        super().__init__(server, credentials, means)
        self.flow = CodeFlow(self)
        self._in_use: WeakValueDictionary[str, Stored] = WeakValueDictionary()

    def credential_for(self, caller: Caller, presented: str) -> Credential:
        # Whoever runs `gateway token issue` can write any subject into the token.
        if caller.issuer == OWN_ISSUER or not caller.key.startswith("user:"):
            raise SignInRequired(
                "This server acts for a person who has signed in, and a service's token or one "
                "issued by hand never stands for a person. Tell the user to connect this app "
                "by signing in."
            )
        credential = self._in_use.get(caller.key)
        if credential is None or credential.has_ended:
            demand = partial(self._demand, caller)
            credential = self._in_use[caller.key] = Stored(
                self, self.flow, self.slot(caller), demand
            )
        return credential

    def slot(self, caller: Caller) -> Slot:
        """Tokens open only for the same person, server and terms as they were issued under."""
        oauth, home = self.oauth, self.means.issuers.get(caller.issuer)
        scopes = None if oauth.scopes is None else sorted(oauth.scopes)
        terms = [oauth.issuer, oauth.client_id, oauth.resource, oauth.sends_resource, scopes]
        binding = canonical.digest([self.launch.url, home.url if home else None, *terms])
        return Slot(self.server, caller, binding)

    def link(self, caller: Caller) -> str:
        """It says whom it is meant for, and proves nothing."""
        return f"{self.flow.page}?for={addressee(caller)}"

    def _demand(self, caller: Caller, outdated: str | None) -> SignInRequired:
        link = self.link(caller)
        return SignInRequired(
            f'The user has to sign in to "{self.server}" first, so nothing ran. Give them {link} '
            "and, once they have signed in, call again.",
            link,
            partial(self._signed_in, caller, outdated),
        )

    async def _signed_in(self, caller: Caller, outdated: str | None) -> None:
        while (found := await self.connection_of(caller)) is None or found.id == outdated:
            await asyncio.sleep(_POLL_SECONDS)
        self._end_unless(caller.key, found.id)

    async def connection_of(self, caller: Caller) -> Connection | None:
        return await self.means.vault.use(self.slot(caller).get)

    async def connect(self, caller: Caller, connection: Connection) -> None:
        await self.means.vault.use(partial(self.slot(caller).connect, connection))
        self._end_unless(caller.key, connection.id)

    async def disconnect(self, caller: Caller, by: str) -> bool:
        """The tokens go whatever the provider says. Returns whether it has revoked them too."""
        former = await self.means.vault.use(partial(self.slot(caller).disconnect, {"by": by}))
        self._end_unless(caller.key, None)
        return former is not None and await self.flow.revoke(former.terms, former.token)

    async def keep_watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            with suppress(StoreError):
                await self._end_the_withdrawn()

    async def _end_the_withdrawn(self) -> None:
        if held := [(each, each.id) for each in self._in_use.values() if each.id]:
            stored = await self.means.vault.use(lambda shelf: shelf.ids(self.server))
            for credential, id_ in held:
                if stored.get(credential.slot.caller.key) != id_:
                    credential.end()

    def _end_unless(self, caller: str, id_: str | None) -> None:
        if (credential := self._in_use.get(caller)) and credential.id not in (None, id_):
            credential.end()


def addressee(caller: Caller) -> str:
    return fingerprint(caller.key)[:32]
