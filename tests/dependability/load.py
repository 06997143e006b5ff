"""Many callers at once. Each does one errand after another, and says how it ended."""

import asyncio
import itertools
import random
from collections import Counter, deque
from contextlib import asynccontextmanager
from typing import NamedTuple

import aiohttp

from gateway.approvals.tickets import Status
from gateway.reasons import Reason
from gateway.store.database import StoreError
from tests.dependability.deployment import ASKING, FORBIDDEN
from tests.dependability.hosts import NO_REPLY, OK, Call, Host
from tests.support.hosts import LEGACY, MODERN

# Each of these callers has a process of the legacy stdio server, on each replica.
_WITH_PROCESSES = 4
_SLOW_SECONDS = 3
_PAUSE_AFTER_FAILURE = 0.2
_RACES = 4
_HUNG_SECONDS = 45


class Crowd(NamedTuple):
    callers: int
    # Further callers, who only read from the cheapest server.
    readers: int
    # The mean rest between two errands, in seconds.
    pause: float


class Load:
    """`calls` is the hosts' log. `errands` counts (kind, outcome), and `served` the OK calls."""

    def __init__(self, deployment, seed, http):
        self.deployment, self._seed, self._http = deployment, seed, http
        self.calls, self.errands, self.served = [], Counter(), 0
        self.approved = set()
        self._strangers, self._numbers = deque(maxlen=200), itertools.count(1)
        self._is_over = False

    @property
    def failures(self):
        return Counter({errand: n for errand, n in self.errands.items() if errand[1] != OK})

    async def host(self, app, subject, revision, replicas=()):
        """It goes through nginx, unless it is given replicas."""
        token = await self.deployment.operator.token(app, subject)
        urls = [f"{each.url}/mcp/{app}" for each in replicas or [self.deployment.world]]
        return Host(self._http, urls, subject, token, revision, self.calls)

    @asynccontextmanager
    async def running(self, crowd):
        """The errands that are under way at the end are finished."""
        made = [
            await self._caller(number, crowd) for number in range(crowd.callers + crowd.readers)
        ]
        async with asyncio.TaskGroup() as group:
            for caller in made:
                group.create_task(self._keep_busy(caller, crowd.pause))
            yield
            self._is_over = True

    async def _caller(self, number, crowd):
        is_reader = number >= crowd.callers
        apps = [app for app in ASKING if app != "legacy-stdio" or number < _WITH_PROCESSES]
        subject, revision = f"caller-{number}", (MODERN, LEGACY)[number % 2]
        bulk, *asking = [
            await self.host(app, subject, revision)
            for app in ("bulk", *([] if is_reader else apps))
        ]
        return Caller(self, random.Random(f"{self._seed} {number}"), bulk, asking)

    async def _keep_busy(self, caller, pause):
        while not self._is_over:
            errand = caller.next_errand()
            try:
                outcome = await errand(caller)
            except StoreError:
                outcome = "the operator had no database"
            self.errands[errand.__name__.replace("_", " "), outcome] += 1
            rest = pause if outcome == OK else max(pause, _PAUSE_AFTER_FAILURE)
            await asyncio.sleep(caller.dice.uniform(0, 2 * rest))

    async def stranger(self, dice):
        """A host for each forbidden app, of a new caller or of one that has used an app before."""
        if not self._strangers or dice.random() < 0.4:
            subject, revision = f"stranger-{next(self._numbers)}", dice.choice((MODERN, LEGACY))
            self._strangers.append([await self.host(app, subject, revision) for app in FORBIDDEN])
            return self._strangers[-1]
        return dice.choice(self._strangers)


