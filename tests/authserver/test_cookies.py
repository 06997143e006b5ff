"""Only the cookies that the gateway set count, and they stay within what a proxy passes on."""

import pytest

from tests.authserver.parties import http

pytestmark = pytest.mark.slow


def session_of(company):
    browser = company.person()
    browser.open(company.client().link())
    cookie = next(each for each in browser.http.cookies.jar if each.name.endswith("session"))
    return browser.user, f"{cookie.name}={cookie.value}".encode()


def consent_page(company, *cookies):
    return http().get(company.client().link(), headers=[(b"cookie", each) for each in cookies])


@pytest.mark.parametrize("space", [b"\xa0", b"\x85"])
def test_a_name_behind_an_odd_space_is_another_name(company, space):
    (user, own), (_, planted) = session_of(company), session_of(company)
    assert f">{user}<" in consent_page(company, own + b"; " + space + planted).text
    assert consent_page(company, b"a=b; " + space + planted).status_code == 303


def test_of_two_sessions_neither_counts(company):
    (_, own), (_, planted) = session_of(company), session_of(company)
    assert consent_page(company, own + b"; " + planted).status_code == 303
    assert consent_page(company, planted, own).status_code == 303


def test_the_session_is_found_among_other_cookies_and_headers(company):
    _, own = session_of(company)
    odd = b'nameless; a="b; c={"d": 1}; =; \xff=\xff'
    for cookies in ([odd + b"; " + own], [own, odd], [odd, own], [own, own]):
        assert consent_page(company, *cookies).status_code == 200


@pytest.mark.parametrize(("state", "kept"), [("short", 8), ("x" * 2300, 1)], ids=["short", "long"])
def test_unfinished_sign_ins_do_not_pile_up(company, state, kept):
    browser, link = company.person(), company.client().link(state=state)
    onward = [browser.http.get(link).headers["location"] for _ in range(20)]
    assert len(browser.http.build_request("GET", link).headers["cookie"]) <= 7000
    statuses = [browser.open(f"{url}&user={browser.user}").status_code for url in onward]
    assert statuses[0] == 400
    assert statuses[-kept:] == [200] * kept
