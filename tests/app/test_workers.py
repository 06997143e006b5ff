"""`--workers`: several processes behind one port, which live and die with their supervisor."""

import signal
from contextlib import closing

import psutil

from tests.support.calls import FORM, YES
from tests.support.hosts import LEGACY, Host, said
from tests.support.world import eventually


def start(world, servers):
    world.write_policy(servers)
    world.run("pin", "--yes")
    world.serve("--workers", "2")
    eventually(lambda: len(world.logged("serving")) == 2)
    return psutil.Process(world.gateway.pid).children()


def has_ended(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def test_a_parked_call_is_resumed_through_another_worker(world):
    server = world.scripted(era=LEGACY)
    first, second = start(world, {"one": server.entry()})
    params = {"name": "read", "arguments": {"do": "ask", "question": FORM}}
    url, token = f"{world.url}/mcp/main", world.token()

    def host_of(worker, other):
        """A worker that is stopped accepts no connection."""
        other.suspend()
        host = Host(url, token, capabilities={"elicitation": {}})
        host.tools()
        other.resume()
        return closing(host)

    with host_of(first, second) as one, host_of(second, first) as other:
        parked = one.result("tools/call", params)
        answers = dict.fromkeys(parked["inputRequests"], YES)
        retry = {**params, "inputResponses": answers, "requestState": parked["requestState"]}
        assert said(other.result("tools/call", retry)) == [YES]
    assert len(server.requests()) == 1

    world.gateway.send_signal(signal.SIGHUP)
    eventually(lambda: len(world.logged("reloaded")) == 2)
    world.stop()
    assert len({each["writer"] for each in world.audit(kind="list")}) == 2
    world.run("audit", "verify")


def test_a_dead_worker_is_replaced_from_the_files_and_none_outlives_the_supervisor(world):
    servers = {"one": world.scripted().entry()}
    first, _ = start(world, servers)
    world.write_policy(servers, {"main": {"tools": {"one": ["read"]}}})
    version = eventually(lambda: world.logged("reloaded"))[0]["policy"]
    first.kill()
    assert eventually(lambda: world.logged("serving")[2:])[0]["policy"] == version

    workers = psutil.Process(world.gateway.pid).children()
    world.gateway.kill()
    eventually(lambda: all(map(has_ended, workers)))
