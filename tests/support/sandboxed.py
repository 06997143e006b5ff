"""Shell scripts as servers, each run to its end in its sandbox with no gateway."""

import asyncio

from gateway.config import loader
from gateway.upstream import installer
from gateway.upstream.child import Child
from gateway.upstream.failures import NotSent

CANARY = "canary-text"


class Output(asyncio.SubprocessProtocol):
    def __init__(self):
        self.text, self.closed = "", asyncio.Event()

    def pipe_data_received(self, fd, data):
        self.text += data.decode()

    def connection_lost(self, exc):
        self.closed.set()


def load(world, **servers):
    world.write_policy({name: {"labels": [], **entry} for name, entry in servers.items()})
    return loader.load(world.policies, {}, with_pins=False, state=world.state).credentials(servers)


def run(credentials):
    """What the server printed, or why it was not started."""

    async def to_its_end():
        output = Output()
        child = await Child.start(await installer.installed(credentials), output)
        await output.closed.wait()
        await child.stop(output.closed)
        return output.text

    try:
        return asyncio.run(to_its_end())
    except NotSent as error:
        return str(error)


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def shell(path, text="", **grants):
    sandbox = {kind: [str(granted)] for kind, granted in grants.items()}
    return {"command": str(put(path, f"#!/bin/sh\n{text}\n")), "sandbox": sandbox}


def swap(path, target):
    path.rename(path.with_suffix(".old"))
    path.symlink_to(target)
