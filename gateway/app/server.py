"""One serving process, from its first policy to its last call."""

import asyncio
import gc
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from gateway import telemetry
from gateway.app.base import Secrets
from gateway.app.editions import running
from gateway.app.plan import Plan, Source
from gateway.app.reloading import Reloader
from gateway.endpoint.site import Site

# With the two that follow, within the ten seconds that Docker allows.
_DRAIN_SECONDS = 7
# Longer than the idle time of common load balancers, so that they close a connection first.
_KEEP_IDLE_SECONDS = 75


class _Server(uvicorn.Server):
    def __init__(self, site: Site) -> None:
        self._site = site
        config = uvicorn.Config(
            site,
            http="httptools",
            ws="none",
            interface="asgi3",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_IDLE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS + 2,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        # uvicorn's own raises the signal again, which would end the process before its clean-up.
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self.handle_exit, number, None)
        yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.gather(self._site.drain(_DRAIN_SECONDS), super().shutdown(sockets))


async def serve(source: Source, first: Plan, listener: socket.socket) -> None:
    reload_asked = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reload_asked.set)
    secrets = Secrets()
    telemetry.start_logging(secrets.redactor)
    async with running(first, secrets) as editions:
        # What exists by now lasts. A call's own objects are freed by counting, so collect rarely.
        gc.freeze()
        gc.set_threshold(20_000)
        policy = first.policy
        telemetry.info("serving", policy=policy.version, apps=[a.url for a in policy.apps.values()])
        reloading = asyncio.create_task(Reloader(source, editions, reload_asked).run())
        try:
            await _Server(editions.site).serve([listener])
        finally:
            reloading.cancel()
            await asyncio.wait([reloading])
    telemetry.info("stopped")
