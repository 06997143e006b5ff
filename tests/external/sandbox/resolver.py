"""Makes itself the resolver of its namespaces, and has a child look a name up in the sandbox."""

import fcntl
import socket
import socketserver
import struct
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from gateway.upstream.launch.grants import Grants
from gateway.upstream.launch.protection import Protected
from gateway.upstream.sandbox import cell

LOOK_UP = """
import socket
try: print(socket.gethostbyname("service.test"))
except OSError: print("unresolved")
"""


def reply(transport, query):
    print(transport, flush=True)
    question = query[12 : query.index(0, 12) + 5]
    record = struct.pack(">HHHIH4B", 0xC00C, 1, 1, 60, 4, 127, 1, 2, 3)
    return query[:2] + struct.pack(">5H", 0x8180, 1, 1, 0, 0) + question + record


def over_udp(request, address, _):
    request[1].sendto(reply("udp", request[0]), address)


def over_tcp(connection, *_):
    answer = reply("tcp", connection.recv(512)[2:])
    connection.sendall(struct.pack(">H", len(answer)) + answer)


fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # Brings loopback up.
settings = Path(tempfile.gettempdir(), "resolv.conf")
settings.write_text("nameserver 127.0.0.1\n")
subprocess.run(["mount", "--bind", settings, "/etc/resolv.conf"], check=True)
for kind, handler in ((socketserver.UDPServer, over_udp), (socketserver.TCPServer, over_tcp)):
    threading.Thread(target=kind(("127.0.0.1", 53), handler).serve_forever, daemon=True).start()

cell.abi = lambda: int(sys.argv[1])
for network in (False, [443]):
    argv, grants = [sys.executable, "-c", LOOK_UP], Grants(network=network)
    confined = cell.Cell(argv, {}, None, grants, Protected(), cell.new_home())
    with confined.launching() as (command, options):
        subprocess.run(command, **options, check=True)
