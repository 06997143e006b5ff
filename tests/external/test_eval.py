"""`gateway eval` against a real model in both dialects, and on the public selection sets."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from gateway.curation.evaluation.endpoint import KEY_VARIABLE
from tests.support.evals import CHAT, EMAIL, TOOLS, WEATHER, Desk
from tests.support.manual import blocks
from tests.support.world import await_port, eventually, free_port

INSTALLED = Path(__file__).parents[2] / ".cache" / "model"
TEMPLATE = Path(__file__).parent / "model" / "chat.jinja"
KEY = "local-0123456789"


@pytest.fixture(scope="module")
def url(module_world):
    port = free_port()
    command = [INSTALLED / "llama/bin/llama-server", "--model", INSTALLED / "model.gguf"]
    command += ["--chat-template-file", TEMPLATE, "--api-key", KEY, "--ctx-size", "2048"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--threads", "1", "--parallel", "1"]
    await_port(port, module_world.spawn(command, stderr=subprocess.DEVNULL))

    def is_loaded():
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
            return True

    eventually(is_loaded, 60)
    return f"http://127.0.0.1:{port}/v1"


@pytest.fixture
def desk(world):
    world.env[KEY_VARIABLE] = KEY
    return Desk(world)


def asking(url):
    return "--model", "smollm2", "--endpoint", url


@pytest.mark.parametrize("line", blocks("eval", "sh")[0].splitlines(), ids=["openai", "anthropic"])
def test_a_model_is_measured_and_gated(desk, url, line):
    options = shlex.split(line.replace("http://127.0.0.1:8000/v1", url))[3:]
    # A bad rewrite: the weather tool passes for the email tool, and the reverse.
    desk.rewrite(wx={"name": "email", "description": TOOLS[1]["description"]}, send_email=WEATHER)
    desk.ask(CHAT, EMAIL)
    report = desk.report(*options, "--accept")
    assert (report["method"]["kind"], report["top1"]) == ("model", 0.5)
    (miss,) = report["misses"]
    assert (miss["line"], miss["chosen"]) == (2, "email")
    assert miss["rank"] > 1
    assert report["original"]["top1"] == 1
    assert [case["line"] for case in report["original"]["lost"]] == [2]

    again = desk.report(*options, "--accept")
    assert (again["answers"]["asked"], again["misses"]) == (0, [miss])
    desk.world.run("check")
    assert "cannot be compared" in desk.run("--accept", status=1).stdout


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_wrong_key_names_the_variable(desk, url, api):
    desk.world.env[KEY_VARIABLE] = "another-key"
    assert KEY_VARIABLE in desk.run(*asking(url), "--api", api, status=2).stderr


def test_behind_a_search_the_model_chooses_among_the_matches(desk, url):
    desk.rewrite({"search": True})
    desk.ask(CHAT)
    report = desk.report(*asking(url))
    assert report["top1"] == 1
    assert report["method"]["search"] == desk.report()["method"]["name"]


def test_an_interrupted_run_goes_on_where_it_stopped(desk, url):
    desk.ask(*((f"Send an email to {name}", "send_email") for name in ("Ana", "Bo", "Cy", "Di")))
    command = [sys.executable, "-m", "gateway", "eval", "desk", *asking(url), "--concurrency=1"]
    process = desk.world.spawn(command)
    cache = desk.world.state / "cache" / "answers.txt"
    eventually(lambda: cache.exists() and cache.read_text(), 60)
    process.kill()
    process.wait()
    answers = desk.report(*asking(url))["answers"]
    assert answers["cached"] and answers["asked"]


def serve_set(desk, data, name):
    """Hosts refuse some of the sets' names, so the policy renames those, and the cases stay."""
    tools = json.loads((data / "selection" / f"{name}.tools.json").read_text())
    desk.folder.pin("office", tools)
    odd = (each["name"] for each in tools if not re.fullmatch(r"[\w-]+", each["name"]))
    desk.rewrite(**{own: {"name": re.sub(r"[^\w-]", "-", own)} for own in odd})
    shutil.copyfile(data / "selection" / f"{name}.cases.jsonl", desk.cases)


@pytest.mark.parametrize(
    ("name", "cases", "floor"), [("metatool", 3000, 0.35), ("bfcl-live", 1036, 0.55)]
)
def test_a_public_set_is_measured_and_gated(desk, data, name, cases, floor):
    serve_set(desk, data, name)
    report = desk.report("--accept")
    assert (report["cases"], report["unserved"]) == (cases, [])
    assert report["top5"] > report["top1"] > floor
    assert len(report["misses"]) == round(cases * (1 - report["top1"]))
    desk.world.run("check")
