"""Starts a probe in a real sandbox. A runtime may let Landlock be seen, and yet not be used."""

import sys
import tempfile
from pathlib import Path

from gateway.doctor.results import Findings, Status
from gateway.upstream.child import run_confined
from gateway.upstream.failures import NotSent
from gateway.upstream.launch.grants import Grants
from gateway.upstream.launch.protection import Protected
from gateway.upstream.sandbox import cell

# The chmod goes through the gateway, which must be able to read the probe's memory for it.
_PROBE = """
import os, socket, sys
for what, attempt in ("read a file outside", lambda: open(sys.argv[1])), ("open a socket", socket.socket):
    try:
        attempt()
    except PermissionError:
        continue
    sys.exit(f"A process in it can {what}.")
try:
    os.chmod(os.environ["HOME"], 0o700)
except OSError as error:
    sys.exit(f"A process in it cannot change the mode of its own files: {error.strerror}.")
"""  # noqa: E501
_CURE = (
    "It needs a writable TMPDIR, /proc, and a kernel and runtime that allow Landlock and a "
    "seccomp listener. Until then, reach servers by `url`."
)


async def findings(is_needed: bool) -> Findings:
    if (fault := await _fault()) is None:
        yield Status.OK, f"It confines a process, with Landlock ABI {cell.abi()}."
    elif is_needed:
        yield Status.FAILED, f"{fault} {_CURE}"
    else:
        yield Status.WARNING, f"No server uses it yet, and none could. {fault} {_CURE}"


async def _fault() -> str | None:
    if not cell.abi():
        return "This machine has no Landlock, or does not let the gateway use it."
    try:
        with tempfile.NamedTemporaryFile() as outside:

            def confine(home: Path) -> cell.Cell:
                argv = [sys.executable, "-IS", "-c", _PROBE, outside.name]
                return cell.Cell(argv, {"HOME": str(home)}, "/", Grants(), Protected(), home)

            status, output = await run_confined(confine, "/")
    except NotSent as error:
        return str(error)
    except OSError as error:
        return f"It cannot be set up: {error.strerror}."
    if status:
        said = output.strip().rpartition("\n")[2].rstrip(".")
        return f"{said or f'A process in it ended with status {status}'}."
    return None
