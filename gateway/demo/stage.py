"""A throwaway folder with a gateway in it, worked as an operator would: by its commands."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gateway.errors import Finding
from gateway.upstream.sandbox import cell

COMMAND = (sys.executable, "-m", "gateway")
# For `pin` and `serve`, on a machine that cannot sandbox.
WAIVER = () if cell.abi() else ("--no-sandbox",)
PATIENCE_SECONDS = 60


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Finding(f"A check failed: {otherwise}")


def wait_until(
    condition: Callable[[], object], otherwise: str, seconds: int = PATIENCE_SECONDS
) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        expect(time.monotonic() < deadline, otherwise)
        time.sleep(0.01)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Stage:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.policies, self.state = folder / "policies", folder / "state"
        self.log = folder / "gateway.log"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        # Both folders are named, so that the user's own settings never lead a command to theirs.
        self.env = {**os.environ, "GATEWAY_POLICIES": "policies", "GATEWAY_STATE": "state"}
        self.policies.mkdir()

    def run(self, *args: str, status: int = 0) -> str:
        """What a command prints. It must end with `status`."""
        done = subprocess.run(
            [*COMMAND, *args],
            cwd=self.folder,
            env=self.env | {"PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
        expect(
            done.returncode == status,
            f"`gateway {' '.join(args)}` ended with {done.returncode}, not {status}.\n"
            f"{done.stdout}{done.stderr}",
        )
        return done.stdout.strip()

    @contextmanager
    def running(self, *command: str) -> Iterator["subprocess.Popen[bytes]"]:
        """A process that writes to the log, and is ended with the block."""
        with self.log.open("ab") as log:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE_SECONDS)
            finally:
                process.kill()

    def await_port(
        self, process: "subprocess.Popen[bytes]", seconds: int = PATIENCE_SECONDS
    ) -> None:
        wait_until(
            lambda: process.poll() is not None or is_listening(self.port),
            f"nothing listens on port {self.port}.",
            seconds,
        )
        expect(process.poll() is None, f"it did not start.\n{self.log.read_text('utf-8')}")
