"""What the servers, the hosts and the trail each say happened, and the checks that compare them.

Each check is a pure function that returns what it finds wrong.
"""

import json
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tests.dependability.deployment import FORBIDDEN
from tests.dependability.hosts import HUNG, OK, Call, subject_of

RECOVERY_SECONDS = 5

_AUDIT = (sys.executable, "-m", "gateway", "audit")


class Request(NamedTuple):
    server: str
    tool: str
    tag: str
    subject: str


class Recovery(NamedTuple):
    faults: tuple[str, ...]
    seconds: float
    last_back: str
    # How many errands failed meanwhile, which shows that the faults were felt.
    failures: int


@dataclass(frozen=True)
class Evidence:
    # From the servers: how often each began, and the requests that only answered its question.
    begun: Counter[Request]
    resumed: set[Request]
    cancellations: int
    # From the hosts and their operator, who approves one ticket for a tag at most.
    calls: list[Call]
    approved: set[str]
    recoveries: list[Recovery]
    # From the trail.
    allowed: Counter[Request]
    export: Path
    # What `audit verify` needs beside the export.
    proof: list[str | Path]


def gather(load, recoveries=()):
    """After the replicas have stopped."""
    world = load.deployment.world
    begun, resumed, cancellations = Counter(), set(), 0
    for name, server in load.deployment.servers.items():
        for message in (entry.get("message", {}) for entry in server.heard()):
            cancellations += message.get("method") == "notifications/cancelled"
            if message.get("method") == "tools/call":
                params = message["params"]
                tag = params["arguments"]["tag"]
                request = Request(name, params["name"], tag, subject_of(tag))
                (resumed if "requestState" in params else begun).update([request])
    key = world.run("audit", "key").stdout.strip()
    export = world.folder / "trail.jsonl"
    with export.open("wb") as file:
        command = [*_AUDIT, "export", "--checkpoint", world.folder / "checkpoint.json"]
        assert world.spawn(command, stdout=file).wait() == 0
    return Evidence(
        begun,
        resumed,
        cancellations,
        load.calls,
        load.approved,
        list(recoveries),
        _allowed_in(export),
        export,
        ["--key", key, "--checkpoint", command[-1]],
    )


def _allowed_in(export):
    with export.open("rb") as file:
        return Counter(
            Request(each["server"], each["tool"], each["arguments"]["tag"], each["subject"])
            for each in map(json.loads, file)
            if (each["kind"], each["decision"]) == ("call", "allow")
        )


def unrecorded_calls(evidence):
    seen = evidence.begun | Counter(evidence.resumed)
    return [f"{request} lacks a record" for request in seen - evidence.allowed]


def writes_past_approval(evidence):
    runs = Counter(each.tag for each in evidence.begun.elements() if each.tool == "write")
    return [f"{tag} ran {runs[tag]} times" for tag in runs - Counter(evidence.approved)]


def completed_sets(evidence):
    used = defaultdict(set)
    for request in evidence.begun:
        used[request.subject].add(request.server)
    return [f"{who} reached both" for who, servers in used.items() if servers >= {*FORBIDDEN}]


def misdelivered(evidence):
    """A result must be that of its own call, and from a server that says it ran that call."""
    ran = {request.tag for request in evidence.begun}

    def is_wrong(call):
        has_strangers_words = any(subject_of(tag) != subject_of(call.tag) for tag in call.heard)
        has_wrong_result = call.outcome == OK and (
            call.replied != {call.tag} or call.tag not in ran
        )
        return has_strangers_words or has_wrong_result or call.has_foreign_id

    return [str(call) for call in evidence.calls if is_wrong(call)]


def hung_calls(evidence):
    return [str(call) for call in evidence.calls if call.outcome == HUNG]


def broken_chain(evidence):
    command = [*_AUDIT, "verify", "--export", evidence.export, *evidence.proof]
    verified = subprocess.run(command, capture_output=True, text=True)
    return [verified.stdout + verified.stderr] if verified.returncode else []


def slow_recoveries(evidence):
    return [str(each) for each in evidence.recoveries if each.seconds > RECOVERY_SECONDS]


INVARIANTS = {
    "No call that a server saw lacks its audit record": unrecorded_calls,
    "No write runs unapproved, and no approval twice": writes_past_approval,
    "No forbidden set completes": completed_sets,
    "No reply reaches the wrong caller": misdelivered,
    "No call is left without an answer": hung_calls,
    "The chain verifies": broken_chain,
}
