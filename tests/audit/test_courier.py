"""Delivery under each fault of a receiver, with the pauses cut short."""

import asyncio
import json
import os
import sys
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest

from gateway import webhooks
from gateway.audit import courier, streaming, upkeep
from gateway.audit.recorder import Recorder
from gateway.cli.books import open_books
from gateway.policy.resolved import Stream
from tests.audit import chain
from tests.audit.chain import call
from tests.audit.siem import receiving

pytestmark = pytest.mark.anyio
POLICY = SimpleNamespace(apps={}, audit_retention=None)


@pytest.fixture
def siem(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with receiving() as siem:
        siem.stream = Stream("siem", siem.url)
        yield siem


@pytest.fixture
async def attend(world, monkeypatch):
    """Each use stands for a process."""
    for name in ("_POLL_SECONDS", "_BREATH_SECONDS", "_RENEW_SECONDS", "_LONGEST_PAUSE"):
        monkeypatch.setattr(courier, name, 0.01)
    recorders = []

    def attend(*streams, policy=POLICY):
        books = stack.enter_context(open_books(world.storage(), create=True))
        recorders.append(Recorder(books.trail))
        return upkeep.attending(recorders[-1], books.database, policy, streams)

    with ExitStack() as stack:
        yield attend
        for recorder in recorders:
            await recorder.close()


async def until(condition):
    async with asyncio.timeout(15):
        while not condition():
            await asyncio.sleep(0.005)


def lags(world):
    with open_books(world.storage()) as books, books.database.snapshot() as connection:
        return {lag.stream: lag for lag in streaming.lags(connection)}


async def caught_up(world, name="siem"):
    await until(lambda: name in (found := lags(world)) and not found[name].waiting)


@pytest.mark.parametrize("status", [503, 429, 401, 307, None])
async def test_only_a_confirmation_moves_the_stream_on(world, siem, attend, status):
    chain.write(world, call(1), call(2))
    siem.answer = lambda body: status
    with attend(siem.stream):
        await until(lambda: len(siem.posts) >= 3)
        lag = lags(world)["siem"]
        assert (lag.waiting, lag.waiting_since) == (2, call(1).time)
        assert str(status or "no answer") in lag.failure
        chain.write(world, call(3))
        siem.answer = lambda body: 200
        await caught_up(world)
    assert (siem.lines, lags(world)["siem"].failure) == (chain.exported(world), None)


async def test_an_id_is_never_used_for_other_records(world, siem, attend):
    chain.write(world, call(1))
    siem.answer = lambda body: 200 if b'"r2"' in body else 429
    with attend(Stream("siem", siem.url, key=b"key")):
        await until(lambda: len(siem.posts) >= 2)
        chain.write(world, call(2))
        await caught_up(world)
    ids, bodies = zip(*((headers["webhook-id"], body) for headers, body in siem.posts), strict=True)
    assert len(set(ids)) == len(set(bodies)) == 2 < len(siem.posts)


async def test_no_record_is_too_large_for_the_stream_to_go_on(world, siem, attend):
    large = call(2, arguments={"text": "x " * 5000})
    chain.write(world, *(call(1) for _ in range(30)), large, call(3))
    siem.answer = lambda body: 413 if len(body) > 4000 else 200
    with attend(siem.stream):
        await caught_up(world)
    stored = chain.exported(world)
    cut = json.loads(stored.pop(30)) | {"arguments": None, "cut": ["arguments"]}
    assert (json.loads(siem.lines.pop(30)), siem.lines) == (cut, stored)


@pytest.mark.parametrize("status", [400, 403])
async def test_no_caller_can_stop_the_stream_at_a_content_filter(
    world, siem, attend, status, caplog
):
    refused = call(2, arguments={"q": "<script>"}), call(4, tool="<script>")
    chain.write(world, call(1), refused[0], call(3), refused[1], call(5))
    siem.answer = lambda body: status if b"<script>" in body else 200
    with attend(siem.stream):
        await caught_up(world)
    expected = [json.loads(line) for line in chain.exported(world)]
    expected[1] |= {"arguments": None, "cut": ["arguments"]}
    expected[3] |= {"arguments": None, "tool": None, "cut": ["arguments", "tool"]}
    assert [json.loads(line) for line in siem.lines] == expected
    assert caplog.messages == ["audit_stream_cut"] * 2


async def test_a_receiver_that_refuses_all_has_nothing_skipped(world, siem, attend):
    chain.write(world, call(1), call(2))
    siem.answer = lambda body: 403
    with attend(siem.stream):
        await until(lambda: len(siem.posts) >= 6)
        assert lags(world)["siem"].waiting == 2
    siem.answer = lambda body: 200
    with attend(siem.stream):
        await caught_up(world)
    assert siem.lines[-2:] == chain.exported(world)


async def test_a_receiver_too_slow_for_a_whole_batch_gets_smaller_ones(world, siem, attend):
    chain.write(world, *(call(1) for _ in range(40)))
    siem.answer = lambda body: None if len(body) > 5000 else 200
    with attend(siem.stream):
        await caught_up(world)
    assert siem.lines == chain.exported(world)


async def test_a_damaged_record_does_not_stop_the_stream(world, siem, attend, caplog):
    chain.write(world, call(1), call(2), call(3))
    world.sql("UPDATE audit_records SET body = '7' WHERE position = 2")
    with attend(siem.stream):
        await caught_up(world)
    assert (siem.numbers(), caplog.messages) == ([1, 3], ["audit_stream_damaged"])


async def test_a_failing_stream_holds_back_retention_but_no_other_stream(world, siem, attend):
    chain.write(world, call(1), call(2))
    keeping = SimpleNamespace(apps={}, audit_retention=60)
    with receiving() as down:
        down.answer = lambda body: 503
        with attend(siem.stream, Stream("down", down.url), policy=keeping):
            await caught_up(world)
            await until(lambda: len(down.posts) >= 3)
    assert siem.lines == chain.exported(world)
    await until(lambda: not lags(world)["down"].is_running)
    with attend(siem.stream, policy=keeping):
        await until(lambda: 3 in siem.numbers())
    assert (list(lags(world)), chain.exported(world)) == (["siem"], siem.lines[2:])


async def test_of_two_processes_one_delivers_and_the_other_takes_over(world, siem, attend):
    chain.write(world, call(1))
    with ExitStack() as first:
        first.enter_context(attend(siem.stream))
        await caught_up(world)
        with attend(siem.stream):
            for day in range(2, 8):
                chain.write(world, call(day))
                await caught_up(world)
                if day == 4:
                    first.close()
    assert siem.lines == chain.exported(world)


def test_a_process_that_lost_its_lease_cannot_move_the_cursor(world):
    old, new = streaming.Lease("siem", "old"), streaming.Lease("siem", "new")
    with (
        open_books(world.storage(), create=True) as books,
        books.database.transaction() as db,
    ):
        assert (old.claim(db), old.advance(db, 5), new.claim(db)) == (0, True, None)
        db.execute(streaming.streams.update().values(held_until=1))
        assert (new.claim(db), old.advance(db, 9), old.release(db)) == (5, False, False)
        assert (old.claim(db), new.claim(db)) == (None, 5)


def test_a_holder_that_has_not_heard_of_a_skip_does_not_undo_it(world):
    chain.write(world, call(1), call(2), call(3))
    lease = streaming.Lease("siem", "holder")
    with open_books(world.storage()) as books, books.database.transaction() as db:
        assert lease.complain(db, lease.claim(db), "HTTP 500" + streaming.stuck_at("r2"))
        assert streaming.skip(db, "siem", "r2")
        # The record before it was damaged, and a smaller batch has held nothing else.
        assert (lease.advance(db, 1), lease.claim(db)) == (False, 2)


async def test_a_stdout_that_stalls_within_a_line_loses_none(world, attend, monkeypatch):
    chain.write(world, call(1), call(2, arguments={"text": "x " * 50_000}), call(3))
    monkeypatch.setattr(webhooks, "ATTEMPT_SECONDS", 0.1)
    ours, theirs = os.pipe()
    os.set_blocking(ours, False)
    printed = bytearray()

    def drained():
        with suppress(BlockingIOError):
            printed.extend(os.read(ours, 2**20))
        return b'"r3"' in printed

    with os.fdopen(theirs, "w") as stdout, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        with attend(Stream("out")):
            await until(lambda: any(lag.failure for lag in lags(world).values()))
            await until(drained)
            os.close(ours)
            chain.write(world, call(4))
            await until(lambda: "stdout: Broken pipe" in str(lags(world)["out"].failure))
    assert {*chain.exported(world)[:3]} <= {*printed.decode().split("\n")}
