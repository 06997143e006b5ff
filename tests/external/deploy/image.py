"""Runs what a container would run, as a process: the Dockerfile's command, on loopback."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.waiting import await_port

ROOT = Path(__file__).parents[3]
_RUNTIME = (ROOT / "Dockerfile").read_text().replace("\\\n", "").partition(" AS runtime\n")[2]
_PATHS = re.compile(r"(?<![\w/.])/(run/secrets|etc/gateway|var/lib/gateway|tmp\b|secrets\.sh)")
POLICIES = "/etc/gateway/policies"


def instruction(pattern):
    return json.loads(re.search(rf"^{pattern} +(\[.*)", _RUNTIME, re.M)[1])


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Container:
    """Its paths lie under a folder of its own, where only what it mounts is found."""

    def __init__(self, root, addresses, env=None):
        """`addresses` maps each host and port that it can reach to the one that stands in."""
        self.root, self.addresses = root, addresses
        (root / "tmp").mkdir(parents=True)
        own = dict(pair.split("=") for pair in re.search("^ENV (.*)", _RUNTIME, re.M)[1].split())
        self.env = {name: self.local(value) for name, value in (own | (env or {})).items()}
        self.env["PATH"] = f"{Path(sys.executable).parent}:{os.defpath}"

    def local(self, text):
        text = _PATHS.sub(lambda found: f"{self.root}{found[0]}", text)
        for name, stand_in in {**self.addresses, "0.0.0.0": "127.0.0.1"}.items():
            text = text.replace(name, stand_in)
        return text

    def mount(self, source, target):
        place = self.root / target.lstrip("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        if target != POLICIES:
            place.symlink_to(source)
            return
        shutil.copytree(source, place, symlinks=True)
        for file in {path.resolve() for path in place.rglob("*") if path.is_file()}:
            file.write_text(self.local(file.read_text()))

    def command(self, entrypoint=None, arguments=None):
        if entrypoint is None:
            entrypoint, arguments = instruction("ENTRYPOINT"), arguments or instruction("CMD")
        # Only PID 1 needs an init.
        words = entrypoint[2:] if entrypoint[:2] == ["tini", "--"] else entrypoint
        return [self.local(word) for word in (*words, *(arguments or ()))]

    def run(self, *command):
        return output(*command, env=self.env, cwd=self.root)

    def is_healthy(self, port):
        probe = [word.replace("8080", str(port)) for word in instruction("HEALTHCHECK .* CMD")]
        return subprocess.run(probe, env=self.env, capture_output=True).returncode == 0

    def serve(self, stack, command, port):
        """Returns once the image's health check passes. SIGTERM ends it with the stack."""
        command = [*command, "--port", str(port)]
        process = stack.enter_context(subprocess.Popen(command, env=self.env, cwd=self.root))
        stack.callback(process.terminate)
        await_port(port, process)
        assert self.is_healthy(port)
        return process
