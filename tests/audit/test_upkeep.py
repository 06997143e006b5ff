"""The recorder's observers, and the checkpoints that a serving gateway writes by itself."""

import asyncio
from types import SimpleNamespace

import pytest

from gateway.audit import floods, upkeep
from gateway.audit.recorder import Recorder
from gateway.audit.records import Record
from gateway.cli.books import open_books
from tests.audit.chain import call, verdict

pytestmark = pytest.mark.anyio


@pytest.fixture
def books(world):
    with open_books(world.storage(), create=True) as books:
        yield books


async def test_observers_hear_of_all_that_is_durable_and_cannot_fail_a_commit(books):
    recorder, heard = Recorder(books.trail), []
    recorder.on_written += [lambda _: 1 / 0, heard.extend]

    def fail(ledger):
        ledger.records.append(call(4))
        raise KeyError

    recorder.note(call(1))
    await recorder.commit(call(2))
    await recorder.transact(lambda ledger: ledger.records.append(call(3)))
    with pytest.raises(KeyError):
        await recorder.transact(fail)
    await recorder.close()
    assert [record.id for record in heard[:-2]] == ["r1", "r2", "r3"]


async def test_news_is_signed_once(world, books, monkeypatch):
    monkeypatch.setattr(upkeep, "_CHECKPOINT_SECONDS", 0.01)
    recorder, heard = Recorder(books.trail), asyncio.Queue()
    recorder.on_written.append(lambda records: [heard.put_nowait(r.kind) for r in records])
    await recorder.commit(call(1))
    with upkeep.attending(recorder, books.database, SimpleNamespace(apps={}, audit_retention=None)):
        assert [await heard.get() for _ in "ab"] == ["call", "checkpoint"]
        await asyncio.sleep(0.05)
        assert heard.empty()
        await recorder.commit(Record(kind="list"))
        assert [await heard.get() for _ in "ab"] == ["list", "checkpoint"]
    await recorder.close()
    assert verdict(world, status=0)["records"] == 6


async def test_reloads_do_not_put_a_checkpoint_off(books, monkeypatch):
    monkeypatch.setattr(upkeep, "_CHECKPOINT_SECONDS", 0.3)
    recorder, heard = Recorder(books.trail), []
    await recorder.commit(call(1))
    recorder.on_written.append(heard.extend)
    policy = SimpleNamespace(apps={}, audit_retention=None)
    async with asyncio.timeout(15):
        while not heard:
            with upkeep.attending(recorder, books.database, policy):
                await asyncio.sleep(0.02)
    assert heard[0].kind == "checkpoint"
    await recorder.close()


async def test_a_flood_is_summarised_while_it_lasts(books, monkeypatch):
    monkeypatch.setattr(upkeep, "_SWEEP_SECONDS", 0.01)
    recorder, heard, now = Recorder(books.trail), asyncio.Queue(), 0
    recorder.floods = floods.Floods(heard.put_nowait, lambda: now)
    for _ in range(floods.IN_FULL + 3):
        recorder.floods.note(Record(kind="auth", detail={}))
    now = 60
    with upkeep.attending(recorder, books.database, SimpleNamespace(apps={}, audit_retention=None)):
        records = [await heard.get() for _ in range(floods.IN_FULL + 1)]
    await recorder.close()
    assert records[-1].detail["count"] == 3
