"""A person clears their own exposure for sets that ask. Only an admin clears it for all."""

from urllib.parse import quote

import pytest

from tests.console.office import press, text_of
from tests.support.hosts import reason


@pytest.fixture
def person(office):
    person = office.person()
    office.host(person).call("read")
    return person


def reasons(office, person):
    return [reason(office.host(person, app).call("read")) for app in ("web", "bank")]


def test_a_person_sees_and_clears_their_own_for_sets_that_ask(office, person):
    url = f"{office.console}/me"
    page = person.open(url)
    assert "server:one one.read in main" in text_of(page)
    assert "server:one" not in office.person("leads").open(url).text
    assert press(person, page, "/me/exposure", request="forged").status_code == 403
    assert reasons(office, person) == ["approval_pending", "forbidden_combination"]
    assert press(person, page, "/me/exposure").status_code == 303
    assert "cleared for ask sets" in person.open(url).text
    assert reasons(office, person) == [None, "forbidden_combination"]
    assert len(office.world.audit(kind="exposure", subject=person.user)) == 1


def test_an_admin_sees_and_clears_anyones(office, person):
    admin, key = office.person("admins"), f"user:corp/{person.user}"
    page = admin.open(f"{office.console}/exposure")
    assert f'value="{quote(key)}"' in page.text
    assert admin.decide(page, caller=quote(key)).status_code == 303
    assert reasons(office, person) == [None, None]
    (record,) = office.world.audit(kind="exposure", subject=person.user)
    assert record["detail"] == {"event": "cleared", "by": f"user:corp/{admin.user}"}
