"""A stand-in for a proxy, or for whatever ends TLS before a server."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager


@contextmanager
def relay(onward):
    """A loopback port whose connections are joined to others. `onward` returns both ends."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            near, port = onward(self.request)
            with near, socket.create_connection(("127.0.0.1", port)) as far:
                other = {near: far, far: near}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.handle_error = True, lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()
