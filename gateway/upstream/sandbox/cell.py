"""One sandbox: its private home, its plan on this machine, and the line to its launcher."""

import marshal
import os
import platform
import socket
import stat
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gateway.upstream.failures import NotSent
from gateway.upstream.launch import protection
from gateway.upstream.launch.grants import Grants
from gateway.upstream.launch.protection import Protected
from gateway.upstream.sandbox import launcher, seccomp, supervisor, syscalls, system
from gateway.upstream.sandbox.plan import Abi, Plan, ruleset
from gateway.upstream.sandbox.programs import Program


def abi() -> int:
    """The version of Landlock here, or 0 where there can be no sandbox."""
    is_known = platform.machine() in syscalls.ARCHITECTURES and sys.maxsize > 2**32
    return launcher.landlock_abi() if is_known else 0


def require_support(grants: Grants) -> None:
    if not abi():
        raise NotSent(
            "This machine cannot sandbox it: that takes Linux 5.13 with Landlock switched on, "
            "on x86_64 or aarch64. To let it read all that the gateway can, pass --no-sandbox, "
            "or set `sandbox: false` for this server."
        )
    if grants.network and grants.network is not True and abi() < Abi.TCP:
        raise NotSent(
            "This kernel's sandbox cannot hold it to single ports, which takes Linux 6.7. "
            "Grant `network: true`, or none."
        )


def new_home() -> Path:
    homes = protection.homes()
    homes.mkdir(mode=0o700, exist_ok=True)
    status = homes.lstat()
    # It inherits set-group-ID from a volume that Kubernetes has given an `fsGroup`.
    if status.st_uid != os.geteuid() or status.st_mode & ~stat.S_ISGID != stat.S_IFDIR | 0o700:
        raise NotSent(f"{homes} is not the gateway's alone. Remove it, or set TMPDIR.")
    return Path(tempfile.mkdtemp(dir=homes))


def _granted(grants: Grants, protected: Protected) -> tuple[list[Path], list[Path]]:
    """The real paths to read and to write.

    A running server can swap a path for a link at any time. So each is resolved only once, and the
    launcher opens the very path that was judged, or fails.
    """
    found: dict[str, list[Path]] = {"read": [], "write": []}
    for (kind, index), path, fault in protected.judge(grants):
        if fault:
            raise NotSent(f"`sandbox.{kind}` grants {getattr(grants, kind)[index]}. {fault}")
        found[kind].append(path)
    # A grant inside a write grant adds nothing, and is the server's to replace.
    write = [path for path in found["write"] if set(path.parents).isdisjoint(found["write"])]
    read = [path for path in found["read"] if not any(map(path.is_relative_to, write))]
    for path in (*read, *write):
        if not os.path.exists(path):  # noqa: PTH110
            raise NotSent(f"Its `sandbox` grants {path}, which does not exist. Create it.")
    return read, write


class Cell:
    """Making one reads the disk, and may ask a version manager."""

    def __init__(
        self,
        argv: Sequence[str],
        env: dict[str, str],
        cwd: str | None,
        grants: Grants,
        protected: Protected,
        home: Path,
        helpers: Iterable[Path] = (),
        installs_into: Iterable[Path] = (),
    ) -> None:
        read, write = _granted(grants, protected)
        self._env = dict(env)
        if grants.network and grants.network is not True and abi() < Abi.UDP:
            self._env.setdefault("RES_OPTIONS", "use-vc")  # Look names up over TCP.
        program = Program(self._env, Path(cwd or "").absolute(), protected.writable(grants))
        self._argv = [str(program.add_command(Path(argv[0]), argv[1:])), *argv[1:]]
        for helper in helpers:
            program.add_command(helper)
        if found := protected.other_writer(sorted(program.read | program.links)):
            raise NotSent(
                f"`{found[0]}` can change {found[1]}, which is part of its program. "
                f"Grant `{found[0]}` a narrower folder, or move the program."
            )
        implied = {*program.read, *filter(None, map(program.reach, system.files(self._env)))}
        readable = set(protected.carve(implied))
        # The names in the state folder are no secret, but those in a caller's home may be.
        listed = (p for p in program.listed | implied - readable if protected.may_list(p))
        self.plan = Plan(
            read=(*sorted(readable), *read),
            listed=tuple(sorted(filter(Path.is_dir, listed))),
            write=(home, *map(protection.real, installs_into), *write),
            network=grants.network,
        )

    @contextmanager
    def launching(self) -> Iterator[tuple[list[str], dict[str, Any]]]:
        """The command and the options to spawn it with."""
        machine, version = platform.machine(), abi()
        numbers = syscalls.numbers(machine)
        orders = ruleset(self.plan, version) | {
            "filter": seccomp.compile_filter(machine, version, self.plan.network),
            "numbers": numbers,
            "argv": self._argv,
            "env": self._env,
        }
        ours, theirs = socket.socketpair()
        job = (ours, marshal.dumps(orders), self.plan, numbers)
        threading.Thread(target=supervisor.supervise, args=job, daemon=True).start()
        # The server's own variables, such as LD_PRELOAD, must not act before the sandbox does.
        env = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        with theirs:
            command = [sys.executable, "-IS", launcher.__file__, str(theirs.fileno())]
            yield command, {"env": env, "pass_fds": [theirs.fileno()]}
