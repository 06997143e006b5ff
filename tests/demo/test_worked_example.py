"""The guide runs as printed. `python -m tests.demo.test_worked_example` rewrites its outputs."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import yaml
from click.testing import CliRunner

from gateway.cli import main
from tests.support.manual import ACTIVE, EXAMPLE, ROOT
from tests.support.world import WAIVER

GUIDE = ROOT / "docs/worked-example.md"
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
UNSET = dict.fromkeys(["GATEWAY_POLICIES", "GATEWAY_STATE", "PUBLIC_URL"])


class Reader:
    """Does what each block of the guide says. Each method returns the block as it should read."""

    def __init__(self, scratch):
        self.scratch, self.folder = scratch, None
        self.refusals = []

    def follow(self, guide):
        return BLOCK.sub(lambda m: f"```{m[1]}\n{getattr(self, m[1])(m[2])}```", guide)

    def sh(self, block):
        env = os.environ | {"TMPDIR": str(self.scratch)}
        where = subprocess.check_output(["sh", "-ec", f"{block}pwd"], cwd=ROOT, env=env, text=True)
        self.folder = Path(where.strip())
        assert self.folder.is_relative_to(self.scratch), "the guide must edit a copy"
        return block

    def yaml(self, block):
        assert any(block in path.read_text() for path in EXAMPLE.glob("*.yaml")), block
        return block

    def diff(self, block):
        header, *lines = block.splitlines(keepends=True)
        path = self.folder / header.removeprefix("+++ ").strip()
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        text = path.read_text() if old else ""
        assert text.count(old) == 1, block
        path.write_text(text.replace(old, new))
        return block

    def console(self, block):
        commands = re.findall(r"^\$ (.*)", block, re.MULTILINE)
        return "".join(f"$ {command}\n{self._run(command)}" for command in commands)

    def _run(self, command):
        output = ""
        for program, *args in map(shlex.split, command.split(" | ")):
            if program == "gateway":
                args += WAIVER if args[0] == "pin" else ()
                with chdir(self.folder):
                    result = CliRunner().invoke(main, args, None, ACTIVE | UNSET, False)
                output = result.output
                self.refusals += [output] if result.exit_code else []
            else:
                options = {"cwd": self.folder, "input": output, "text": True}
                output = subprocess.check_output([program, *args], **options)
        return output


def test_the_guide_shows_what_its_commands_print(tmp_path):
    guide, reader = GUIDE.read_text(), Reader(tmp_path)
    followed = reader.follow(guide)
    # Rewriting the outputs must not be a way to lose a refusal that the prose promises.
    causes = ["over its budget", "has changed", "not recorded", "not pinned"]
    assert len(reader.refusals) == len(causes), reader.refusals
    for cause, refusal in zip(causes, reader.refusals, strict=True):
        assert cause in refusal
    assert followed == guide, __doc__


def test_eight_apps_use_all_eleven_servers_and_pass_check(world):
    assert "warning" not in world.run("check", "--policies", str(EXAMPLE)).stdout
    apps = yaml.safe_load((EXAMPLE / "apps.yaml").read_text())["apps"]
    used = {server for app in apps.values() for server in app["tools"]}
    assert used == {pin.stem for pin in EXAMPLE.glob("pins/*.json")}
    assert (len(apps), len(used)) == (8, 11)


def test_a_stand_in_that_does_not_exist_is_answered_with_those_that_do():
    command = [sys.executable, "-m", "gateway.demo.standins", "gitlab"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 1
    assert ended.stderr.startswith("Name one server: github, jira, ")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        GUIDE.write_text(Reader(Path(scratch)).follow(GUIDE.read_text()))
