"""The benchmark's checks can fail. No test here asserts a speed."""

import os
import subprocess
import sys
from functools import partial
from xml.etree import ElementTree

import psutil
import pytest

from benchmarks import ceiling, chart, contenders, load
from benchmarks.client import Endpoint, WrongReply
from benchmarks.load import Round, Target
from benchmarks.peers import cases
from benchmarks.peers.field import FASTMCP, MCP_PROXIES, OURS_HTTP, OURS_STDIO, RIVALS
from benchmarks.report import Report
from benchmarks.wide import browsers, hosts
from benchmarks.wide.site import site
from gateway.errors import Finding
from gateway.keys import Keys
from gateway.state import State
from tests.support.world import await_port, free_port

# The real upstream, with one edit to its twentieth reply.
FAULTY = """
import itertools, sys, uvloop
from benchmarks import upstream

port, old, new = sys.argv[1:]
honest, count = upstream.answer, itertools.count(1)
upstream.answer = lambda *a: honest(*a).replace(old.encode(), new.encode(), next(count) == 20)
uvloop.run(upstream.serve_http(upstream.tools(1), int(port)))
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param("call-", "call-9", id="another call's value"),
        pytest.param("deploy", "deplo", id="a byte short"),
        pytest.param('"id":', '"id":9', id="another id"),
        pytest.param('"content"', '"isError":true,"content"', id="a failed call"),
        pytest.param('"result"', '"error"', id="an error"),
        pytest.param("}}", "}", id="not JSON"),
    ],
)
def test_the_generator_notices_one_wrong_reply(world, pytestconfig, old, new):
    port = free_port()
    command = [sys.executable, "-c", FAULTY, str(port), old, new]
    server = world.spawn(command, cwd=pytestconfig.rootpath)
    await_port(port, server)
    target = Target(Endpoint(port), psutil.Process(server.pid))
    with pytest.raises(WrongReply):
        load.run(target, 1, 10)
    assert len(target.endpoint.sent) == 20


@pytest.fixture
def rig(tmp_path):
    cores = sorted(os.sched_getaffinity(0))
    return contenders.Rig(tmp_path, cores[-1], cores[0], rounds=1, seconds=0)


def test_a_contender_is_charged_for_its_workers_and_not_for_its_server(rig):
    worker = "sh -c 'echo $$; exec cat'"
    script = f"exec 3<&0; {worker} <&3 & taskset -c {rig.load_core} {worker} <&3; wait"
    command = contenders.on_core(rig.gateway_core, "sh", "-c", script)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        children = [int(parent.stdout.readline()) for _ in range(2)]
        beside = [pid for pid in children if os.sched_getaffinity(pid) == {rig.gateway_core}]
        counted = Target(Endpoint(0), psutil.Process(parent.pid)).processes()
        assert load.cpu_seconds(counted) > load.cpu_seconds(counted[:1]) > 0
    assert [each.pid for each in counted] == [parent.pid, *beside]


def test_a_lead_is_judged_by_the_closest_peer_on_the_same_kind_of_server():
    rates = dict.fromkeys(RIVALS, 10) | {OURS_HTTP: 150, FASTMCP: 100}
    rates |= {OURS_STDIO: 900, MCP_PROXIES[0]: 300}
    found = {each: Round(rate, 1e6 / rate, 0, 0, 0) for each, rate in rates.items()}
    cases._outruns(report := Report(), "{}", 2, found, RIVALS)
    measured = "1.50 times FastMCP (1.50 by CPU)"
    assert report.targets == {"2 times": {"Measured": measured, "Verdict": "**missed**"}}


def test_all_bars_of_the_chart_have_one_scale():
    groups = {"a": [chart.Bar("<ours>", 4000, is_ours=True)], "b": [chart.Bar("theirs", 1000)]}
    drawn = ElementTree.fromstring(chart.svg(groups))
    ours, theirs = (float(bar.get("width")) for bar in drawn.findall(".//{*}rect"))
    assert ours == 4 * theirs
    assert {"<ours>", "4,000"} <= set(drawn.itertext())


@pytest.mark.slow
def test_every_request_of_the_wide_pass_gets_the_answer_that_it_expects(rig):
    with site(rig, 1, None) as small:
        hosts.fill_queue(small)
        for feature in (browsers.PAGES | browsers.ONE_AT_A_TIME | hosts.FEATURES).values():
            target = small.target_for(feature.app, feature.revision)
            load.run(target, 1, 0, partial(feature.step, small))


@pytest.mark.slow
def test_the_ceiling_finds_both_records_of_each_call(rig):
    state = State(rig.folder / "state")
    Keys.of(state)
    ceiling._measure(rig, report := Report(), "SQLite", state.database_file, state.folder)
    assert len(report.table("The database alone")) == 4


@pytest.mark.slow
def test_a_call_that_is_missing_from_the_audit_trail_fails_the_run(rig):
    with (
        pytest.raises(Finding, match="the trail's 4 calls are not the 5 that were sent"),
        contenders.gateway(rig, contenders.stdio_server(rig)) as gateway,
        gateway.serving() as target,
    ):
        load.run(target, 4, 0)
        target.endpoint.new_arguments()
