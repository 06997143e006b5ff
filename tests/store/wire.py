"""A relay in front of PostgreSQL, for the faults of a network."""

import socket
import threading
from contextlib import suppress


class Wire:
    def __init__(self, cluster, url):
        self._port, self._sockets = cluster.port, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        own_port = self._listener.getsockname()[1]
        self.url = url.replace(f":{cluster.port}/", f":{own_port}/") + "?sslmode=disable"
        # The next COMMIT arrives, and its answer does not.
        self.loses_commit = False
        # The sender of these bytes seems to freeze in the middle of their message.
        self.stalls_at = None
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [client, server]
                is_cut = threading.Event()
                for pump in (self._up, self._down):
                    threading.Thread(
                        target=pump, args=(client, server, is_cut), daemon=True
                    ).start()

    def _up(self, client, server, is_cut):
        with suppress(OSError):
            while data := client.recv(65536):
                if self.stalls_at and self.stalls_at in data:
                    server.sendall(data.partition(self.stalls_at)[0])
                    return
                if self.loses_commit and b"COMMIT\0" in data:
                    self.loses_commit = False
                    is_cut.set()
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)

    def _down(self, client, server, is_cut):
        with suppress(OSError):
            while (data := server.recv(65536)) and not is_cut.is_set():
                client.sendall(data)
            client.shutdown(socket.SHUT_RDWR)

    def close(self):
        for each in (self._listener, *self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
