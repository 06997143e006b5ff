"""The benchmark's checks can fail. No test here asserts a speed."""

import sys

import psutil
import pytest

from benchmarks import contenders, load
from benchmarks.client import Endpoint, WrongReply
from benchmarks.load import Target
from gateway.errors import Finding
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


@pytest.mark.slow
def test_a_call_that_is_missing_from_the_audit_trail_fails_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(contenders, "on_core", lambda _, *command: list(map(str, command)))
    rig = contenders.Rig(tmp_path, 0, 0, rounds=1, seconds=0)
    with (
        pytest.raises(Finding, match="the trail's 4 calls are not the 5 that were sent"),
        contenders.gateway(rig, contenders.stdio_server(rig)) as gateway,
        gateway.serving() as target,
    ):
        load.run(target, 4, 0)
        target.endpoint.new_arguments()
