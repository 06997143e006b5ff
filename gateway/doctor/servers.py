"""Starts or reaches a server as `serve` does, and compares what it says with its pin."""

from gateway import egress
from gateway.config.loader import Loaded
from gateway.doctor.policy import NOT_TRIED, Reading
from gateway.doctor.results import Findings, Status
from gateway.pins import changes
from gateway.policy.snapshot import Server
from gateway.protocol.catalog import Catalog, Kind
from gateway.syntax.problems import PolicyError
from gateway.text import counted
from gateway.upstream.access import Means
from gateway.upstream.dialer import Dialer
from gateway.upstream.failures import UpstreamError
from gateway.upstream.kinds import access_to
from gateway.upstream.launch.model import Launch
from gateway.upstream.personal import PersonalAccess
from gateway.upstream.survey import survey_once

# These say what is served, and not what runs or what it is given.
_HARMLESS_TO_START = ("labels", "read_only", "tools", "prompts", "prefix")
_MOST_NAMED = 5


async def findings(name: str, reading: Reading, loaded: Loaded, web: egress.Web) -> Findings:
    policy, server = loaded.policy, loaded.policy.servers[name]
    try:
        credentials = loaded.credentials([name])[name]
    except PolicyError:
        credentials = None
    if not credentials or reading.has_error_in("servers", name, apart_from=_HARMLESS_TO_START):
        yield NOT_TRIED
        return
    if server.waiver:
        yield Status.WARNING, "It runs without a sandbox, and can read all that the gateway can."
    dialer = Dialer(server, credentials, policy.limits.result_bytes, web.connector)
    access = access_to(name, credentials, Means(policy.public_url, policy.auth.issuers, web))
    dialer = access.as_gateway(dialer)
    try:
        if isinstance(access, PersonalAccess):
            # To use a person's stored sign-in could spend its refresh token, so none is used.
            await access.probe()
            yield (
                Status.OK,
                "It answers, and so does its authorization server. Comparing it with its pin takes "
                f"a person's sign-in: run `gateway pin --check {name}`.",
            )
        else:
            yield _compared(server, credentials.launch, await survey_once(dialer))
    except UpstreamError as error:
        yield Status.FAILED, dialer.redactor.text(str(error))


def _compared(server: Server, launch: Launch, live: Catalog) -> tuple[Status, str]:
    pin = server.pin
    does = (
        "starts in its sandbox" if launch.is_confined else "starts" if launch.waiver else "answers"
    )
    seen = f"It {does}, with {counted(len(live.of(Kind.TOOL)), 'tool')}"
    if pin is None:
        return Status.FAILED, f"{seen}, but has no pin. Run `gateway pin {server.name}`."
    found = [*changes.compare_launch(server), *changes.compare(server, pin.catalog, live)]
    named = [f"{c.verb} {c.kind} {c.name[:80]}" for c in found if not changes.is_withheld(pin, c)]
    if not named:
        return Status.OK, f"{seen}, and matches its pin."
    if rest := named[_MOST_NAMED:]:
        named[_MOST_NAMED:] = [f"and {len(rest):,} more"]
    return (
        Status.FAILED,
        f"{seen}, but differs from its pin: {', '.join(named)}. "
        f"Review that with `gateway pin {server.name}`.",
    )
