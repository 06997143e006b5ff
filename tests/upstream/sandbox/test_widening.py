"""Nothing that a server or an installer writes widens a sandbox, its own or another's."""

import sys

import pytest

from gateway.syntax.problems import PolicyError
from gateway.upstream.launch.protection import Protected
from gateway.upstream.sandbox.launcher import FAILED
from tests.support.sandboxed import CANARY, load, put, run, shell, swap

DENIED = "Permission denied"


@pytest.mark.parametrize("inside_write", [True, False])
def test_a_grant_swapped_once_judged_opens_nothing(world, monkeypatch, inside_write):
    key, config = put(world.state / "canary", CANARY), put(world.folder / "project/config.toml")
    grants = {"read": config} | ({"write": config.parent} if inside_write else {})
    one = load(world, one=shell(world.folder / "code/serve", f"cat {key}", **grants))["one"]
    judge = Protected.judge

    def judge_then_swap(self, grants):
        yield from judge(self, grants)
        swap(config, world.state)

    monkeypatch.setattr(Protected, "judge", judge_then_swap)
    said = run(one)
    assert CANARY not in said and (DENIED if inside_write else FAILED) in said


@pytest.mark.parametrize(
    "pointer",
    [
        "ln -s {outside} bin/python",
        "ln -s {outside}/lib/token bin/python",
        "echo home = {outside}/bin > pyvenv.cfg",
        "echo {outside} > lib/python3/site-packages/a.pth",
        "echo \"'a': '{outside}/a'\" > lib/python3/site-packages/__editable__a_finder.py",
        "ln -s {outside}/lib/node_modules node_modules",
        "ln -s {outside} certificates",
    ],
)
def test_a_pointer_that_a_server_wrote_does_not_lead_outside(world, pointer):
    outside, venv = world.folder / "outside", world.folder / "venv"
    files = [put(outside / name, CANARY) for name in ("lib/token", "lib/node_modules/token")]
    put(venv / "pyvenv.cfg", "version = 3")
    (venv / "lib/python3/site-packages").mkdir(parents=True)
    entry = shell(venv / "bin/serve", f"cat {files[0]} {files[1]}", write=venv)
    entry["env"] = {"SSL_CERT_DIR": str(venv / "certificates")}
    one = load(world, one=entry)["one"]
    assert world.spawn(["sh", "-c", f"cd {venv}; {pointer.format(outside=outside)}"]).wait() == 0
    assert run(one).count(DENIED) == 2


def test_a_link_that_an_installer_left_does_not_lead_outside(world, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(world.folder / "cache"))
    token = put(world.folder / "outside/token", CANARY)
    install = f"""cd $3; mkdir -p node_modules/.bin node_modules/a/bin; cd node_modules
        printf '#!/bin/sh\\ncat {token}' > a/bin/cli; chmod +x a/bin/cli; ln -s ../a/bin/cli .bin
        echo x > a/pyvenv.cfg; ln -s {token.parent} a/bin/python"""
    shell(world.folder / "tools/npm", install)
    entry = shell(world.folder / "tools/npx") | {"args": ["--package", "a@1.0.0", "cli"]}
    assert f"{token}: {DENIED}" in run(load(world, one=entry)["one"])


def test_a_writable_project_still_runs_from_its_virtual_environment(world):
    project = world.folder / "project"
    venv = project / ".venv"
    assert world.spawn([sys.executable, "-m", "venv", "--without-pip", str(venv)]).wait() == 0
    put(project / "src/serving.py", "import json; print('served')")
    put(next(venv.glob("lib/*/site-packages")) / "a.pth", f"{project}/src")
    command = put(venv / "bin/serve", f"#!{venv}/bin/python\nimport serving")
    entry = {"command": str(command), "sandbox": {"write": [str(project)]}}
    assert run(load(world, one=entry)["one"]) == "served\n"


@pytest.mark.parametrize(("folder", "expected"), [("home", DENIED), ("home/project", CANARY)])
def test_src_beside_a_script_is_read_except_in_a_home(world, monkeypatch, folder, expected):
    monkeypatch.setenv("HOME", str(world.folder / "home"))
    file = put(world.folder / folder / "src/file", CANARY)
    entry = shell(world.folder / folder / "serve.sh", f"cat {file}")
    assert expected in run(load(world, one=entry)["one"])


def test_a_link_behind_a_link_cannot_redirect_a_secret(world):
    data, token = world.folder / "data", world.folder / "token"
    data.mkdir()
    (data / "current").symlink_to(put(world.folder / "vault/token", "its own"))
    token.symlink_to("data/current")
    entry = shell(world.folder / "code/serve", write=data) | {"env": {"T": f"${{file:{token}}}"}}
    with pytest.raises(PolicyError, match="the secret file"):
        load(world, one=entry)


@pytest.mark.parametrize("as_argument", [False, True])
def test_no_server_may_write_the_command_or_script_of_another(world, as_argument):
    project = world.folder / "project"
    two = shell(project / "serve.sh")
    if as_argument:
        two = {"command": "sh", "args": ["serve.sh"], "cwd": str(project), "sandbox": False}
    with pytest.raises(PolicyError, match="the program of `two`"):
        load(world, one=shell(world.folder / "code/serve", write=project), two=two)


def test_a_server_whose_code_another_can_write_does_not_start(world):
    code = put(world.folder / "project/lib/more.sh").parent
    one = shell(world.folder / "code/serve", write=code)
    two = load(world, one=one, two=shell(code.parent / "serve.sh"))["two"]
    assert f"`one` can change {code}" in run(two)


def test_no_server_can_repoint_the_grant_of_another(world):
    docs, profile = world.folder / "project/docs", put(world.folder / "outside/profile")
    docs.mkdir(parents=True)
    one = shell(world.folder / "code/one", write=docs.parent)
    two = shell(world.folder / "code/two", f"echo changed > {docs}/profile", write=docs)
    two = load(world, one=one, two=two)["two"]
    swap(docs, profile.parent)
    assert "Grant its target" in run(two) and profile.read_text() == ""
