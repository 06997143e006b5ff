"""Tells when service is whole again, by asking each replica directly."""

import asyncio
import time

from tests.dependability.deployment import ASKING
from tests.dependability.hosts import OK
from tests.dependability.load import asking
from tests.support.hosts import LEGACY, MODERN

# Longer than this is no slow machine.
_PATIENCE_SECONDS = 90
_AGAIN_SECONDS = 0.1


class Probe:
    def __init__(self, deployment, direct, balanced):
        self._deployment, self._direct, self._balanced = deployment, direct, balanced

    @classmethod
    async def made(cls, load):
        deployment = load.deployment
        direct = [
            {
                app: await load.host(app, "web-probe" if app == "web" else "probe", era, each.url)
                for app in deployment.servers
            }
            for each, era in zip(deployment.replicas, (MODERN, LEGACY), strict=True)
        ]
        balanced = [await load.host(app, "probe", MODERN) for app in ASKING if "stdio" in app]
        return cls(deployment, direct, balanced)

    async def seconds_until_whole(self):
        """Each replica serves the newest policy and every server, and one relays to the other."""
        began = time.monotonic()
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await self.until_reloaded()
            await asyncio.gather(
                *(_until(_reads, host) for hosts in self._direct for host in hosts.values()),
                *(_until(_answers_across, host) for host in self._balanced),
            )
        return time.monotonic() - began

    async def until_reloaded(self):
        await asyncio.gather(*(_until(self._is_newest, hosts["bulk"]) for hosts in self._direct))

    async def _is_newest(self, host):
        return await host.describe("read") == f"Edition {self._deployment.edition}."


async def _reads(host):
    return (await host.call("read", {"tag": host.new_tag()})).outcome == OK


async def _answers_across(host):
    call = await host.call("read", asking(host.new_tag(), 2))
    return call.outcome == OK and call.has_crossed


async def _until(holds, host):
    while not await holds(host):
        await asyncio.sleep(_AGAIN_SECONDS)
