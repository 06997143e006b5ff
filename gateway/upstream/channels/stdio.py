"""A child process, with one message on each line of its standard input and output."""

import asyncio
from collections import deque
from typing import cast

from gateway import telemetry
from gateway.protocol import jsontext
from gateway.protocol.framing import LineSplitter, Oversize
from gateway.protocol.jsontext import JSONObject
from gateway.redaction import Redactor
from gateway.upstream.channels.base import SharedStream
from gateway.upstream.child import Child
from gateway.upstream.failures import AnswerTooLarge, NotSent, Stale
from gateway.upstream.launch.credentials import Credentials
from gateway.upstream.sandbox import denials
from gateway.upstream.sandbox.plan import Plan

_STDOUT = 1
_LONGEST_LOGGED_LINE = 4096
_LOGGED_LINES_PER_MINUTE = 100
_MOST_UNREAD_BYTES = 64 * 2**20
# An exit and the last output arrive in either order.
_LAST_WORDS_SECONDS = 0.2


class StdioChannel(SharedStream, asyncio.SubprocessProtocol):
    network = ("pipe",)
    _child: Child
    _stdin: asyncio.WriteTransport

    def __init__(self, server: str, limit: int, redactor: Redactor) -> None:
        super().__init__(server, limit)
        self._redactor = redactor
        self._messages = LineSplitter(limit)
        self._stderr = LineSplitter(_LONGEST_LOGGED_LINE)
        self._last_words: deque[bytes] = deque(maxlen=5)
        self._log_budget = telemetry.Budget(_LOGGED_LINES_PER_MINUTE)
        self._unsent: list[bytes] = []
        self._exited = asyncio.Event()
        self._is_ending = False
        self._last_advice = ""

    async def start(self, credentials: Credentials) -> Plan | None:
        """Returns what its sandbox allows, if it has one."""
        self._child = await Child.start(credentials, self)
        self._stdin = cast(asyncio.WriteTransport, self._child.transport.get_pipe_transport(0))
        return self._child.plan

    async def post(self, message: JSONObject) -> None:
        if self._is_ending or self._stdin.is_closing():
            await asyncio.sleep(_LAST_WORDS_SECONDS)
            self._report_end()
            raise Stale(self.ended)
        if self._stdin.get_write_buffer_size() > _MOST_UNREAD_BYTES:
            raise NotSent("It has stopped reading its input.")
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent += jsontext.encode(message), b"\n"

    def _flush(self) -> None:
        """The calls of one commit go in one write."""
        unsent, self._unsent = self._unsent, []
        if unsent and not self._stdin.is_closing():
            self._stdin.write(b"".join(unsent))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd != _STDOUT:
            for line in self._stderr.feed(data):
                self._log("server_stderr", line)
            return
        for line in self._messages.feed(data):
            if isinstance(line, Oversize):
                self.fail_reply(line.ends, AnswerTooLarge(self.limit))
            elif not self.receive(line):
                # A broken reply may hold a caller's data, so only banners are quoted.
                self._log("server_noise", b"(invalid JSON-RPC)" if b'"jsonrpc"' in line else line)
            elif denials.is_failure(line):
                # A reply may hold a caller's data, so its paths stay out of the log.
                self._log_denial(line, with_paths=False)

    def _log_denial(self, line: bytes, *, with_paths: bool) -> None:
        advice = self._advice(self._text(line), with_paths=with_paths)
        if advice and advice != self._last_advice and self._log_budget.allows():
            self._last_advice = advice
            telemetry.warning("sandbox_denial", server=self.server, advice=advice)

    def _advice(self, said: str, *, with_paths: bool) -> str | None:
        plan = self._child.plan if hasattr(self, "_child") else None
        return denials.advice(said, plan, with_paths=with_paths) if plan else None

    def _log(self, event: str, line: bytes | Oversize) -> None:
        # A long line is left out whole: cut short, it could end in half a secret.
        if isinstance(line, Oversize) or len(line) > _LONGEST_LOGGED_LINE:
            line = b"(a long line)"
        if line.strip():
            self._last_words.append(line)
            if self._log_budget.allows():
                telemetry.info(event, server=self.server, line=self._text(line))
                self._log_denial(line, with_paths=True)

    def _text(self, line: bytes) -> str:
        return self._redactor.text(line.decode(errors="replace").strip())

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == _STDOUT:
            self._end_soon()

    def process_exited(self) -> None:
        self._exited.set()
        self._end_soon()

    def _end_soon(self) -> None:
        if not self._is_ending:
            self._is_ending = True
            asyncio.get_running_loop().call_later(_LAST_WORDS_SECONDS, self._report_end)

    def _report_end(self) -> None:
        if self.ended is not None or not hasattr(self, "_child"):
            return
        self.pipe_data_received(2, b"\n")
        status = self._child.transport.get_returncode()
        what = "closed its pipes" if status is None else f"exited with status {status}"
        said = " | ".join(map(self._text, self._last_words))
        advice = self._advice(said, with_paths=True) or self._last_advice
        parts = (f"Its process {what}.", advice, said and f"Its last output: {said}")
        self.end(" ".join(filter(None, parts)))

    async def close(self) -> None:
        await super().close()
        self._flush()
        await self._child.stop(self._exited)
