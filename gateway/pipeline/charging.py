"""A call's part in rate limits. Most calls are counted in the commit of their audit record."""

import time
from collections.abc import Sequence

import sqlalchemy as sql

from gateway import canonical
from gateway.exposure import store as exposure
from gateway.exposure.store import Entry
from gateway.pipeline.context import Call, Services
from gateway.pipeline.limits import limited
from gateway.rates import store as rates
from gateway.rates import windows
from gateway.rates.windows import Bill, Full
from gateway.reasons import Refusal

_TOO_MANY = "Too many calls have been made"
_MOST_REMEMBERED = 100_000


def bill_of(services: Services, call: Call) -> Bill | None:
    """A call counts once, however many passes, rounds and polls it takes.

    Raises Refusal if it is known to be past a limit, so that no server is started for it.
    """
    host, policy = call.host, services.policy
    if call.is_charged or call.task_handle:
        return None
    if not (limits := windows.rates_of(policy, host.app, host.caller, call.offer)):
        return None
    if call.answered_state is not None:
        return Bill(limits, f"retry {canonical.digest(call.answered_state)}")
    if full := services.limits.full_until:
        seconds = max(full.get(each, 0) for each in limits.items()) - time.time()
        if seconds > 0:
            raise limited(_TOO_MANY, seconds)
    return Bill(limits)


async def charge(services: Services, call: Call) -> None:
    """For a request that has effects before its commit, such as a ticket, or has no commit."""
    if bill := bill_of(services, call):
        (full,) = await services.recorder.transact(lambda led: rates.charge(led.connection, [bill]))
        if full is not None:
            raise refusal(services, bill, full)
    call.is_charged = True


def refusal(services: Services, bill: Bill, full: Full) -> Refusal:
    known = services.limits.full_until
    if len(known) >= _MOST_REMEMBERED:
        known.clear()
    known |= {(key, bill.rates[key]): until for key, until in full.until.items()}
    return limited(_TOO_MANY, max(full.until.values()) - time.time())


def gate(
    connection: sql.Connection, calls: Sequence[tuple[Bill | None, Entry]]
) -> list[Exception | None]:
    """What a group's commit checks: rates, and then forbidden sets for the calls that have room."""
    fulls = rates.charge(connection, [bill for bill, _ in calls])
    entries = [entry for (_, entry), full in zip(calls, fulls, strict=True) if full is None]
    exposed = iter(exposure.admit(connection, entries))
    return [full or next(exposed) for full in fulls]
