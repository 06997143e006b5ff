"""Many callers, and what their tokens cost."""

import asyncio
import itertools
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime

import sqlalchemy as sql

from benchmarks import load
from benchmarks.client import Client, WrongReply
from benchmarks.load import Target, Work
from gateway.cli.workspace import Workspace
from gateway.config.database import find as find_database
from gateway.demo.stage import Stage, expect
from gateway.identity import tokens
from gateway.identity.verifier import Verifier
from gateway.keys import Keys
from gateway.policy.resolved import AuthSecrets
from gateway.policy.snapshot import App, Policy
from gateway.state import State
from gateway.storage import Storage
from gateway.store.database import Database


@contextmanager
def _opened(stage: Stage) -> Iterator[tuple[Policy, Keys, Database]]:
    state = State(stage.state)
    database, keys = Storage(state, find_database(stage.policies, stage.env)).open()
    with closing(database):
        yield Workspace(stage.policies, state).load(with_pins=False).policy, keys, database


def issue(stage: Stage, count: int) -> list[str]:
    """Signed as `token issue` signs them, without starting a command for each."""
    holders = (tokens.Holder(None, f"caller-{n}", ["staff"]) for n in range(count))
    with _opened(stage) as (policy, keys, _):
        app, url = policy.apps["bench"], policy.public_url
        return [tokens.sign(keys, url, app, each.subject, each, (), 3600) for each in holders]


def in_turn(issued: Sequence[str]) -> Work:
    turns = itertools.cycle(issued)

    async def work(client: Client) -> None:
        client.token = next(turns)
        await client.echo()

    return work


def each_once(issued: Sequence[str]) -> Work:
    left = iter(issued)

    async def work(client: Client) -> None:
        for client.token in left:
            await client.echo()

    return work


def seconds_to_revoke(stage: Stage, target: Target) -> float:
    """From the time on the revocation's audit record to the first refusal."""
    token = stage.run("token", "issue", "bench", "--subject", "leaver")
    load.run(target, 1, 0, in_turn([token]))

    async def until_refused(client: Client) -> None:
        client.token = token
        try:
            while True:
                await client.request("tools/list")
                await asyncio.sleep(0.01)
        except WrongReply as error:
            expect("revoked" in str(error), str(error))

    stage.run("token", "revoke", "--subject", "leaver")
    load.run(target, 1, 0, until_refused)
    refused = time.time()
    record = json.loads(stage.run("audit", "export", "--kind", "token").splitlines()[-1])
    return refused - datetime.fromisoformat(record["time"]).timestamp()


def cost_of_known_tokens(stage: Stage, issued: Sequence[str]) -> tuple[float, int]:
    """CPU microseconds for each check, and the queries of all. Too small to see over HTTP."""
    headers = [f"Bearer {token}" for token in issued]
    queries: list[object] = []

    async def check_all(verifier: Verifier, app: App) -> float:
        start = time.process_time()
        for header in headers:
            # Cut anew, as for a request, so that hashing the token counts too.
            verified = await verifier.verify(header.partition(" ")[2], app)
            expect(app.admits(verified.caller), "a caller was not admitted.")
        return (time.process_time() - start) / len(headers) * 1e6

    def count(*arguments: object) -> None:
        queries.append(arguments)

    sql.event.listen(sql.Engine, "before_cursor_execute", count)
    with _opened(stage) as (policy, keys, database):
        verifier = Verifier(policy, AuthSecrets({}), keys, database, {})
        asyncio.run(check_all(verifier, policy.apps["bench"]))
        expect(queries, "the query for revocations was not counted.")
        queries.clear()
        micros = asyncio.run(check_all(verifier, policy.apps["bench"]))
    sql.event.remove(sql.Engine, "before_cursor_execute", count)
    return micros, len(queries)
