"""Who sees a held call in the browser, what they see, and who can decide it."""

import html
import json
import re

import pytest

from gateway.console.access import SECTIONS
from tests.approvals.desk import held, listed, words
from tests.authserver.parties import Browser, Client
from tests.console.office import sections, text_of
from tests.support.hosts import reason, said


def card_of(page, id_):
    return re.search(f'<article[^>]*"ticket-{id_}".*?</article>', page.text, re.DOTALL)[0]


def can_decide(page):
    return 'name="decision"' in page.text


def post_as(person, page, url, **form):
    """Posts to `url` with the token of a form that they were shown."""
    token = re.search(r'name="request" value="(.*?)"', page.text)[1]
    return person.http.post(url, data={"request": token, "decision": "approve", **form})


def test_an_approver_sees_the_whole_call_and_approves_it(office):
    caller, lead = office.person(), office.person("leads")
    host = office.host(caller)
    office.host(caller, "web").call("read")
    arguments = {"</pre><script>": "a\u202eb\u200b\U000e0041\n", "long": "x" * 100_000 + "end"}
    id_ = held(host, **arguments)
    card = card_of(lead.open(f"{office.console}/approvals"), id_)
    assert office.link(id_) in card and "<form" not in card and "xxx" not in card
    page = lead.open(office.link(id_))
    shown = html.unescape(re.search(r"<pre.*?>(.*)</pre>", page.text, re.DOTALL)[1])
    assert shown.isascii()
    assert json.loads(shown) == arguments
    assert page.text.count("<script") == 1
    assert "default-src 'none'" in page.headers["content-security-policy"]
    for part in (caller.user, "main", "It is a write.", "After web.read at", "the set asks"):
        assert part in text_of(page)

    assert lead.decide(page, "approve", comment="Fine.").status_code == 303
    assert said(host.call("run_approved", id=id_)) == arguments
    (record,) = office.world.audit(kind="approval", approval=id_)
    assert (record["approver"], record["detail"]) == (
        f"user:corp/{lead.user}",
        {"comment": "Fine."},
    )
    assert lead.decide(page, "deny").status_code == 409
    assert not can_decide(lead.open(office.link(id_)))


@pytest.mark.parametrize("claim", ["uid", "preferred_username"])
def test_a_caller_under_another_subject_cannot_approve_their_own_call(office, claim):
    lead, colleague = office.person("leads"), office.person("leads")
    claims = {"sub": f"only-for-this-app-{claim}", claim: lead.user.upper()}
    token = office.provider.signed(aud=f"{office.world.url}/mcp/main", **claims)
    link = office.link(held(office.world.host(token=token)))
    assert lead.open(link).status_code == 404
    assert colleague.decide(colleague.open(link), "deny").status_code == 303


def test_a_denial_carries_its_comment_and_grants_nothing(office):
    host, lead = office.host(office.person()), office.person("leads")
    link = office.link(held(host))
    lead.decide(lead.open(link), "deny", comment="<b>Später</b>\r\nplease", grant="1 hour")
    assert words(host.call("write")).endswith("<b>Später</b> please")
    assert "<b>" not in lead.open(link).text
    held(host, n=1)


def test_an_approver_can_grant_the_tool_for_a_while(office):
    host, lead = office.host(office.person()), office.person("leads")
    lead.decide(lead.open(office.link(held(host))), "approve", grant="1 hour")
    assert said(host.call("write", n=1)) == {"n": 1}


@pytest.mark.parametrize(("app", "group"), [("main", "leads"), ("ops", "sre")])
def test_the_caller_sees_only_the_status_whatever_their_group(office, app, group):
    caller, colleague = office.person(group), office.person(group)
    host = office.host(caller, app)
    id_ = held(host, text="confidential")
    page = caller.open(office.link(id_))
    assert "Waiting for approval" in page.text and "gateway approvals" not in page.text
    assert "confidential" not in page.text and not can_decide(page)
    own = caller.open(f"{office.console}/me").text
    assert office.link(id_) in own and "confidential" not in own
    assert id_ not in caller.open(f"{office.console}/approvals").text
    others = caller.open(office.link(held(office.host(colleague, app))))
    assert post_as(caller, others, office.link(id_)).status_code == 403
    colleague.decide(colleague.open(office.link(id_)), "approve")
    assert "<h1>Approved" in caller.open(office.link(id_)).text


def test_by_caller_lets_them_decide_but_not_grant(office):
    caller = office.person()
    host = office.host(caller, "own")
    id_ = held(host)
    page = caller.open(office.link(id_))
    assert "<select" not in page.text
    assert caller.decide(page, "approve", grant="1 hour").status_code == 403
    assert caller.decide(page, "approve").status_code == 303
    assert reason(host.call("write")) is None
    assert held(host) != id_


