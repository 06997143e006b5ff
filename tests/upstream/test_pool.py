"""Children stay warm, apart, capped and reaped, and are never orphaned."""

import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.calls import CAN_ANSWER
from tests.support.hosts import LEGACY, reason, said
from tests.support.world import eventually, tool


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def count(host):
    return said(host.call("read", do="count"))


@pytest.fixture(scope="module")
def servers(module_world):
    settings = {
        "own": {},
        "session": {},
        "shared": {"shared": True},
        "capped": {"max_instances": 2},
        "reaped": {"idle_timeout": "300ms"},
    }
    servers = {
        name: module_world.scripted(
            name, "http" if name == "session" else "stdio", era=LEGACY, tools_that_ask=[tool("ask")]
        )
        for name in settings
    }
    module_world.start(
        {
            name: server.entry(read_only=["read", "ask"], **settings[name])
            for name, server in servers.items()
        },
        {name: {"tools": {name: ["*"]}} for name in servers},
    )
    return servers


@pytest.mark.parametrize("name", ["own", "session"])
def test_state_lasts_for_a_caller_and_is_never_shared(module_world, servers, name):
    ana, bo = module_world.host(name), module_world.host(name, "bo")
    ana_again = module_world.host(name, revision=LEGACY)
    assert [count(host)["count"] for host in (ana, bo, ana_again, ana, bo)] == [1, 1, 2, 3, 2]


@pytest.mark.parametrize("name", ["own", "session"])
def test_a_legacy_server_is_told_what_each_host_can_answer(module_world, servers, name):
    plain = module_world.host(name, "cy")
    able = module_world.host(name, "cy", capabilities={"elicitation": {}, "roots": {}})
    told = [said(host.call("read", do="declared")) for host in (plain, able)]
    assert [each.get("elicitation") for each in told] == [None, {"form": {}}]
    assert "roots" not in told[1]
    assert [count(host)["count"] for host in (plain, able, plain)] == [1, 1, 2]


@pytest.mark.parametrize("name", ["own", "session"])
def test_a_tool_that_only_abler_hosts_get_is_no_drift(module_world, servers, name):
    plain, able = module_world.host(name), module_world.host(name, capabilities=CAN_ANSWER)
    assert reason(plain.call("ask")) == "upstream_unavailable"
    assert said(able.call("ask", word="yes")) == {"word": "yes"}
    assert module_world.audit(kind="drift", server=name) == []


def test_a_tool_that_no_host_gets_any_more_is_drift(world):
    server = world.scripted(era=LEGACY, tools_that_ask=[tool("ask")])
    world.write_policy({"one": server.entry()})
    world.run("pin", "--yes")
    server.change(tools_that_ask=[])
    world.serve()
    assert eventually(lambda: world.audit(kind="drift", tool="ask"))
    assert reason(world.host().call("ask")) == "definition_changed"


def test_a_shared_server_has_one_process_and_one_handshake(module_world, servers):
    hosts = [module_world.host("shared", who, LEGACY) for who in ("ana", "bo")]
    first, second = map(count, hosts)
    assert (first["pid"], first["count"] + 1) == (second["pid"], second["count"])
    handshakes = [each["pid"] for each in servers["shared"].requests("initialize")]
    assert handshakes.count(first["pid"]) == 1


def test_concurrent_callers_with_the_same_ids_get_their_own_replies(module_world, servers):
    hosts = [module_world.host("shared", f"caller{number}") for number in range(12)]
    with ThreadPoolExecutor(12) as pool:
        replies = pool.map(lambda n: hosts[n].call("read", n=n, seconds=0.1 - n / 200), range(12))
    assert [said(reply)["n"] for reply in replies] == list(range(12))


def test_a_new_caller_gets_a_process_that_was_already_warm(module_world, servers):
    def spares():
        listed = {each["pid"] for each in servers["own"].requests("tools/list")}
        used = {each["pid"] for each in servers["own"].requests()}
        return {pid for pid in listed - used if not is_gone(pid)}

    # The spare is made for the kind of host that came last.
    count(module_world.host("own", "forerunner"))
    ready = eventually(lambda: len(found := spares()) == 1 and found)
    assert {count(module_world.host("own", "newcomer"))["pid"]} == ready


def test_at_the_cap_the_longest_idle_makes_room_and_busy_ones_do_not(module_world, servers):
    a, b, c = (module_world.host("capped", who) for who in "abc")
    first = count(a)["pid"]
    count(b), count(c)
    eventually(lambda: is_gone(first))
    with ThreadPoolExecutor() as pool:
        before = len(servers["capped"].requests())
        busy = [pool.submit(host.call, "read", seconds=1) for host in (b, c)]
        eventually(lambda: len(servers["capped"].requests()) == before + 2)
        assert reason(a.call("read")) == "upstream_unavailable"
    assert [said(call.result()) for call in busy] == [{"seconds": 1}] * 2


def test_an_idle_process_is_reaped_with_its_children_and_a_busy_one_is_not(module_world, servers):
    host = module_world.host("reaped")
    assert said(host.call("read", seconds=0.8)) == {"seconds": 0.8}
    pids = said(host.call("read", do="fork"))
    eventually(lambda: all(map(is_gone, pids)))
    assert count(host)["pid"] not in pids


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_no_process_outlives_the_gateway(world, number):
    world.start({"one": world.scripted().entry()})
    forked = said(world.host().call("read", do="fork"))
    family = [child.pid for child in psutil.Process(world.gateway.pid).children(recursive=True)]
    assert set(forked) <= set(family)
    world.gateway.send_signal(number)
    eventually(lambda: all(map(is_gone, family)))


def test_a_call_in_flight_finishes_before_the_gateway_stops(world):
    server = world.scripted()
    world.start({"one": server.entry()})
    with ThreadPoolExecutor() as pool:
        call = pool.submit(world.host().call, "read", seconds=0.7)
        eventually(server.requests)
        world.stop()
    assert said(call.result()) == {"seconds": 0.7}
    assert world.audit(kind="outcome")[0]["detail"]["status"] == "complete"
