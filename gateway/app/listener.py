"""The listening socket, which workers share, and how to close it without cutting a connection.

Closing resets the connections that the kernel has completed and nobody has accepted yet. A proxy
may have sent a call on such a one, and does not send that again. So the last process to hold the
socket first has the kernel ignore new attempts, which are refused when they are repeated.
"""

import asyncio
import ctypes
import os
import select
import socket
import struct
import sys
from contextlib import suppress

from gateway.app.certificate import Certificate

_SO_ATTACH_FILTER = 26
# Classic BPF over the TCP header: load the flags, keep SYN and ACK, and drop what is SYN alone.
_IGNORE_SYN = [
    (0x30, 0, 0, 13),
    (0x54, 0, 0, 0x12),
    (0x15, 0, 1, 0x02),
    (6, 0, 0, 0),
    (6, 0, 0, -1),
]
# For handshakes that have begun, within a data centre.
_HANDSHAKE_SECONDS = 0.05


class Listener:
    def __init__(
        self, socket_: socket.socket, workers: int, certificate: Certificate | None
    ) -> None:
        self.socket, self.workers, self.certificate = socket_, workers, certificate
        # Nothing is ever written. It ends when each process has let go of its copy, or has died.
        self._holders, holding = os.pipe()
        self._holding = os.fdopen(holding, "wb")

    async def let_go(self) -> None:
        """Returns when this process can close its socket. Until then, it must go on accepting."""
        self._holding.close()
        if not _is_readable(self._holders):
            return
        # A kernel without filters leaves an instant in which a connection can be reset.
        if sys.platform == "linux":
            with suppress(OSError):
                self._ignore_new_attempts()
                await asyncio.sleep(_HANDSHAKE_SECONDS)
        for _ in range(socket.SOMAXCONN):
            if not _is_readable(self.socket.fileno()):
                return
            await asyncio.sleep(0)

    def close(self) -> None:
        """For the supervisor, which accepts nothing and so must never be the last."""
        self.socket.close()
        self._holding.close()

    def _ignore_new_attempts(self) -> None:
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBi", *i) for i in _IGNORE_SYN))
        program = struct.pack("HP", len(_IGNORE_SYN), ctypes.addressof(code))
        self.socket.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)


def _is_readable(descriptor: int) -> bool:
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return bool(poll.poll(0))
