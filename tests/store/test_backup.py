"""The manual's commands back up a gateway that is serving, and restore it."""

import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.hosts import reason, ticket
from tests.support.postgres import program
from tests.support.world import eventually

pytestmark = pytest.mark.slow

MANUAL = (Path(__file__).parents[2] / "docs" / "database.md").read_text()


def follow(world, heading):
    script = re.search(rf"### {heading}\n.*?```sh\n(.*?)```", MANUAL, re.S)[1]
    programs = [sys.executable, *([program("pg_dump")] if world.cluster else [])]
    path = os.pathsep.join([*(str(Path(each).parent) for each in programs), os.environ["PATH"]])
    env = os.environ | world.env | {"PATH": path}
    subprocess.run(["sh", "-ec", script], cwd=world.folder, env=env, check=True)


def test_a_backup_taken_under_load_restores(either):
    world, kind = either, "PostgreSQL" if either.cluster else "SQLite"
    server = world.scripted(transport="http")
    world.start({"one": server.entry()})
    host, is_done = world.host(), threading.Event()
    held = ticket(host.call("write"))

    def load():
        while not is_done.is_set():
            assert reason(host.call("read")) is None

    with ThreadPoolExecutor() as pool:
        loading = pool.submit(load)
        try:
            before = len(eventually(server.requests))
            follow(world, f"Back up {kind}")
        finally:
            is_done.set()
        loading.result()
    world.stop()
    shutil.rmtree(world.state)
    if world.cluster:
        world.env["DATABASE_URL"] = world.cluster.create()

    follow(world, f"Restore {kind}")
    assert len(world.audit(kind="call", tool="read")) >= before
    world.serve()
    world.run("approvals", "approve", held, "--yes")
    assert reason(host.call("run_approved", id=held)) is None
    world.run("audit", "verify")
