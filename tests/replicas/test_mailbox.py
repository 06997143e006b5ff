"""Letters and heartbeats, in a real database that someone else can write to."""

from contextlib import closing

import pytest

from gateway.replicas.mailbox import Letter, Mailbox
from gateway.replicas.roster import SILENT_SECONDS, Pulse, Roster


@pytest.fixture
def boxes(world):
    database, keys = world.storage().open()
    with closing(database):
        boxes = [Mailbox(name, database, keys) for name in "abc"]
        for box in boxes:
            box.visit([], {}, beats=True)
        yield boxes


def read(box):
    return box.visit([], {}, beats=False).letters


def test_letters_come_once_and_in_order_even_if_they_are_stored_again(world, boxes):
    a, b, c = boxes
    letters = [Letter("b", number, b"%d" % number) for number in (1, 2, 3)]
    a.visit(letters, {}, beats=False)
    assert (read(c), read(b)) == ([], [("a", 1), ("a", 2), ("a", 3)])
    a.visit([*letters, Letter("b", 4, b"4")], {}, beats=False)
    assert (read(b), read(b)) == ([("a", 4)], [])
    assert world.sql("SELECT * FROM letters") == []


@pytest.mark.parametrize("edit", ["recipient = 'c'", "sender = 'c'", "number = 9", "body = 'x'"])
def test_an_edited_letter_is_not_read(world, boxes, edit):
    a, b, c = boxes
    a.visit([Letter("b", 1, b"1")], {}, beats=False)
    world.sql(f"UPDATE letters SET {edit}")
    assert read(b) + read(c) == []


def test_one_that_beats_again_is_not_struck_off_and_one_that_was_comes_back_as_new(boxes):
    a, b, _ = boxes
    earlier = a.visit([], {}, beats=False).pulses["b"]
    latest = b.visit([], {}, beats=True).pulses["b"]
    assert "b" in a.visit([], {"b": earlier}, beats=False).pulses
    assert "b" not in a.visit([], {"b": latest}, beats=False).pulses
    assert b.visit([], {}, beats=True).pulses["b"].epoch != latest.epoch


def test_silence_counts_only_while_this_replica_could_have_heard():
    roster, late = Roster(), SILENT_SECONDS + 1
    assert roster.update({"a": Pulse("x", 1), "b": Pulse("x", 1)}, 0) == ([], ["a", "b"])
    assert roster.update({"a": Pulse("x", 1), "b": Pulse("x", 2)}, late) == ([], [])
    assert list(roster.silent(late)) == ["a"]
    roster.excuse(late)
    assert roster.silent(late) == {}
    assert roster.update({"b": Pulse("y", 0)}, late) == (["a", "b"], ["b"])
