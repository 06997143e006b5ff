"""The three runs. Each returns the load, which has the counts, and the evidence."""

import asyncio
import random
import statistics
import time
from typing import NamedTuple

import psutil

from tests.dependability import faults
from tests.dependability.evidence import Recovery, gather
from tests.dependability.load import Crowd, load_on
from tests.dependability.probe import Probe

MODEST, BUSY = Crowd(24, 0, 0.3), Crowd(20, 160, 0.5)
_SAMPLES = 10


def _silently(_):
    pass


async def fault_run(deployment, seed, *, least_faults, least_calls, longest, crowd, tell=_silently):
    """`longest` is how many seconds a fault may last. The calm before it is a third of that."""
    dice, recoveries = random.Random(seed), []
    async with load_on(deployment, seed) as load:
        probe = await Probe.made(load)
        async with load.running(crowd):
            await probe.until_whole()
            for episode in faults.episodes(dice):
                await asyncio.sleep(dice.uniform(0, longest / 3))
                before = load.failures.total()
                await asyncio.to_thread(faults.inflict, episode, deployment, dice, longest)
                back = await probe.until_whole()
                names = tuple(kind.__name__.replace("_", " ") for kind in episode)
                recoveries.append(Recovery(names, *back, load.failures.total() - before))
                count = sum(len(each.faults) for each in recoveries)
                tell(f"{count} faults, {load.served} calls served; {recoveries[-1]}")
                if count >= least_faults and load.served >= least_calls:
                    break
    return load, _evidence_after_stop(load, recoveries)


async def rolling_restart(deployment, seed, *, rounds, crowd):
    async with load_on(deployment, seed) as load:
        probe = await Probe.made(load)
        await probe.until_whole()
        async with load.running(crowd):
            for replica in deployment.replicas * rounds:
                await asyncio.sleep(1)
                await asyncio.to_thread(replica.stop)
                await asyncio.to_thread(replica.serve)
                await probe.until_whole()
    return load, _evidence_after_stop(load)


class Memory(NamedTuple):
    """A replica's resident bytes: medians of the ends of the first and last fifth of the soak."""

    warm: float
    last: float


async def soak(deployment, seed, *, seconds, reloads, crowd, tell=_silently):
    """Also returns each replica's memory."""
    dice, samples = random.Random(seed), []
    processes = [psutil.Process(each.gateway.pid) for each in deployment.replicas]
    async with load_on(deployment, seed) as load:
        probe = await Probe.made(load)
        async with load.running(crowd):
            began = time.monotonic()
            for number in range(1, reloads + 1):
                await asyncio.to_thread(faults.inflict, [faults.good_policy], deployment, dice, 0.2)
                await probe.until_whole()
                await asyncio.sleep(began + seconds * number / reloads - time.monotonic())
                samples.append([process.memory_info().rss for process in processes])
                tell(f"{number} reloads, {load.served} calls, {[n >> 20 for n in samples[-1]]} MiB")
    memories = [
        Memory(*(statistics.median(part[-_SAMPLES:]) for part in (own[: reloads // 5], own)))
        for own in zip(*samples, strict=True)
    ]
    return load, _evidence_after_stop(load), memories


def _evidence_after_stop(load, recoveries=()):
    for replica in load.deployment.replicas:
        replica.stop()
    return gather(load, recoveries)
