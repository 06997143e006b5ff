"""What `token issue` and `approvals approve` do, without a command's start each time."""

import asyncio

from gateway.approvals import deciding
from gateway.approvals.tickets import Tickets
from gateway.identity import tokens

_TOKEN_SECONDS = 8 * 3600


class Operator:
    """Each method raises StoreError while the database fails."""

    def __init__(self, books, policy):
        self._books, self._policy = books, policy

    async def token(self, app_name, subject):
        app, books = self._policy.apps[app_name], self._books
        id_ = await self._transact(
            lambda ledger: tokens.register(ledger.connection, subject, app, None, _TOKEN_SECONDS)
        )
        holder = tokens.Holder(None, subject, ())
        url = self._policy.public_url
        return tokens.sign(books.keys, url, app, id_, holder, app.scopes, _TOKEN_SECONDS)

    async def decide(self, id_, verdict):
        def decide(ledger):
            ticket = Tickets(ledger.connection, self._books.keys).get(id_)
            assert ticket is not None, f"a host was given the ticket {id_}, which does not exist"
            deciding.decide(ledger, self._books.keys, ticket, verdict, "operator:desk")

        await self._transact(decide)

    async def _transact(self, work):
        def transact():
            with self._books.trail.transaction() as ledger:
                return work(ledger)

        return await asyncio.to_thread(transact)
