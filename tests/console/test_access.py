"""Each role opens its own pages and no others, and a sign-in can be ended."""

import re
from dataclasses import replace

import pytest
import yaml

from gateway.config import loader
from gateway.console import access
from gateway.policy.callers import OPERATOR, Caller, Principal
from tests.authserver.parties import Client, http
from tests.console.office import press, sections
from tests.identity.provider import knock
from tests.support.manual import blocks

OVERSIGHT = {"/drift", "/apps", "/apps/main", "/apps/main/connect", "/apps/main/explain", "/audit"}
OVERSIGHT |= {"/audit/timeline?subject=nobody"}
QUEUE = {"/approvals", "/queue"}
EVERY_PAGE = {*OVERSIGHT, *QUEUE, "/exposure", "/me"}
WATCHING = ["Overview", "Drift", "Apps", "Audit"]


@pytest.mark.parametrize(
    ("group", "pages", "links"),
    [
        ("staff", set(), []),
        ("leads", QUEUE, ["Approvals"]),
        ("sre", QUEUE, ["Approvals"]),
        ("auditors", OVERSIGHT, WATCHING),
        ("admins", {*OVERSIGHT, "/exposure"}, [*WATCHING, "Exposure"]),
    ],
)
def test_a_role_opens_its_pages_and_no_others(office, group, pages, links):
    person = office.person(group)
    assert sections(person.open(f"{office.console}/")) == [*links, "Your access"]
    answers = {path: person.open(office.console + path) for path in EVERY_PAGE}
    statuses = {path: answer.status_code for path, answer in answers.items()}
    assert statuses == {path: 200 if path in {*pages, "/me"} else 403 for path in EVERY_PAGE}
    for answer in answers.values():
        policy = answer.headers["content-security-policy"]
        assert "frame-ancestors 'none'" in policy and "unsafe" not in policy
    record = person.open(f"{office.console}/audit/records/none").status_code
    assert record == (404 if "/audit" in pages else 403)


def test_without_a_sign_in_no_page_opens_and_the_live_queue_begins_none(office):
    bearer = office.host(office.person("admins", "leads")).headers()
    for path in access.PAGES:
        url = office.console + re.sub(r"\{\w+\}", "main", path)
        for method in ("GET", "POST"):
            assert http().request(method, url, headers=bearer).status_code in (303, 403, 405)
    polled = http().get(f"{office.console}/queue")
    assert (polled.status_code, dict(polled.cookies)) == (403, {})


def test_naming_one_overseer_takes_the_trail_from_the_operators_links(office):
    policy, link = loader.load(office.world.policies, {}).policy, Caller.of(OPERATOR, "bo")

    def opened(admins):
        auth = replace(policy.auth, admins=frozenset(admins), auditors=frozenset())
        return access.open_to(replace(policy, auth=auth), link)

    assert "/audit" in opened([])
    assert "/audit" not in opened([Principal("user", OPERATOR, "ana")])


def test_signing_out_ends_the_cookie_and_leaves_hosts_connected(office):
    person, client = office.person(), Client(office.world.url, "desk")
    tokens, page = client.sign_in(person), person.open(f"{office.console}/me")
    copy = http()
    copy.cookies.update(person.http.cookies)
    assert copy.get(f"{office.console}/me").status_code == 200
    assert press(person, page, "/sign-out", request="forged").status_code == 403
    assert "You are signed out" in press(person, page, "/sign-out").text
    assert copy.get(f"{office.console}/me").status_code == 303
    assert knock(office.world, client.refresh(tokens).json()["access_token"]).status_code == 200
    assert office.world.audit(kind="auth", subject=person.user)[-1]["detail"] == {
        "event": "signed out"
    }


def test_the_manuals_roles_open_the_pages_that_it_says(world):
    world.write_policy({}, **yaml.safe_load(blocks("console", "yaml")[0]))
    policy = loader.load(world.policies, {}).policy

    def opened(name, *groups):
        pages = access.open_to(policy, Caller.of(OPERATOR, name, groups))
        return [section for path, section in access.SECTIONS.items() if path in pages]

    assert opened("bo") == ["Your access"]
    assert opened("bo", "sre") == ["Approvals", "Your access"]
    assert opened("bo", "security") == [*WATCHING, "Your access"]
    assert opened("ana") == [*WATCHING, "Exposure", "Your access"]


def test_a_nul_in_a_link_gets_a_plain_answer(office):
    """PostgreSQL refuses one in any text, which must not pass for an outage."""
    person = office.person("admins", "leads")
    for path in ("/approvals/%00", "/audit/records/%00", "/audit?subject=%00", "/apps/%00"):
        assert person.open(office.console + path).status_code in (200, 400, 404), path
