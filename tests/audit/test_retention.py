"""Pruning leaves the rest verifiable, and nobody without the key can imitate or misuse it."""

import json

import pytest

from gateway.audit import retention, streaming
from gateway.audit.links import Fault
from gateway.cli.books import open_books
from tests.audit import chain
from tests.audit.chain import call, edited, rechained, verdict


@pytest.fixture(scope="module")
def original(module_world):
    chain.write_eight(module_world)
    return module_world


@pytest.fixture(autouse=True)
def _copied(world, original):
    world.copy_data(original)


def prune(world, day):
    """Removes all before that day, and returns the size of each transaction."""
    sizes = []
    with open_books(world.storage()) as books:
        while batch := retention.due(books.database, books.keys, f"2020-01-{day:02}"):
            with books.trail.transaction() as ledger:
                batch.remove(ledger)
            sizes.append(len(batch.positions))
    return sizes


def keep(world):
    with (kept := world.folder / "kept.jsonl").open("a") as file:
        file.write(world.run("audit", "checkpoint").stdout)
    return f"--checkpoint={kept}"


def test_the_rest_verifies_against_older_checkpoints_and_as_an_export(world):
    keep(world)
    chain.write(world, call(9), call(10))
    assert [prune(world, day) for day in (1, 3, 5, 10)] == [[], [2], [2], [5]]
    kept = keep(world)
    (export := world.folder / "trail.jsonl").write_text("\n".join(chain.exported(world)))
    key = world.run("audit", "key").stdout
    for options in ([], [f"--export={export}", f"--key={key}"]):
        found = verdict(world, kept, *options, status=0)
        assert [found[name] for name in ("first", "through", "matched", "pruned")] == [10, 13, 1, 1]


def test_transactions_are_small(world):
    chain.write(world, *(call(9) for _ in range(300)))
    chain.write(world, *(call(10, arguments={"text": "x " * 300_000}) for _ in range(3)))
    assert prune(world, 11) == [250, 60, 1]
    verdict(world, status=0)


def test_what_a_stream_has_not_delivered_stays(world):
    with open_books(world.storage()) as books, books.database.transaction() as connection:
        streaming.register(connection, ["siem"])
    assert prune(world, 9) == []
    chain.execute(world, "UPDATE audit_streams SET delivered = 3")
    assert prune(world, 9) == [3]


def test_two_replicas_prune_a_batch_once(world):
    with open_books(world.storage()) as books:
        batch = retention.due(books.database, books.keys, "2020-01-03")
        prune(world, 4)
        with books.trail.transaction() as ledger:
            batch.remove(ledger)
    assert len(chain.exported(world)) == 6
    assert prune(world, 6) == [2]


@pytest.mark.parametrize("removed", [1, 2])
def test_a_removal_after_a_pruning_is_named_and_is_not_pruned_over(world, removed):
    prune(world, 3)
    chain.store(world, chain.exported(world)[removed:])
    assert "No signed pruning" in verdict(world)["fault"]
    with pytest.raises(Fault):
        prune(world, 9)


def test_the_first_record_after_a_pruning_is_checked(world):
    prune(world, 3)
    chain.store(world, edited(chain.exported(world), 1))
    assert "Record 3 (r3) was edited" in verdict(world)["fault"]


def test_a_checkpoint_does_not_pass_for_a_pruning(world):
    lines = chain.exported(world)
    chain.write(world, call(9, kind="retention", detail=json.loads(lines[4])["detail"]))
    chain.execute(world, "DELETE FROM audit_records WHERE position <= 4")
    assert "No signed pruning" in verdict(world)["fault"]
    with pytest.raises(Fault):
        prune(world, 9)


def test_a_record_that_was_made_to_look_old_is_not_pruned_unnoticed(world):
    lines = chain.exported(world)
    chain.execute(world, "UPDATE audit_records SET time = '2019' WHERE position <= 2")
    with pytest.raises(Fault):
        prune(world, 1)
    chain.store(world, rechained(edited(lines, 1, "2020", "2019"))[:1] + lines[1:])
    prune(world, 1)
    assert not verdict(world)["ok"]


def test_pruning_does_not_hide_a_rollback(world, original):
    chain.write(world, call(20))
    kept = keep(world)
    world.copy_data(original)
    chain.write(world, call(9), call(10))
    prune(world, 11)
    assert "put back to an earlier copy" in verdict(world, kept)["fault"]
