"""SIGTERM: whatever a host has begun gets its answer, and nothing else holds up the end."""

import json
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from gateway.app.listener import Listener
from tests.support.calls import CAN_ANSWER, FORM, YES, calling
from tests.support.hosts import LEGACY, MODERN, reason, said
from tests.support.world import eventually


def draining(world):
    world.gateway.terminate()
    eventually(lambda: '"stopping"' in world.log())


def post(connection, host, **arguments):
    message = host.message("tools/call", calling("read", **arguments))
    connection.request("POST", "/mcp/main", json.dumps(message), host.headers(message))
    response = connection.getresponse()
    assert said(json.load(response)["result"]) == arguments
    return response.getheader("connection")


@pytest.mark.slow
def test_open_connections_and_parked_calls_are_served_to_the_end(world):
    server = world.scripted(era=LEGACY)
    world.start({"one": server.entry()})
    host = world.host(capabilities=CAN_ANSWER)
    params = calling("read", do="ask", question=FORM)
    parked = host.result("tools/call", params)
    used, silent, late = (HTTPConnection("127.0.0.1", world.port) for _ in range(3))
    assert post(used, host, n=1) is None
    silent.connect()

    draining(world)
    assert host.http.get(f"{world.url}/readyz").status_code == 503
    assert host.http.get(f"{world.url}/healthz").status_code == 200
    assert [post(each, host, n=2) for each in (used, silent, late)] == ["close"] * 3
    answers = dict.fromkeys(parked["inputRequests"], YES)
    retry = {**params, "inputResponses": answers, "requestState": parked["requestState"]}
    assert said(host.result("tools/call", retry)) == [YES]
    assert world.gateway.wait(10) == 0
    world.run("audit", "verify")


@pytest.mark.slow
def test_the_answer_to_a_modern_stdio_servers_question_is_waited_for(world):
    world.start({"one": world.scripted(era=MODERN).entry()})
    host, params = world.host(capabilities=CAN_ANSWER), calling("read", do="ask", question=FORM)
    asked = host.result("tools/call", params)
    draining(world)
    # Past the silence after which a gateway with nothing open stops.
    time.sleep(1.5)
    answers = dict.fromkeys(asked["inputRequests"], YES)
    retry = {**params, "inputResponses": answers, "requestState": asked["requestState"]}
    assert said(host.result("tools/call", retry)) == [YES]
    assert world.gateway.wait(10) == 0


@pytest.mark.parametrize("workers", ["1", pytest.param("2", marks=pytest.mark.slow)])
def test_ctrl_c_answers_a_call_that_hangs_without_waiting_for_it(world, workers):
    server = world.scripted()
    world.write_policy({"one": server.entry()})
    world.run("pin", "--yes")
    world.serve("--workers", workers)
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(world.host().call, "read", do="hang")
        eventually(server.requests)
        world.gateway.send_signal(signal.SIGINT)
        assert world.gateway.wait(5) == 0
    assert reason(asked.result()) == "outcome_unknown"


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["1", "2"])
def test_under_load_each_connection_is_either_refused_or_answered(world, workers):
    """Which is what lets a proxy try the next replica."""
    server = world.scripted(transport="http")
    world.write_policy({"one": server.entry()})
    world.run("pin", "--yes")
    world.serve("--workers", workers)
    host = world.host()

    def load(keeps_alive):
        with closing(HTTPConnection("127.0.0.1", world.port, timeout=20)) as connection:
            count = 0
            while True:
                try:
                    post(connection, host, n=count)
                except ConnectionRefusedError:
                    return count
                count += 1
                if not keeps_alive:
                    connection.close()

    with ThreadPoolExecutor(12) as pool:
        counts = pool.map(load, [True, False] * 6)
        eventually(lambda: len(server.requests()) > 100)
        world.gateway.terminate()
        assert world.gateway.wait(10) == 0
    assert sum(counts) == len(server.requests())


@pytest.mark.slow
def test_a_probed_gateway_goes_on_listening_for_a_balancer_that_is_late(world):
    world.start({"one": world.scripted().entry()})
    host = world.host()
    host.call("read")
    assert host.http.get(f"{world.url}/readyz").status_code == 200
    draining(world)
    time.sleep(1.5)
    assert post(HTTPConnection("127.0.0.1", world.port), host) == "close"
    with socket.create_connection(("127.0.0.1", world.port)) as stalled:
        stalled.sendall(b"POST /mcp/main HTTP/1.1\r\n")
        assert world.gateway.wait(10) == 0


@pytest.mark.anyio
@pytest.mark.skipif(sys.platform != "linux", reason="socket filters are Linux's")
async def test_the_last_listener_takes_no_connection_that_it_would_have_to_reset():
    with closing(Listener(socket.create_server(("127.0.0.1", 0)), 1, None)) as listener:
        address = listener.socket.getsockname()
        with socket.create_connection(address) as early, listener.socket.accept()[0] as accepted:
            await listener.let_go()
            with pytest.raises(TimeoutError):
                socket.create_connection(address, 0.2)
            early.sendall(b"still heard")
            assert accepted.recv(99) == b"still heard"
