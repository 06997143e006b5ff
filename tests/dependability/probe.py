"""Tells when service is whole again, by asking each replica directly."""

import asyncio
import time

from tests.dependability.hosts import OK
from tests.dependability.load import asking
from tests.support.hosts import LEGACY, MODERN

# Longer than this is no slow machine.
_PATIENCE_SECONDS = 120
_AGAIN_SECONDS = 0.1


class Probe:
    def __init__(self, deployment, direct, alternating):
        self._deployment, self._direct, self._alternating = deployment, direct, alternating

    @classmethod
    async def made(cls, load):
        deployment, replicas = load.deployment, load.deployment.replicas
        direct = [
            (app, await load.host(app, "web-probe" if app == "web" else "probe", era, [replica]))
            for replica, era in zip(replicas, (MODERN, LEGACY), strict=True)
            for app in deployment.servers
        ]
        orders = (replicas, replicas[::-1])
        alternating = [await load.host("legacy-http", "probe", MODERN, each) for each in orders]
        return cls(deployment, direct, alternating)

    async def until_whole(self):
        """Each replica serves the newest policy and every server, and relays to the other.

        Returns the seconds that this took, and what came back last.
        """
        began = time.monotonic()

        async def until(holds, what, host):
            while not await holds(host):
                await asyncio.sleep(_AGAIN_SECONDS)
            return time.monotonic() - began, what

        async with asyncio.timeout(_PATIENCE_SECONDS):
            listing = (host for app, host in self._direct if app == "bulk")
            await asyncio.gather(*(until(self._is_newest, "policy", host) for host in listing))
            returns = await asyncio.gather(
                *(until(_reads, app, host) for app, host in self._direct),
                *(until(_answers_across, "relay", host) for host in self._alternating),
            )
        return max(returns)

    async def _is_newest(self, host):
        return await host.describe("read") == f"Edition {self._deployment.edition}."


async def _reads(host):
    return (await host.call("read", {"tag": host.new_tag()})).outcome == OK


async def _answers_across(host):
    call = await host.call("read", asking(host.new_tag(), 1))
    return call.outcome == OK
