"""Starts a server's process, in such a way that it cannot outlive the gateway."""

import asyncio
import os
import shutil
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from subprocess import TimeoutExpired
from typing import Any

from gateway.capacity import restore_descriptor_limit
from gateway.upstream.failures import NotSent
from gateway.upstream.launch.credentials import Credentials
from gateway.upstream.launch.grants import Waiver
from gateway.upstream.launch.model import Launch
from gateway.upstream.sandbox.cell import Cell, new_home
from gateway.upstream.sandbox.plan import Plan
from gateway.upstream.sandbox.system import CERTIFICATES

_LAST_BYTES = 1000
# What a program needs to find its files, its certificates and its package index. Nothing else is
# inherited, so a server describes itself alike in a shell, in CI and in the container.
_INHERITED = ("PATH", "HOME", "TMPDIR", *CERTIFICATES)
_INHERITED_WITHOUT_PASSWORD = (
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
)
# Learns a process group, waits for its input to close, ends the group and removes its home. The
# kernel closes that pipe however the gateway dies, SIGKILL included.
_WATCHDOG = (
    'read group && { read _; kill -s TERM -- "-$group"; } && sleep 1 && kill -s KILL -- "-$group"; '
    '[ -z "$1" ] || rm -rf -- "$1" || { chmod -R u+rwx -- "$1"; rm -rf -- "$1"; }'
)


def environment(launch: Launch) -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    for name in _INHERITED_WITHOUT_PASSWORD:
        if "@" not in os.environ.get(name, "@"):
            inherited[name] = os.environ[name]
    return {**inherited, "LANG": "C.UTF-8", **launch.env}


class Child:
    transport: asyncio.SubprocessTransport
    # What its sandbox allows, if it has one.
    plan: Plan | None = None
    _watchdog: asyncio.subprocess.Process

    @classmethod
    async def start(cls, credentials: Credentials, protocol: asyncio.SubprocessProtocol) -> "Child":
        launch, grants = credentials.launch, credentials.launch.sandbox
        env = environment(launch)
        argv = [find(launch, env), *launch.args]
        with _explained(f"`{launch.command}`"):
            if isinstance(grants, Waiver):
                self = cls()
                async with self._watched(""):
                    await self._spawn(protocol, argv, cwd=launch.cwd, env=env)
                return self

            def confine(home: Path) -> Cell:
                own = {**env, "HOME": str(home), "TMPDIR": str(home), **launch.env}
                return Cell(argv, own, launch.cwd, grants, credentials.protected, home)

            return await cls.start_confined(confine, launch.cwd, protocol)

    @classmethod
    async def start_confined(
        cls, confine: Callable[[Path], Cell], cwd: str | None, protocol: asyncio.SubprocessProtocol
    ) -> "Child":
        """`confine` is given a new private home."""
        self, home = cls(), new_home()
        async with self._watched(str(home)):
            cell = await asyncio.to_thread(confine, home)
            self.plan = cell.plan
            with cell.launching() as (command, options):
                await self._spawn(protocol, command, cwd=cwd, **options)
        return self

    @asynccontextmanager
    async def _watched(self, home: str) -> AsyncIterator[None]:
        with ExitStack() as undo:
            if home:
                undo.callback(shutil.rmtree, home, ignore_errors=True)
            self._watchdog = await asyncio.create_subprocess_exec(
                *("/bin/sh", "-c", _WATCHDOG, "watchdog", home),
                stdin=PIPE,
                stdout=DEVNULL,
                stderr=DEVNULL,
                env={"PATH": os.defpath},
                start_new_session=True,
            )
            undo.callback(self._lifeline.close)
            yield
            undo.pop_all()
        self._lifeline.write(b"%d\n" % self.transport.get_pid())

    async def _spawn(
        self, protocol: asyncio.SubprocessProtocol, command: list[str], **options: Any
    ) -> None:
        self.transport, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: protocol,
            *command,
            start_new_session=True,
            preexec_fn=restore_descriptor_limit,
            **options,
        )

    @property
    def _lifeline(self) -> asyncio.StreamWriter:
        assert self._watchdog.stdin is not None
        return self._watchdog.stdin

    async def stop(self, exited: asyncio.Event) -> None:
        """Closes its input, as the specification asks, then ends its whole process group."""
        try:
            if stdin := self.transport.get_pipe_transport(0):
                stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(exited.wait(), 0.5)
        finally:
            self._lifeline.close()
        await self._watchdog.wait()
        self.transport.close()


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.last, self.exited = b"", asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.last = (self.last + data)[-_LAST_BYTES:]

    def process_exited(self) -> None:
        self.exited.set()


async def run_confined(confine: Callable[[Path], Cell], cwd: str) -> tuple[int | None, str]:
    """Runs a program that is no server to its end. Returns its status and its last output."""
    output = _Output()
    child = await Child.start_confined(confine, cwd, output)
    try:
        await output.exited.wait()
    finally:
        await child.stop(output.exited)
    return child.transport.get_returncode(), output.last.decode(errors="replace")


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TimeoutExpired) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise NotSent(f"{what} cannot be started: {cause}.") from None


def find(launch: Launch, env: dict[str, str]) -> str:
    command = launch.command or ""
    wanted = Path(launch.cwd or "", command).absolute() if "/" in command else command
    found = shutil.which(wanted, path=env.get("PATH"))
    if found is None:
        raise NotSent(f"The command `{command}` was not found. Install it, or give its full path.")
    return str(found)