class Caller:
    """Each errand returns OK if all went as it would on a gateway without faults."""

    def __init__(self, load, dice, bulk, asking):
        """Without hosts for the servers that ask, it only reads."""
        self._load, self.dice, self._bulk, self._asking = load, dice, bulk, asking

    def next_errand(self):
        return (
            self.dice.choices(list(ERRANDS), ERRANDS.values())[0] if self._asking else Caller.read
        )

    async def _call(self, host, name, arguments, call=None):
        call = await host.call(name, arguments, call)
        self._load.served += call.outcome == OK
        return call

    def _any_host(self):
        is_other = self._asking and self.dice.random() < 0.3
        return self.dice.choice(self._asking) if is_other else self._bulk

    async def read(self):
        host = self._any_host()
        return (await self._call(host, "read", {"tag": host.new_tag()})).outcome

    async def question(self):
        host = self.dice.choice(self._asking)
        arguments = asking(host.new_tag(), self.dice.randint(1, 2))
        return (await self._call(host, "read", arguments)).outcome

    async def approved_write(self):
        """Three requests race for one approval, and again while none is known to have won."""
        host = self.dice.choice([self._bulk, *self._asking])
        tag = host.new_tag()
        asks = host in self._asking and self.dice.random() < 0.3
        arguments = asking(tag, 1) if asks else {"tag": tag}
        held = await self._call(host, "write", arguments)
        if held.outcome != Reason.APPROVAL_PENDING:
            return f"not held: {held.outcome}"
        self._load.approved.add(tag)
        await self._load.deployment.operator.decide(held.ticket, Status.APPROVED)
        failures = []
        for _ in range(_RACES):
            ways = [("write", arguments), ("run_approved", {"id": held.ticket})]
            race = await asyncio.gather(
                *(self._call(host, *self.dice.choice(ways), Call(tag)) for _ in range(3))
            )
            # A repeat that comes after the run opens a ticket, which would count towards the limit.
            for ticket in {each.ticket for each in race} - {None, held.ticket}:
                await self._load.deployment.operator.decide(ticket, Status.DENIED)
            outcomes = [each.outcome for each in race]
            failures += [each for each in outcomes if each not in (OK, Reason.APPROVAL_PENDING)]
            if OK in outcomes:
                return failures[0] if failures else OK
            await asyncio.sleep(1)
        return failures[0] if failures else "never ran"

    async def denied_write(self):
        host = self._any_host()
        arguments = {"tag": host.new_tag()}
        held = await self._call(host, "write", arguments)
        if held.outcome != Reason.APPROVAL_PENDING:
            return f"not held: {held.outcome}"
        await self._load.deployment.operator.decide(held.ticket, Status.DENIED)
        outcome = (await self._call(host, "write", arguments)).outcome
        return OK if outcome == Reason.APPROVAL_DENIED else f"not denied: {outcome}"

    async def forbidden_set(self):
        """Both halves at once, which round-robin gives to different replicas."""
        hosts = self.dice.sample(await self._load.stranger(self.dice), 2)
        race = await asyncio.gather(*(self._call(h, "read", {"tag": h.new_tag()}) for h in hosts))
        outcomes = sorted(each.outcome for each in race)
        return OK if outcomes == [Reason.FORBIDDEN_COMBINATION, OK] else " and ".join(outcomes)

    async def cancellation(self):
        """A modern host hangs up, and a legacy one says so in another request."""
        host = self.dice.choice(self._asking)
        # Only within a session can a call be named.
        if (opening := await self._call(host, "read", {"tag": host.new_tag()})).outcome != OK:
            return opening.outcome
        call = Call(host.new_tag())
        arguments = {"tag": call.tag, "seconds": _SLOW_SECONDS}
        calling = asyncio.create_task(self._call(host, "read", arguments, call))
        await asyncio.wait([calling], timeout=self.dice.uniform(0.1, 0.4))
        if host.revision == MODERN:
            calling.cancel()
        elif (told := await host.cancel(call)) != OK:
            await calling
            return told
        await asyncio.wait([calling])
        # A cancellation may overtake its call, which then runs to its end.
        return OK if call.outcome in (NO_REPLY, OK) else call.outcome

    async def stream(self):
        outcome = (await self._bulk.listen(self.dice.uniform(0.1, 1))).outcome
        return OK if outcome == "streamed" else outcome

    async def new_session(self):
        host = self._any_host()
        await host.leave(politely=self.dice.random() < 0.5)
        return (await self._call(host, "read", {"tag": host.new_tag()})).outcome


ERRANDS = {
    Caller.read: 100,
    Caller.question: 10,
    Caller.approved_write: 6,
    Caller.denied_write: 1,
    Caller.forbidden_set: 8,
    Caller.cancellation: 2,
    Caller.stream: 1,
    Caller.new_session: 2,
}


def asking(tag, rounds):
    schema = {"type": "object", "properties": {"tag": {"type": "string"}}}
    params = {"message": f"Sure of {tag}?", "requestedSchema": schema}
    question = {"method": "elicitation/create", "params": params}
    return {"tag": tag, "do": "ask", "question": question, "rounds": rounds}


@asynccontextmanager
async def load_on(deployment, seed):
    # A replica that is asked directly must be given the public name too.
    headers = {"host": deployment.world.url.removeprefix("http://")}
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=_HUNG_SECONDS),
        headers=headers,
    ) as http:
        yield Load(deployment, seed, http)
