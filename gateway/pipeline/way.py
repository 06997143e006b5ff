"""A call's way, from the allowlist to the reply. The order of the checks stands here alone."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial

from gateway.exposure.store import Exposed
from gateway.pipeline import (
    approval,
    charging,
    deciders,
    forwarding,
    guarding,
    outcomes,
    refusals,
    rounds,
    searching,
    signin,
    spans,
    tasks,
    touches,
)
from gateway.pipeline.context import Call, Holder, Services, StartOver
from gateway.policy.decision import decide
from gateway.policy.verdicts import Verdict
from gateway.protocol import extras, mirrors
from gateway.protocol.catalog import Kind
from gateway.protocol.jsonrpc import RpcError
from gateway.protocol.jsontext import JSONObject
from gateway.rates.windows import Full
from gateway.reasons import Reason, Refusal
from gateway.store.database import StoreError
from gateway.upstream.failures import NoAnswer, NotSent, SignInRequired, Stale
from gateway.upstream.instance import Instance

# After a server's restart, the caller's session and the spare are both stale. An approval that
# is waited for, and exposure that the commit finds, take one more pass each.
_MOST_PASSES = 5
_NAMED = (Kind.TOOL, Kind.PROMPT)


def run(services: Services, call: Call) -> Awaitable[JSONObject]:
    """Returns a result or raises RpcError. Any other failure, whatever it is, is a refusal."""
    return spans.traced(services, call, _run(services, call))


async def _run(services: Services, call: Call) -> JSONObject:
    try:
        call.extras = extras.of(call.method, call.params)
        searching.follow_call_tool(call)
        signin.resume(call)
        deciders.resume(services, call)
        for _ in range(_MOST_PASSES - 1):
            try:
                return await _attempt(services, call)
            except (Stale, StartOver):
                # Nothing ran, so the whole way can be gone once more.
                call = call.again()
        return await _attempt(services, call)
    except SignInRequired as demand:
        after = await signin.attend(services, call, demand)
        return await _run(services, after) if isinstance(after, Call) else after
    except Exception as error:
        return await refusals.answer(services, call, error)


async def admit(services: Services, call: Call) -> None:
    """Decides and records a subscription, which has no single answer to wait for."""
    try:
        with suppress(StartOver):
            return await _admit(services, call)
        call = call.again()
        await _admit(services, call)
    except Exception as error:
        await refusals.answer(services, call, error)


async def _admit(services: Services, call: Call) -> None:
    _decide(services, call)
    call.bill = charging.bill_of(services, call)
    await _commit(services, call)


async def _attempt(services: Services, call: Call) -> JSONObject:
    await approval.follow_run_approved(services, call)
    must_ask = _decide(services, call)
    if must_ask and call.exposure is None:
        # Nobody is asked to approve a call that a set denies, or without being told of one.
        await touches.recall(services, call)
        must_ask = _decide(services, call)
    rounds.resume(services, call)
    has_ticket = call.names_ticket or (call.resumes is not None and call.resumes.ticket)
    if (must_ask or has_ticket) and (reply := await _approve(services, call)) is not None:
        return reply
    if call.ticket is not None or call.name in call.host.app.rules:
        approval.keep_to_what_was_judged(call)
    call.bill = charging.bill_of(services, call)
    started = time.monotonic()
    host, server = call.host, services.policy.servers[call.target.server]
    try:
        with services.limits.slot(server, host.caller, host.request_bytes):
            result = await _send(services, call)
    except BaseException as error:
        outcomes.settle(services, call, error, started)
        raise
    outcomes.settle(services, call, result, started)
    return result


async def _approve(services: Services, call: Call) -> JSONObject | None:
    await _charge_before_approval(services, call)
    try:
        return await approval.require(services, call)
    finally:
        # A stored outcome is being repeated, and the model reads it as it did the first time.
        if call.is_recorded:
            await touches.renew(services, call)


def _decide(services: Services, call: Call) -> bool:
    """Allowlist, pin, arguments, rules and combinations. Returns whether it needs approval."""
    host, known = call.host, call.exposure or {}
    call.decision = decision = decide(
        host.app,
        host.caller,
        services.holds.covers,
        call.kind,
        call.name,
        call.arguments,
        known,
        time.time(),
    )
    call.offer = offer = decision.offer
    mirrored = offer.schema.mirrors if offer and offer.schema else ()
    is_as_sent = call.arguments is not None and not (call.names_ticket or call.is_wrapped)
    if mirrored and host.headers and is_as_sent:
        mirrors.check_arguments(host.headers, call.params, mirrored)
    if decision.verdict is Verdict.DENY:
        raise refusals.of_decision(decision)
    guarding.check_beside_arguments(call)
    if call.arguments is not None:
        return decision.verdict is Verdict.ASK
    touches.refuse_if_asking(call)
    return False


async def _charge_before_approval(services: Services, call: Call) -> None:
    try:
        await charging.charge(services, call)
    except Refusal:
        # It counted when it was held, and its approval could expire before there is room again.
        must_ask = call.decision is not None and call.decision.verdict is Verdict.ASK
        if not (must_ask and await approval.is_waiting_to_run(services, call)):
            raise
    call.is_charged = True


async def _send(services: Services, call: Call) -> JSONObject:
    offer = call.target
    if offer.kind is Kind.DOCUMENT:
        await _commit(services, call)
        return {"contents": offer.definition["contents"]}
    pool = services.pool_of(call)
    try:
        deadline = asyncio.timeout(offer.timeout)
        services.deadlines.add(deadline)
        async with deadline, call.host.lease(pool) as instance:
            tasks.check_holder(call, pool, instance)
            if not instance.connection.is_stateless:
                call.holder = Holder(pool.id, instance.id)
            await _check_pin(call, instance)
            check_round = partial(_check_round, services, call, instance)
            call.tokens = instance.tokens
            await _commit(services, call)
            work = forwarding.forward(services, call, instance.connection, deadline, check_round)
            return await (approval.with_heartbeat(services, call, work) if call.ticket else work)
    except TimeoutError:
        if call.is_recorded and not call.is_sent:
            raise StoreError("The audit record was not committed in time.") from None
        pool.suspect(call.host.caller)
        failure = NoAnswer if call.is_sent else NotSent
        raise failure(f"It gave no answer within {offer.timeout:g}s.") from None


async def _check_round(
    services: Services, call: Call, instance: Instance, answers: JSONObject
) -> None:
    """For a host that is asked within its call: the checks that a modern host's retry meets."""
    rounds.follow_reload(services, call)
    sent = [each.body if isinstance(each, RpcError) else each for each in answers.values()]
    guarding.check_outgoing(call, sent)
    await _check_pin(call, instance)
    await touches.renew(services, call)