@pytest.mark.parametrize("group", ["staff", "admins", "leads"])
def test_anyone_else_learns_nothing(office, group):
    id_, other = held(office.host(office.person(), "ops")), office.person(group)
    real, invented = other.open(office.link(id_)), other.open(office.link("0" * 12))
    assert (real.status_code, text_of(real)) == (404, text_of(invented))
    assert id_ not in other.open(f"{office.console}/approvals").text


def test_one_who_lost_the_role_after_opening_the_page_cannot_decide(office):
    host, lead = office.host(office.person()), office.person("leads")
    id_, client = held(host), Client(office.world.url, "desk")
    page, tokens = lead.open(office.link(id_)), client.sign_in(lead)
    office.provider.people[lead.user] = ["staff"]
    # A refresh asks the provider at once. The cookie alone would do so within a minute.
    client.refresh(tokens)
    assert lead.decide(page, "approve").status_code == 404
    assert held(host) == id_


def test_an_apps_token_opens_nothing(office):
    link = office.link(held(office.host(office.person())))
    host = office.host(office.person("leads"))
    response = host.http.get(link, headers=host.headers())
    assert response.headers["location"].startswith(office.provider.origin)
    assert host.http.post(
        link, headers=host.headers(), data={"decision": "approve"}
    ).is_client_error


def test_only_the_pages_own_form_decides(office):
    host, lead, other = office.host(office.person()), office.person("leads"), office.person("leads")
    id_ = held(host)
    page = lead.open(office.link(id_))
    forged = [
        lead.decide(page, "approve", request=None),
        lead.decide(page, "approve", headers={"origin": "https://other.example"}),
        lead.decide(other.open(office.link(id_)), "approve"),
        post_as(lead, lead.open(office.link(held(host, n=1))), office.link(id_)),
    ]
    assert [response.status_code for response in forged] == [403] * 4
    for wrong in ({"decision": "running"}, {"grant": "1 year"}, {"comment": "x" * 1001}):
        assert lead.decide(page, **{"decision": "approve", **wrong}).status_code == 400
    assert held(host) == id_


def test_without_a_provider_the_operator_decides_but_never_their_own_call(world):
    world.start({"one": world.scripted().entry()})
    host, browser = world.host(), Browser(world.url)
    id_ = held(host)
    assert browser.open(f"{world.url}/console/approvals/{id_}").status_code == 403
    own = browser.open(world.run("login", "--subject", "ana").stdout.strip())
    assert "Waiting for approval" in own.text and not can_decide(own)
    assert f"gateway approvals approve {id_}" in own.text
    welcome = browser.open(world.run("login", "--subject", "bo").stdout.strip())
    assert f'href="{world.url}/console"' in welcome.text
    page = browser.open(f"{world.url}/console/approvals/{id_}")
    assert browser.decide(page, "approve").status_code == 303
    assert listed(world, "list", "--all")[0]["approver"] == "user:operator/bo"
    assert reason(host.call("write")) is None
    assert "user:gateway/ana" in browser.open(f"{world.url}/console/exposure").text
    assert sections(browser.open(f"{world.url}/console")) == list(SECTIONS.values())


def test_the_queue_shows_the_earlier_calls_that_matter_and_no_others(office):
    caller, lead = office.person(), office.person("leads")
    web, host = office.host(caller, "web"), office.host(caller)
    web.call("read", page="the one that counted")
    id_ = held(host, text="short")
    web.call("read", page=f"a later one, naming {id_}")
    card = card_of(lead.open(f"{office.console}/approvals"), id_)
    assert "the one that counted" in card and "a later one" not in card
    assert "short" in card and 'value="approve"' in card


def test_the_live_queue_is_sent_only_the_cards_that_it_lacks(office):
    host, lead = office.host(office.person()), office.person("leads")
    lead.open(office.console)
    old, new = held(host, n=1), held(host, n=2)
    page = lead.open(f"{office.console}/queue?has={old}").text
    assert f"{old} {new}" in re.search('data-waiting="(.*?)"', page)[1]
    assert f"ticket-{new}" in page and f"ticket-{old}" not in page
    lead.decide(lead.open(office.link(old)), "deny")
    assert old not in lead.open(f"{office.console}/queue?has={old}").text


def test_a_damaged_ticket_keeps_no_other_from_the_queue(office):
    caller, lead = office.person(), office.person("leads")
    host = office.host(caller)
    damaged, whole = held(host, n=1), held(host, n=2)
    office.world.sql("UPDATE tickets SET request = 'torn' WHERE id = :id", id=damaged)
    try:
        queue = lead.open(f"{office.console}/approvals")
        assert whole in queue.text and "1 ticket cannot be read" in text_of(queue)
        assert whole in caller.open(f"{office.console}/me").text
        assert "is damaged" in lead.open(office.link(damaged)).text
    finally:
        office.world.sql("DELETE FROM tickets WHERE id = :id", id=damaged)
