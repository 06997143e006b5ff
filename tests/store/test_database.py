"""What both databases promise."""

import itertools
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sql
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import HealthCheck, example, given, settings, strategies

import gateway.app.server  # noqa: F401  It imports every package that declares a table.
from gateway.identity.tokens import tokens
from gateway.state import State
from gateway.storage import Storage
from gateway.store.database import Database, StoreError, Unstorable, metadata
from gateway.store.turns import Turns
from tests.store.later import add_migration

T = sql.table(
    "t", sql.column("n", sql.BigInteger), sql.column("x", sql.Double), sql.column("s", sql.Text)
)
COUNT = sql.select(sql.func.count()).select_from(T)
TOKEN = {"subject": "", "app": "", "issued": 0, "expires": 0, "revoked": False}
FORKING = multiprocessing.get_context("fork")


def count(database):
    with database.snapshot() as connection:
        return connection.scalar(COUNT)


def race(work, racers):
    processes = [FORKING.Process(target=work) for _ in range(racers)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * racers


def test_migrations_produce_exactly_the_declared_tables(either):
    with closing(either.storage().open()[0]) as database, database.snapshot() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_later_version_migrates_whole_or_not_at_all_and_this_one_then_refuses(
    either, database, monkeypatch
):
    with database.transaction() as connection:
        connection.execute(tokens.insert().values(id="kept", **TOKEN))
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        add_migration(patch, either.folder / "broken", then="DELETE FROM nowhere")
        Database(either.place)
    Database(either.place).close()
    with monkeypatch.context() as patch:
        add_migration(patch, either.folder / "later")
        Database(either.place).close()
        assert either.sql("SELECT id, later FROM tokens") == [("kept", None)]
    with pytest.raises(StoreError, match="Upgrade the gateway"):
        Database(either.place)


def test_a_commit_is_synced_to_disk(either):
    question, answer = "PRAGMA synchronous", 2
    if either.cluster:
        either.sql(f"ALTER DATABASE {either.place.rpartition('/')[2]} SET synchronous_commit = off")
        question, answer = "SHOW synchronous_commit", "on"
    with closing(either.storage().open()[0]) as database, database.transaction() as connection:
        assert connection.exec_driver_sql(question).scalar() == answer


@pytest.mark.parametrize("kind", ["transaction", "side_transaction"])
def test_a_transaction_commits_whole_or_not_at_all(database, kind):
    with pytest.raises(StoreError), getattr(database, kind)() as connection:
        connection.execute(T.insert(), {"n": 1})
        connection.exec_driver_sql("DELETE FROM nowhere")
    assert count(database) == 0
    with getattr(database, kind)() as connection:
        connection.execute(T.insert(), {"n": 1})
    assert count(database) == 1


def test_what_a_transaction_reads_cannot_change_before_it_writes(database, other):
    def append(each):
        for _ in range(25):
            with each.transaction() as connection:
                connection.execute(T.insert(), {"n": connection.scalar(COUNT)})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, [database, other] * 2))
    with database.snapshot() as connection:
        assert sorted(connection.scalars(sql.select(T.c.n))) == list(range(100))


def test_a_snapshot_sees_one_moment_and_holds_no_writer_up(database, other):
    with database.snapshot() as reading:
        assert reading.scalar(COUNT) == 0
        with other.transaction() as writing:
            writing.execute(T.insert(), {"n": 1})
        assert reading.scalar(COUNT) == 0
    assert count(database) == 1


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(
    strategies.integers(-(2**63), 2**63 - 1),
    strategies.floats(allow_nan=False),
    strategies.text("\0\uffff01\\%'$?é\U0001f600"),
)
@example(2**63 - 1, 1798868543.1234567, "\uffff0\0")
def test_every_value_comes_back_as_it_was_and_finds_itself(database, n, x, s):
    with database.transaction() as connection:
        connection.execute(T.delete())
        near = {s + "\0", s.replace("\0", ""), s.replace("\0", "\uffff0"), s.upper()} - {s}
        connection.execute(T.insert(), [{"n": n, "x": x, "s": each} for each in (s, *near)])
        same = sql.select(T).where(T.c.n == n, T.c.x == x, T.c.s == s)
        for options in ({}, {"yield_per": 1}):
            assert connection.execute(same.execution_options(**options)).all() == [(n, x, s)]


def test_half_of_a_surrogate_pair_is_refused_as_such(database):
    with pytest.raises(Unstorable), database.transaction() as connection:
        connection.execute(T.insert(), {"s": "\ud800"})
    assert count(database) == 0


def test_text_sorts_by_its_bytes_and_like_minds_case(database):
    names = ["a", "B", "_c", "a-b", "a.a", "ab", "é", "z"]
    with database.transaction() as connection:
        connection.execute(tokens.insert(), [TOKEN | {"id": n, "subject": n} for n in names])
        ids = sql.select(tokens.c.id)
        assert list(connection.scalars(ids.order_by(tokens.c.subject))) == sorted(names)
        assert list(connection.scalars(ids.where(tokens.c.id.contains("B")))) == ["B"]


def test_racing_first_starts_all_succeed_with_one_key(either):
    together, found = FORKING.Barrier(4, timeout=60), FORKING.SimpleQueue()
    storages = [Storage(State(either.folder / str(n))) for n in range(10)]
    storages = [either.storage()] if either.cluster else storages

    def start():
        for storage in storages:
            together.wait()
            database, keys = storage.open()
            database.close()
            found.put(keys.audit_head)

    race(start, 4)
    assert len({found.get() for _ in storages * 4}) == len(storages)


def test_processes_that_never_pause_take_turns(either, database):
    database.close()
    together = FORKING.Barrier(3, timeout=60)

    def write():
        own, name = Database(either.place), multiprocessing.current_process().name
        together.wait()
        for _ in range(30):
            with own.transaction() as connection:
                connection.execute(T.insert(), {"n": connection.scalar(COUNT), "s": name})
                time.sleep(0.002)

    race(write, 3)
    with database.snapshot() as connection:
        order = list(connection.scalars(sql.select(T.c.s).order_by(T.c.n)))
    # With SQLite's own waiting, each does nearly all of its work in one run.
    assert sum(one != next_one for one, next_one in itertools.pairwise(order)) > 45


def test_a_turn_that_comes_too_late_is_passed_on(tmp_path):
    holder, impatient, third = (Turns(tmp_path / "db") for _ in range(3))
    assert holder.take(0)
    assert not impatient.take(0.05)
    assert not impatient.take(0.05)
    holder.leave()
    for each in (third, impatient):
        assert each.take(10)
        each.leave()


def test_storages_are_equal_when_they_name_the_same(either):
    assert either.storage() == either.replica().storage()
    assert either.storage() != Storage(State(either.folder / "elsewhere"))
