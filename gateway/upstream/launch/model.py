"""The keys of a server's entry that say how it is started or reached. Each is declared once."""

from gateway.protocol.jsontext import JSONObject
from gateway.syntax.section import Deferred, Section, key
from gateway.syntax.values import Scalar
from gateway.upstream.launch.grants import Sandbox, Waiver
from gateway.upstream.launch.oauth import OAuth

# The key that chooses each transport, and the keys that go only with it.
TRANSPORTS = {
    "command": ("args", "cwd", "env", "sandbox"),
    "url": ("headers", "oauth", "tls"),
}
# These decide which code answers. Credentials may rotate without review.
PINNED_KEYS = (*TRANSPORTS, "args", "cwd")


class Tls(Section):
    ca: Deferred[str | None] = key(
        None, "The only CAs that are trusted for it, as PEM or a reference."
    )
    cert: Deferred[str | None] = key(
        None, "The client certificate that it alone is shown, and its chain."
    )
    key: Deferred[str | None] = key(None, "That certificate's private key, as a reference.")


class Launch(Section):
    """Its references stay unexpanded until `credentials.resolve` makes a copy to start it with."""

    command: Deferred[str | None] = key(None, "The program that serves over stdio.")
    args: Deferred[list[Scalar]] = key([], "Its arguments.")
    cwd: Deferred[str | None] = key(None, "Its working folder.")
    env: Deferred[dict[str, Scalar]] = key({}, "Its environment, beyond a minimal one.")
    sandbox: Sandbox = key({}, "What its sandbox allows, or false to run it without one.")
    url: Deferred[str | None] = key(None, "The endpoint that serves over HTTP.")
    headers: Deferred[dict[str, Scalar]] = key({}, "Sent with each request to it.")
    oauth: OAuth | None = key(None, "How the gateway gets tokens for it.")
    tls: Tls = key({}, "A private CA and a client certificate for it.")

    @classmethod
    def of(cls, entry: "Launch") -> "Launch":
        """Without the entry's other keys, a change in which restarts nothing."""
        own = {name: getattr(entry, name) for name in cls.model_fields}
        return cls.model_construct(entry.model_fields_set & own.keys(), **own)

    def without_sandbox(self) -> "Launch":
        return self.model_copy(update={"sandbox": Waiver.OPTION}) if self.is_confined else self

    @property
    def is_process(self) -> bool:
        """Whether the gateway runs the server. Otherwise it only connects to it."""
        return bool(self.command)

    @property
    def waiver(self) -> Waiver | None:
        return self.sandbox if self.is_process and isinstance(self.sandbox, Waiver) else None

    @property
    def is_confined(self) -> bool:
        return self.is_process and not self.waiver

    @property
    def is_personal(self) -> bool:
        """Whether each caller reaches the server with a credential of their own."""
        return self.oauth is not None and self.oauth.is_personal

    def pinned(self) -> JSONObject:
        found = {name: getattr(self, name) for name in PINNED_KEYS}
        found["args"] = self.args if self.is_process else None
        return {name: value for name, value in found.items() if value is not None}
