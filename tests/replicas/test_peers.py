"""A letter arrives, or its recipient is reported gone. Two replicas here share one event loop."""

import asyncio
import json
from contextlib import closing

import pytest

from gateway.replicas.mailbox import Letter, Mailbox
from gateway.replicas.peers import Peers

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


@pytest.fixture
def opened(world):
    database, keys = world.storage().open()
    with closing(database):
        yield database, keys


def watched(opened):
    """A replica, and all that it hears, in order."""
    peers, heard = Peers(*opened), []
    peers.on("word", lambda _, word: heard.append(word))
    peers.on_come.add(lambda id_: heard.append(("come", id_)))
    peers.on_gone.add(lambda id_: heard.append(("gone", id_)))
    return peers, heard


async def test_a_letter_holds_the_deepest_message_that_the_gateway_accepts(opened):
    (a, _), (b, heard) = watched(opened), watched(opened)
    deep = [json.loads("[" * 200 + "]" * 200), 2**70, 0.1]
    async with b.enrolled(), a.enrolled():
        a.tell(b.id, "word", deep)
        await a.others_now()
        await b.others_now()
        assert heard == [("come", a.id), deep]


async def test_a_letter_that_a_crash_of_the_database_took_back_is_not_waited_for(world, opened):
    (a, _), (b, _) = watched(opened), watched(opened)
    is_sent = asyncio.Event()
    b.on("question", lambda *_: is_sent.set())
    async with b.enrolled(), a.enrolled():
        asking = asyncio.create_task(a.ask_all("question", None))
        await is_sent.wait()
        # The commit of a letter is not flushed, and takes its sender's beat with it.
        world.sql("UPDATE replicas SET beat = 0 WHERE id = :id", id=a.id)
        assert await asyncio.wait_for(asking, 10) == []


async def test_the_first_words_of_one_that_comes_back_follow_the_news_of_its_absence(opened):
    (b, heard), a = watched(opened), Mailbox("a", *opened)
    a.visit([], {}, beats=True)
    async with b.enrolled():
        a.renew()
        a.visit([Letter(b.id, 1, b'["word", "back"]')], {}, beats=True)
        await b.others_now()
        assert heard == [("come", "a"), ("gone", "a"), ("come", "a"), "back"]


async def test_one_that_came_and_left_between_two_polls_is_reported_gone(opened):
    (b, heard), a = watched(opened), Mailbox("a", *opened)
    async with b.enrolled():
        a.visit([Letter(b.id, 1, b'["word", "last"]')], {}, beats=True)
        a.leave()
        await b.others_now()
        assert heard == ["last", ("gone", "a")]


async def test_no_letter_is_kept_for_one_that_is_gone(world, opened):
    (b, _), a = watched(opened), Mailbox("a", *opened)
    a.visit([], {}, beats=True)
    async with b.enrolled():
        a.leave()
        for _ in range(2):
            b.tell("a", "word", "late")
            await b.others_now()
        assert world.sql("SELECT * FROM letters") == []


@pytest.mark.sqlite
async def test_polling_outlasts_a_fault_and_owns_up_to_what_it_may_have_lost(world, opened):
    b, heard = watched(opened)
    async with b.enrolled():
        world.sql("INSERT INTO letters VALUES (:id, 'a', 1, x'00')", id=b.id)
        async with asyncio.timeout(5):
            while ("gone", b.id) not in heard:
                await asyncio.sleep(0.02)
            assert await b.others_now() == set()
