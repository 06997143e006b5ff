"""How the operator's commands come by a person's credential for a server."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from gateway import egress
from gateway.audit.recorder import Recorder
from gateway.audit.records import Record
from gateway.cli import server_signin
from gateway.cli.books import Books, open_books, operator
from gateway.cli.workspace import Workspace
from gateway.config.loader import Loaded
from gateway.errors import GatewayError
from gateway.identity.issuers import OutsideIssuer
from gateway.identity.people import People
from gateway.oauth.fetching import Unreachable
from gateway.oauth.provider import Denied
from gateway.policy.callers import OPERATOR, Caller
from gateway.protocol.catalog import Catalog
from gateway.redaction import Redactor
from gateway.upstream.access import Means
from gateway.upstream.dialer import Dialer
from gateway.upstream.failures import SignInRequired, UpstreamError
from gateway.upstream.kinds import access_to
from gateway.upstream.launch.credentials import Credentials
from gateway.upstream.oauth.bearer import MOST_STEP_UPS
from gateway.upstream.oauth.per_user import PerUser
from gateway.upstream.oauth.token_request import explain
from gateway.upstream.oauth.vault import Vault
from gateway.upstream.personal import PersonalAccess
from gateway.upstream.survey import survey_once

_AT_THE_TERMINAL = Caller.of(OPERATOR, "terminal")


def callers_named(name: str | None, keys: Iterable[str]) -> list[Caller]:
    """The people among `keys` whom a subject or a whole key names. No name means all."""
    parts = (key.removeprefix("user:").partition("/") for key in keys)
    people = (Caller.of(issuer, subject) for issuer, _, subject in parts)
    return [person for person in people if name in (None, person.subject, person.key)]


@asynccontextmanager
async def stored_means(loaded: Loaded, books: Books) -> AsyncIterator[Means]:
    policy, recorder = loaded.policy, Recorder(books.trail)
    async with egress.Web(policy.private_addresses) as web:

        async def provider_token(caller: Caller) -> str | None:
            outside = {name: OutsideIssuer(each, web) for name, each in policy.auth.issuers.items()}
            people = People(policy, loaded.auth_secrets(), books.keys, recorder, outside)
            return await people.provider_token(caller)

        yield Means(
            policy.public_url,
            policy.auth.issuers,
            web,
            Vault(recorder.transact, books.keys),
            provider_token,
        )


@dataclass
class Surveyor:
    """Asks servers that act for a person. A sign-in at the terminal lasts as long as this does."""

    loaded: Loaded
    workspace: Workspace
    # Whose stored connection to use, in place of a sign-in.
    person: str | None
    redirect_uri: str | None
    _vault: Vault = field(default_factory=Vault.in_memory)

    def ask(self, credentials: Mapping[str, Credentials]) -> dict[str, Catalog | UpstreamError]:
        return {name: asyncio.run(self._answer(name, each)) for name, each in credentials.items()}

    async def _answer(self, name: str, credentials: Credentials) -> Catalog | UpstreamError:
        try:
            return await self._ask(name, credentials)
        except (Denied, Unreachable) as error:
            cause = explain(error)
        except (UpstreamError, GatewayError) as error:
            cause = str(error)
        return UpstreamError(Redactor(credentials.secrets).text(cause))

    async def _ask(self, name: str, credentials: Credentials) -> Catalog:
        policy = self.loaded.policy
        async with egress.Web(policy.private_addresses) as web:
            dialer = Dialer(
                policy.servers[name], credentials, policy.limits.result_bytes, web.connector
            )
            if self.person is not None:
                return await self._ask_as(self.person, dialer, credentials)
            # Whatever the grant, the operator's own token comes from the code flow.
            means = Means(policy.public_url, policy.auth.issuers, web, self._vault)
            own = PerUser(name, credentials, means)
            for _ in range(MOST_STEP_UPS + 1):
                with suppress(SignInRequired):
                    return await survey_once(dialer.using(own.credential_for(_AT_THE_TERMINAL, "")))
                await server_signin.sign_in(own, _AT_THE_TERMINAL, self.redirect_uri)
            try:
                return await survey_once(dialer.using(own.credential_for(_AT_THE_TERMINAL, "")))
            except SignInRequired:
                raise UpstreamError("It asks for one sign-in after another.") from None

    async def _ask_as(self, person: str, dialer: Dialer, credentials: Credentials) -> Catalog:
        name, login = dialer.server.name, self.loaded.policy.auth.login
        with open_books(self.workspace.storage()) as books:
            async with stored_means(self.loaded, books) as means:
                access = access_to(name, credentials, means)
                assert isinstance(access, PersonalAccess)
                known = await means.vault.use(lambda shelf: shelf.ids(name))
                found = callers_named(person, known)
                if not found and login is not None:
                    found = [Caller.of(login.issuer.name, person)]
                missing = UpstreamError(
                    f"`{person}` names no single person with a working sign-in for it. "
                    "See `gateway connections list`, or leave --as out to sign in here."
                )
                if len(found) != 1:
                    raise missing
                detail = {"event": "credential used to pin", "by": operator()}
                record = Record(kind="auth", server=name, detail=detail)
                record.subject, record.issuer = found[0].subject, found[0].issuer
                await means.vault.use(lambda shelf: shelf.records.append(record))
                try:
                    return await survey_once(dialer.using(access.credential_for(found[0], "")))
                except SignInRequired:
                    raise missing from None
