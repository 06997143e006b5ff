"""A receiver of streams that can fail as real ones do."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.world import eventually

HIDDEN = "a-secret-part-of-the-url"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        siem, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        status = siem.answer(body)
        siem.posts.append((self.headers, body))
        if status == 200:
            siem.lines += body.decode().split("\n")[:-1]
        if status is not None:
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()


class Siem(ThreadingHTTPServer):
    """`answer` gives the status for a body, or None to hang up. `lines` are those it confirmed."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/{HIDDEN}"
        self.posts, self.lines = [], []
        self.answer = lambda body: 200

    def numbers(self):
        return [json.loads(line)["seq"] for line in self.lines]

    def await_text(self, text, seconds=15):
        eventually(lambda: any(text in line for line in self.lines), seconds)


@contextmanager
def receiving():
    with Siem() as siem:
        threading.Thread(target=siem.serve_forever, args=[0.01], daemon=True).start()
        yield siem
        siem.shutdown()
