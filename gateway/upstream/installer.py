"""Installs a launcher's package once, in a sandbox that has the network and no secret."""

import asyncio
import fcntl
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from gateway import telemetry
from gateway.upstream.child import environment, find, run_confined
from gateway.upstream.failures import NotSent
from gateway.upstream.launch.credentials import Credentials
from gateway.upstream.launch.grants import Grants
from gateway.upstream.sandbox import cell, packages
from gateway.upstream.sandbox.packages import Installation

_LOCK_POLL_SECONDS = 0.05


async def installed(credentials: Credentials) -> Credentials:
    """The same server, started as the installed program where it was started by a launcher."""
    launch, grants = credentials.launch, credentials.launch.sandbox
    if not isinstance(grants, Grants):
        return credentials
    cell.require_support(grants)
    env = environment(launch)
    command = Path(find(launch, env))
    wanted = packages.installation(launch, command, credentials.secrets)
    if wanted is None:
        return credentials
    try:
        await _ensure(wanted, credentials)
        program = await asyncio.to_thread(wanted.installed_program)
    except (OSError, ValueError, LookupError) as error:
        raise NotSent(
            f"Its package cannot be kept in {wanted.folder}: {error}. "
            "Set XDG_CACHE_HOME to a folder that the gateway can write."
        ) from None
    path = ":".join([str(program.parent), str(command.parent), env.get("PATH", "")]).rstrip(":")
    changes = {"command": str(program), "args": [*wanted.args], "env": launch.env | {"PATH": path}}
    return replace(credentials, launch=launch.model_copy(update=changes))


async def _ensure(wanted: Installation, credentials: Credentials) -> None:
    # Both lie beside the folder, where the installer cannot forge them.
    done, lock = (Path(f"{wanted.folder}.{suffix}") for suffix in ("done", "lock"))
    if done.exists() and wanted.folder.exists():
        return
    if fault := credentials.protected.holder_of(wanted.folder):
        raise NotSent(f"The package cache lies in {fault}. Set XDG_CACHE_HOME to another folder.")
    wanted.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    async with _locked(lock):
        if not (done.exists() and wanted.folder.exists()):
            done.unlink(missing_ok=True)
            await asyncio.to_thread(shutil.rmtree, wanted.folder, ignore_errors=True)
            wanted.folder.mkdir()
            await _install(wanted, credentials)
            done.touch()
            telemetry.info("package_installed", folder=str(wanted.folder))


@asynccontextmanager
async def _locked(path: Path) -> AsyncIterator[None]:
    with path.open("a") as file:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await asyncio.sleep(_LOCK_POLL_SECONDS)
        yield


async def _install(wanted: Installation, credentials: Credentials) -> None:
    def confine(home: Path) -> cell.Cell:
        argv, env, helpers = wanted.prepare(home)
        env |= {"HOME": str(home), "TMPDIR": str(home), "LANG": "C.UTF-8"}
        grants, protected = Grants(network=True), credentials.protected
        return cell.Cell(argv, env, str(home), grants, protected, home, helpers, [wanted.folder])

    status, output = await run_confined(confine, str(wanted.folder))
    if status:
        said = " ".join(output.split())
        raise NotSent(
            f"Its package could not be installed: {said} (The sandbox gives an installer no "
            "credentials. Install a private package yourself, and give its program as `command`.)"
        )
