"""What anyone can send costs the provider, the log and the database a bounded amount."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.authserver.browsers import SIGN_INS_PER_MINUTE
from gateway.authserver.lobby import Lobby
from tests.authserver.company import Company, begun
from tests.authserver.parties import CALLBACK, Client, granted, http, refusal
from tests.support.world import eventually


def test_one_state_reaches_the_provider_once(company):
    come_back = begun(company, http(), company.client().link())
    before = company.provider.asked.count("token")
    assert [come_back() for _ in range(3)] == [403, 400, 400]
    assert company.provider.asked.count("token") == before + 1


@pytest.mark.slow
def test_new_states_have_a_rate_that_spares_familiar_browsers_refreshes_and_the_log(world):
    with Company(world) as company:
        client, web = company.start().client(), http()
        tokens = client.sign_in(regular := company.person())
        company.provider.faults["token"] = 503, None
        statuses = [begun(company, web, client.link())() for _ in range(SIGN_INS_PER_MINUTE)]
        assert statuses[-2:] == [503, 429]
        assert company.provider.asked.count("token") == SIGN_INS_PER_MINUTE
        assert {client.refresh(tokens).status_code for _ in range(12)} == {503}
        assert world.log().count("provider_unavailable") == 20
        company.provider.faults.clear()
        granted(client.refresh(tokens))
        world.sql("UPDATE logins SET secret_until = 0")
        assert company.person().open(client.link()).status_code == 429
        assert company.status(client.sign_in(regular)) == 200


def test_registrations_store_nothing_and_shut_nobody_out(company):
    web, wanted = http(), {"redirect_uris": [CALLBACK + "/unused"]}
    answers = [web.post(f"{company.url}/oauth/register", json=wanted) for _ in range(100)]
    assert {answer.status_code for answer in answers} == {201}
    assert b"/unused" not in company.world.stored()
    assert company.status(Client.registered(company.url).sign_in(company.person())) == 200


def test_a_stranger_cannot_have_a_document_fetched(company):
    client, before = company.described(), list(company.site.asked)
    others = company.client().sign_in(company.person())
    assert http().get(client.link()).headers["location"].startswith(company.provider.origin)
    for tokens in ({"refresh_token": "made.up"}, others):
        assert refusal(client.refresh(tokens)) == (400, "invalid_grant")
    assert client.post("revoke", token=others["access_token"]).status_code == 200
    assert company.site.asked == before


def test_made_up_tokens_do_not_lock_out_a_known_one(company, monkeypatch):
    provider, web, url = company.provider, http(), f"{company.url}/mcp/main"
    own, release, held = provider.do_introspection, threading.Event(), []

    def slow(form, authorization):
        if form["token"] != "known":
            held.append(form)
            release.wait(10)
        return own(form, authorization)

    def status(token):
        return web.post(url, json={}, headers={"Authorization": f"Bearer {token}"}).status_code

    monkeypatch.setattr(provider, "do_introspection", slow)
    # The gateway's copy of this answer lapses with the token, which the provider then extends.
    lapses = time.time() + 1
    provider.opaque["known"] = {"active": True, "sub": "cy", "aud": url, "exp": lapses}
    assert company.status({"access_token": "known"}) == 200
    del provider.opaque["known"]["exp"]
    eventually(lambda: time.time() > lapses)
    with ThreadPoolExecutor(64) as pool:
        for n in range(64):
            pool.submit(status, f"made-up-{n}")
        eventually(lambda: len(held) == 64)
        statuses = status("one-more"), company.status({"access_token": "known"})
        release.set()
    assert statuses == (503, 200)


def test_a_flood_does_not_queue_ahead_of_other_work():
    order = []

    class Recorder:
        async def transact(self, work):
            order.append(work)
            await asyncio.sleep(0)

    async def flood():
        lobby = Lobby(recorder := Recorder())
        await asyncio.gather(*map(lobby.transact, ["flood"] * 50), recorder.transact("audit"))

    asyncio.run(flood())
    assert (order.index("audit"), len(order)) == (1, 51)