async def _check_pin(call: Call, instance: Instance) -> None:
    """Before a write, and before each of its rounds, the server is asked what the tool is now."""
    offer = call.target
    # A server that is blocked in a parked call may be unable to list.
    is_parked = instance.connection.parks_calls and (call.is_sent or call.resumes is not None)
    is_named = offer.kind in _NAMED
    if is_named and not is_parked:
        await instance.verify(offer.kind, afresh=not offer.read_only and call.arguments is not None)
    if instance.holds.covers(offer):
        raise refusals.because(Reason.DEFINITION_CHANGED)
    if is_named and offer.name in instance.lacks.get(offer.kind, ()):
        words = "The server does not offer this to the user's account or host, so nothing ran."
        raise Refusal(Reason.UPSTREAM_UNAVAILABLE, words)


def _refuse_if_outwaited(services: Services, call: Call) -> None:
    """A wait for a person takes minutes, in which the host can leave or a right be taken away."""
    if call.has_waited and call.host.is_gone():
        raise Refusal(
            Reason.APPROVAL_PENDING, "The host left while this waited, so it did not run."
        )
    if (call.has_waited or call.sign_in_answer) and services.is_superseded:
        raise Refusal(
            Reason.APPROVAL_PENDING if call.has_waited else Reason.SIGN_IN_REQUIRED,
            "The policy changed while this waited, so it did not run. Call it again.",
            approval=call.ticket.id if call.ticket else None,
        )


async def _commit(services: Services, call: Call) -> None:
    """No audit record, no call. Its commit also spends the approval and remembers the touch."""
    _refuse_if_outwaited(services, call)
    record = call.record("call", decision=Verdict.ALLOW)
    call.entry = entry = touches.entry_of(call)
    call.is_recorded = True
    if call.ticket is None and call.grant is None:
        commit = services.recorder.commit(record, (call.bill, entry))
    else:
        commit = approval.spend(services, call, record, entry)
    try:
        await asyncio.shield(commit)
    except asyncio.CancelledError:
        commit.add_done_callback(partial(_record_if_refused, services, call))
        raise
    except Exception as error:
        call.is_recorded, call.entry = False, None
        if isinstance(error, Exposed):
            call.exposure, call.is_charged = error.exposure, True
            raise StartOver from None
        if isinstance(error, Full) and call.bill:
            raise charging.refusal(services, call.bill, error) from None
        raise
    call.is_sent = call.is_charged = True


def _record_if_refused(services: Services, call: Call, commit: asyncio.Future[None]) -> None:
    """Nobody waits for this commit any more, but the call's outcome refers to its record."""
    if (error := commit.exception()) is None:
        return
    if isinstance(error, Exposed):
        call.exposure = error.exposure
        try:
            _decide(services, call)
        except Refusal as refusal:
            error = refusal
    if isinstance(error, Exposed | StartOver):
        reason = Reason.APPROVAL_PENDING
    elif isinstance(error, Full):
        reason = Reason.RATE_LIMITED
    else:
        reason = refusals.refusal_for(error, call).reason
    services.recorder.note(refusals.record_of(call, reason))
