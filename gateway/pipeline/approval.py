"""Holds a write until its ticket is approved, and lets each approval run one call."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from gateway.approvals import deciding, standing
from gateway.approvals.standing import TimedGrant
from gateway.approvals.tickets import HEARTBEAT_SECONDS, Request, Status, Ticket, Tickets
from gateway.audit.records import Record
from gateway.audit.trail import Ledger
from gateway.exposure import store as exposure
from gateway.exposure.store import Entry
from gateway.pipeline import deciders, limits, notices, refusals, touches, wording
from gateway.pipeline.context import Call, Round, Services, StartOver
from gateway.policy.arguments import ArgumentSchema
from gateway.policy.own_tools import RUN_APPROVED, RUN_APPROVED_TOOL
from gateway.policy.verdicts import Effect
from gateway.protocol import extras, jsonrpc
from gateway.protocol.jsonrpc import RpcError
from gateway.protocol.jsontext import JSONObject
from gateway.reasons import Reason, Refusal
from gateway.store.database import StoreError

_RUN_APPROVED_SCHEMA = ArgumentSchema(RUN_APPROVED_TOOL["inputSchema"])
_OWNER = attrgetter("caller", "conversation", "app", "method")
_JUST_RAN_SECONDS = 3600
_POLL_SECONDS = 0.1


class _Held(NamedTuple):
    ticket: Ticket
    # The id of a ticket that has just run the same call.
    ran_before: str | None
    is_new: bool


_Found = _Held | TimedGrant


async def follow_run_approved(services: Services, call: Call) -> None:
    """Makes `run_approved` the call that its ticket is for, to be checked like any other."""
    host = call.host
    if call.name != RUN_APPROVED or call.method != "tools/call" or not host.app.can_ask:
        return
    if fault := _RUN_APPROVED_SCHEMA.fault(call.arguments):
        raise refusals.because(Reason.INVALID_ARGUMENTS, fault)
    id_ = call.params["arguments"]["id"]
    ticket = await services.with_tickets(lambda tickets: tickets.get(id_))
    # Another caller's ticket is answered like one that does not exist.
    mine = (host.caller.key, host.conversation, host.app.name, call.method)
    if not ticket or _OWNER(ticket.request) != mine:
        raise refusals.because(Reason.INVALID_ARGUMENTS, "there is no approval with this id")
    call.ticket, call.names_ticket = ticket, True
    call.name, call.arguments = ticket.request.served_name, ticket.request.arguments


async def require(services: Services, call: Call) -> JSONObject | None:
    """Leaves an approved ticket or a grant on the call. Else returns what to answer, or refuses."""
    request, ran_before = request_of(call), None
    if call.resumes is not None:
        await _require_for_round(services, call, call.resumes, request)
        return None
    if call.names_ticket:
        ticket = await _named_ticket(services, call, request)
        if ticket.status is Status.DONE:
            return await _repeat_outcome(services, call, ticket)
    else:
        found = await _ticket_or_grant(services, call, request)
        if isinstance(found, TimedGrant):
            call.grant = found
            return None
        ticket, ran_before, _ = found
        call.ticket = ticket
    if ticket.status is Status.APPROVED:
        # Someone else approved it while the caller's dialog was open.
        if call.callers_answer == (ticket.id, "decline"):
            message = "The user declined this call, so do not repeat it."
            raise Refusal(Reason.APPROVAL_DENIED, message, approval=ticket.id)
        return None
    refusal = notices.refusal(services, ticket, ran_before)
    if ticket.status is not Status.PENDING:
        raise refusal
    return await deciders.attend(services, call, ticket, refusal)


async def _ticket_or_grant(services: Services, call: Call, request: Request) -> _Found:
    """A ticket is opened even if its host leaves meanwhile, so it is announced and recorded too."""

    async def find() -> _Found:
        found = await services.recorder.transact(partial(_find_or_open, services, request))
        if isinstance(found, _Held) and found.is_new:
            services.notifier.announce(notices.announcement(services, found.ticket))
        return found

    try:
        return await asyncio.shield(find())
    except asyncio.CancelledError:
        services.recorder.note(refusals.record_of(call, Reason.APPROVAL_PENDING))
        raise


def keep_to_what_was_judged(call: Call) -> None:
    """Where an approver or a rule has judged the arguments, only those go out.

    A rule that did not hold has judged them too: what it looks for could stand beside them.
    """
    rules = call.host.app.rules.get(call.name, ()) if call.method == "tools/call" else ()
    if call.ticket is not None or any(rule.judges_arguments for rule in rules):
        call.params, call.extras = extras.removed(call.method, call.params), None
        if call.resumes is None:
            call.params.pop("inputResponses", None)


async def _require_for_round(
    services: Services, call: Call, round_: Round, request: Request
) -> None:
    if round_.ticket is None:
        call.grant = await services.recorder.transact(
            lambda led: standing.covering(led.connection, request)
        )
        if call.grant is None:
            message = "This call has come to need approval since it began. Make it afresh."
            raise Refusal(Reason.APPROVAL_DENIED, message)
        return
    # A host can answer before the replica that asked has stored that the call is paused.
    ticket = await _after_run(services, call, round_.ticket, round_.call)
    if not ticket or (ticket.status, ticket.run) != (Status.ASKING, round_.call):
        raise RpcError(jsonrpc.INVALID_PARAMS, "This round has been answered already.")
    call.ticket = ticket
    touches.refuse_if_asking(call)


async def is_waiting_to_run(services: Services, call: Call) -> bool:
    """Whether this very call has an approval that it has not spent."""
    fingerprint = request_of(call).fingerprint()
    ticket = await services.with_tickets(lambda tickets: tickets.latest(fingerprint))
    return ticket is not None and ticket.status is Status.APPROVED


def request_of(call: Call) -> Request:
    host, offer, decision = call.host, call.target, call.decision
    assert decision is not None
    return Request(
        caller=host.caller.key,
        subject=host.caller.subject,
        issuer=host.caller.issuer,
        aliases=host.caller.aliases,
        app=host.app.name,
        server=offer.server,
        tool=offer.name,
        served_name=call.name,
        pin=offer.pin,
        arguments=call.arguments or {},
        lifetime=host.app.approval.expires,
        method=call.method,
        causes=sorted(decision.causes),
        why=wording.why_held(decision),
        conversation=host.conversation,
        earlier=sorted({t.call for each in decision.having(Effect.ASK) for t in each.earlier}),
    )


def _find_or_open(services: Services, request: Request, ledger: Ledger) -> _Found:
    tickets = Tickets(ledger.connection, services.keys)
    ticket = tickets.latest(request.fingerprint())
    is_new = ticket is None or ticket.status in (Status.DONE, Status.EXPIRED)
    if ticket is not None and ticket.status is Status.PENDING:
        if not set(request.causes) <= set(ticket.request.causes):
            # Never reworded, or an approver with the page open would pass what they had not read.
            tickets.lapse(ticket)
            is_new = True
        elif grant := standing.covering(ledger.connection, ticket.request):
            # Left pending, the ticket could run the call a second time.
            deciding.decide(ledger, services.keys, ticket, Status.APPROVED, grant.approver)
            ticket = tickets.get(ticket.id)
    if is_new:
        if grant := standing.covering(ledger.connection, request):
            return grant
        if tickets.pending_of(request.caller) >= services.policy.limits.pending_approvals:
            raise limits.limited("Too many of your calls are waiting for approval", 60)
        ticket = tickets.get(tickets.open(request, after=ticket))
    assert ticket is not None
    last = tickets.before(ticket)
    if last and last.status is Status.DONE and time.time() - last.expires < _JUST_RAN_SECONDS:
        return _Held(ticket, last.id, is_new)
    return _Held(ticket, None, is_new)


async def _named_ticket(services: Services, call: Call, request: Request) -> Ticket:
    """The ticket that `run_approved` names, once it is no longer running."""
    assert call.ticket is not None
    if call.ticket.fingerprint != request.fingerprint():
        raise Refusal(
            Reason.DEFINITION_CHANGED,
            "The tool has changed since this approval was asked for. Call the tool itself again.",
        )
    # Read anew: after a lost race, the call holds the ticket as it was.
    call.ticket = await _after_run(services, call, call.ticket.id) or call.ticket
    return call.ticket


async def _after_run(
    services: Services, call: Call, id_: str, run: str | None = None
) -> Ticket | None:
    """Reads a ticket once this run of it, or else any, is over or has had its time."""
    patience = time.monotonic() + call.target.timeout + HEARTBEAT_SECONDS
    while True:
        ticket = await services.with_tickets(partial(Tickets.get, id_=id_))
        is_running = ticket and ticket.status is Status.RUNNING and run in (None, ticket.run)
        if not is_running or time.monotonic() >= patience:
            return ticket
        with services.limits.waiting(call.host.caller):
            await asyncio.sleep(_POLL_SECONDS)


async def _repeat_outcome(services: Services, call: Call, ticket: Ticket) -> JSONObject:
    outcome = await services.with_tickets(lambda tickets: tickets.outcome(ticket.id))
    if outcome is None:
        raise refusals.because(Reason.OUTCOME_UNKNOWN)
    if "refusal" in outcome:
        raise Refusal(Reason(outcome["refusal"][0]), outcome["refusal"][1])
    # Nothing goes to a server, so this is not a second `call` record for one approval.
    repeated = call.record("outcome", detail={"status": "repeated"}, call=ticket.run)
    await services.recorder.commit(repeated)
    call.is_recorded = True
    if "error" in outcome:
        raise RpcError(outcome["error"]["code"], outcome["error"]["message"], **outcome["error"])
    result: JSONObject = outcome["result"]
    return result


def spend(services: Services, call: Call, record: Record, entry: Entry) -> asyncio.Future[None]:
    """The commit of a call that has a ticket or a grant, which must still be good."""
    ticket, grant = call.ticket, call.grant

    def claim(ledger: Ledger) -> None:
        if ticket is not None:
            after_round = call.resumes.call if call.resumes else None
            is_good = Tickets(ledger.connection, services.keys).claim(ticket, call.id, after_round)
        else:
            is_good = grant is not None and standing.stands(ledger.connection, grant)
        if not is_good:
            raise StartOver
        if refusal := exposure.admit(ledger.connection, [entry])[0]:
            raise refusal
        ledger.records.append(record)

    if ticket is not None:
        # What the approver saw is what runs, down to the order of keys and spelling of numbers.
        call.arguments = record.arguments = ticket.request.arguments
    return services.recorder.transact(claim)


async def with_heartbeat(services: Services, call: Call, work: Awaitable[JSONObject]) -> JSONObject:
    """Shows other requests that the ticket's call is still running, and not lost in a crash."""

    async def beat(ticket: Ticket) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS / 3)
            # One at a time, or beats would pile up behind a locked database and keep calls waiting.
            with suppress(StoreError):
                await services.with_tickets(lambda tickets: tickets.renew(ticket, call.id))

    assert call.ticket is not None
    beating = asyncio.create_task(beat(call.ticket))
    try:
        return await work
    finally:
        beating.cancel()
