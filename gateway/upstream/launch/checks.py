"""What must hold before a server is started at all, or its launch is written to a pin."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from gateway.protocol.mirrors import HTTP_TOKEN
from gateway.syntax.problems import KeyPath, Report
from gateway.syntax.section import deferred_texts
from gateway.upstream.launch import oauth, sandbox
from gateway.upstream.launch.model import PINNED_KEYS, TRANSPORTS, Launch
from gateway.upstream.launch.protection import Protected
from gateway.upstream.launchers.floating import floating
from gateway.urls import split_url

_SET_BY_THE_GATEWAY = ("host", "content-length", "content-type", "transfer-encoding", "accept")
_JUDGED_TOGETHER = ("client_id", "client_secret", "private_key", "issuer", "metadata_url")
# Each with its place in the server's entry.
Faults = Iterator[tuple[KeyPath, str]]


@dataclass(frozen=True, repr=False)
class Surroundings:
    """What else in a policy a launch is judged by."""

    public_url: str
    issuer_urls: Collection[str]
    # The servers that all callers share.
    shared: Collection[str]
    protected: Protected
    variables: Mapping[str, str]


def check(launches: Mapping[str, Launch], around: Surroundings, report: Report) -> None:
    for name, launch in launches.items():
        entry = ("servers", name)
        if report.is_whole(entry, *TRANSPORTS):
            for path, message in faults(launch):
                report.add((*entry, *path), message)
                report.drop((*entry, *(path or ["command"])))
        for path, message in _credential_faults(name, launch, around, report):
            report.add((*entry, *path), message)
    sandbox.check(launches, around.protected, around.variables, report)


def check_version(name: str, launch: Launch, report: Report) -> None:
    if report.is_whole(("servers", name), *PINNED_KEYS):
        for path, cure in floating(launch.command or "", launch.args, launch.env):
            message = f"Without an exact version, unreviewed code can run. {cure}"
            report.add(("servers", name, *path), message)


def faults(launch: Launch) -> Faults:
    """What keeps a server from being started or reached, before or after references expand."""
    chosen = [transport for transport in TRANSPORTS if getattr(launch, transport)]
    if len(chosen) != 1:
        yield (), f"Give either {' or '.join(f'`{each}`' for each in TRANSPORTS)}."
        return
    given = {key for key in launch.model_fields_set if getattr(launch, key)}
    for transport, its_keys in TRANSPORTS.items():
        for key in given.intersection(its_keys).difference(TRANSPORTS[chosen[0]]):
            yield (key,), f"This belongs to a server with `{transport}`."
    tls = {part: text for part, text in launch.tls if text is not None}
    if launch.url and "${" not in launch.url:
        try:
            if split_url(launch.url).scheme != "https" and tls:
                yield ("url",), "With `tls`, the URL starts with https://."
        except ValueError as error:
            yield ("url",), str(error)
    if ("cert" in tls) != ("key" in tls):
        yield ("tls",), "Give both `cert` and `key`. They may name the same file."
    for part, text in tls.items():
        if "${" not in text and "-----" not in text:
            yield ("tls", part), "Give PEM text, or name a PEM file as in `${file:/path}`."
    for name, value in launch.headers.items():
        if not HTTP_TOKEN.fullmatch(name) or not value.isprintable():
            yield ("headers", name), "A header is a name without spaces, and one line of text."
        elif name.lower() in _SET_BY_THE_GATEWAY or name.lower().startswith("mcp-"):
            yield ("headers", name), "The gateway sets this header itself. Remove it."
    yield from (
        (path, "Remove the NUL character.")
        for path, text in deferred_texts(launch).items()
        if "\0" in text
    )
    for name in launch.env:
        if not name or "=" in name or "\0" in name:
            yield ("env", name), "A variable's name is not empty and has no `=`."


def _credential_faults(name: str, launch: Launch, around: Surroundings, report: Report) -> Faults:
    user, has_user, _ = (launch.url or "").partition("//")[2].partition("/")[0].rpartition("@")
    if has_user and not user.endswith("}"):
        cure = "A password here would be written to the pin. Use a reference, as in `${PASSWORD}`."
        yield ("url",), cure
    if launch.oauth is None or not report.is_whole(("servers", name, "oauth"), *_JUDGED_TOGETHER):
        return
    yield from oauth.faults(launch.oauth, around.public_url, around.issuer_urls)
    for header in launch.headers:
        if header.lower() == "authorization":
            yield ("headers", header), "`oauth` sets this header. Keep one of the two."
    if has_user:
        yield ("url",), "A user name in the URL is a second credential beside `oauth`. Remove it."
    if name in around.shared and launch.is_personal:
        cure = f"With `{launch.oauth.grant}`, a session acts for one caller. Remove this."
        yield ("shared",), cure
