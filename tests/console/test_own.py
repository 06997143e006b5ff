"""A person sees and revokes their own hosts and tokens, and nobody else's."""

import re

from tests.approvals.desk import held
from tests.authserver.parties import Client
from tests.console.office import press, text_of


def test_a_person_revokes_a_host_and_it_is_audited(office):
    person, url = office.person(), f"{office.console}/me"
    client = Client.registered(office.world.url, client_name="<i>Desk</i>\u202e")
    tokens = client.sign_in(person)
    office.world.token("web", person.user)
    page = person.open(url)
    assert "<i>Desk</i><U+202E>" in text_of(page) and "from the command line" in page.text
    assert "/me/tokens/" not in office.person().open(url).text

    assert press(person, page, "/me/tokens/").status_code == 303
    assert client.refresh(tokens).status_code == 400
    assert "Desk" not in person.open(url).text
    record = office.world.audit(kind="token", subject=person.user)[-1]
    id_ = re.search(r"/me/tokens/(\w+)", page.text)[1]
    assert record["detail"] == {"event": "revoked", "token": id_, "by": f"user:corp/{person.user}"}


def test_anothers_form_revokes_nothing(office):
    owner, other, client = (
        office.person(),
        office.person("admins"),
        Client(office.world.url, "desk"),
    )
    tokens, url = client.sign_in(owner), f"{office.console}/me"
    other.open(url)
    assert press(other, owner.open(url), "/me/tokens/").status_code == 403
    assert client.refresh(tokens).status_code == 200


def test_nobody_else_sees_a_persons_tickets_or_tokens_whatever_their_role(office):
    owner, other = office.person(), office.person("admins", "leads", "auditors")
    id_, url = held(office.host(owner)), f"{office.console}/me"
    own, others = owner.open(url).text, other.open(url).text
    assert id_ in own and "/me/tokens/" in own
    assert id_ not in others and "/me/tokens/" not in others
