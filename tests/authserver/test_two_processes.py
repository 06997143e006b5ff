"""Gateways that share a database share each sign-in."""

import copy
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.authserver.company import Company
from tests.authserver.parties import http
from tests.support.world import free_port


@pytest.mark.slow
def test_two_processes_never_spend_the_providers_token_twice(world):
    with Company(world) as company:
        browser, client = company.start().person(), company.client()
        twin, own = copy.copy(world), company.provider.do_token
        twin.port = free_port()
        twin.serve()
        grants = [client.sign_in(browser) for _ in range(2)]

        def slow(form, authorization):
            answer = own(form, authorization)
            time.sleep(0.5)
            return answer

        def refresh(port, tokens):
            form = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}
            url, host = f"http://127.0.0.1:{port}/oauth/token", {"Host": f"127.0.0.1:{world.port}"}
            return http().post(url, data=form | {"client_id": client.id}, headers=host).status_code

        company.provider.do_token = slow
        with ThreadPoolExecutor(2) as pool:
            assert list(pool.map(refresh, (world.port, twin.port), grants)) == [200, 200]
