"""Sets the stage, plays the tour, keeps serving if asked, and leaves nothing behind."""

import json
import secrets
import shlex
import signal
import sys
from contextlib import suppress
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

from gateway.demo import screen
from gateway.demo.host import Host
from gateway.demo.stage import COMMAND, WAIVER, Stage, expect
from gateway.demo.steps import SECRETS, Tour, host_of


def run(*, keep_serving: bool) -> None:
    # These then unwind like Ctrl-C, through the clean-up.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    screen.heading("A real gateway, offline, in front of two stand-in servers")
    screen.note("The app `docs` serves ana a private wiki, and `research` serves bo the web.")
    with TemporaryDirectory(prefix="gateway-demo-") as folder:
        stage = _set_stage(Path(folder))
        with stage.running(*COMMAND, "serve", "--port", str(stage.port), *WAIVER) as gateway:
            tour = Tour(stage, host_of(stage, "docs", "ana"), host_of(stage, "research", "bo"))
            stage.await_port(gateway)
            tour.play()
            screen.heading("Every step was checked, and held.")
            if keep_serving:
                with suppress(KeyboardInterrupt):
                    _invite(stage, tour.docs)
                    gateway.wait()
                    expect(False, f"the gateway stopped.\n{stage.log.read_text('utf-8')}")


def _set_stage(folder: Path) -> Stage:
    stage = Stage(folder)
    stage.env |= {name: secrets.token_hex(16) for name in SECRETS.values()}
    stage.env["TMPDIR"] = str(folder)  # The servers' homes go with the folder.
    values = {"url": stage.url, "python": sys.executable}
    quoted = {name: json.dumps(value, ensure_ascii=False) for name, value in values.items()}
    template = Template(Path(__file__).with_name("policy.yaml").read_text("utf-8"))
    (stage.policies / "policy.yaml").write_text(template.safe_substitute(quoted), "utf-8")
    stage.run("pin", "--yes", *WAIVER)
    return stage


def _invite(stage: Stage, host: Host) -> None:
    url = f"{stage.url}/mcp/{host.app}"
    screen.heading("Now connect a host of your own")
    screen.note("Give it this Streamable HTTP URL, and the token as a bearer token:")
    screen.to_copy(f"URL={url}")
    screen.to_copy(f"TOKEN={host.token}")
    screen.note("For Claude Code, paste those two lines into another terminal, and then:")
    screen.to_copy('claude mcp add --transport http demo $URL -H "Authorization: Bearer $TOKEN"')
    screen.note("Ask it to add to a wiki page. Approve the call with the link that it gives you:")
    screen.to_copy(f"{shlex.join([*COMMAND, '--state', str(stage.state)])} approvals approve LINK")
    screen.note("Or decide it in the console, which this link opens once:")
    screen.to_copy(stage.run("login", "--subject", "operator"))
    screen.heading("Serving until Ctrl-C, which removes the demo's folder and keys.")
