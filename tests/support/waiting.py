"""Ports to listen on, and waiting for things to come true."""

import itertools
import os
import socket
import time
from contextlib import suppress

# Each test process starts at a place of its own.
_PORTS = (12_000 + number % 20_000 for number in itertools.count(os.getpid() * 1009))


def free_port():
    """Below the range from which the kernel picks, so that no connection takes it meanwhile."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", next(_PORTS))) as listener:
            return listener.getsockname()[1]


def eventually(condition, seconds=15):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def await_port(port, process, seconds=30):
    def is_open():
        assert process.poll() is None, f"{process.args} exited with {process.returncode}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    eventually(is_open, seconds)
