"""A run's figures, as Markdown."""

import statistics
from collections import Counter, defaultdict

from tests.dependability.hosts import OK


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines) + "\n"


def calls(load, evidence):
    crossed = sum(call.has_crossed and call.outcome == OK for call in evidence.calls)
    outcomes = defaultdict(Counter)
    for (kind, outcome), count in load.errands.items():
        outcomes[kind][outcome] = count
    rows = []
    for kind, counts in sorted(outcomes.items()):
        well = counts.pop(OK, 0)
        causes = ", ".join(f"{cause} {count:,}" for cause, count in counts.most_common(6))
        rows.append([kind, f"{well:,}", f"{counts.total():,}", causes])
    return (
        f"Hosts made {len(evidence.calls):,} requests, and {load.served:,} got a server's result. "
        f"Servers began {evidence.begun.total():,} calls, and heard {evidence.cancellations:,} "
        f"cancellations. {crossed:,} results followed an answer through the other replica.\n\n"
    ) + table(["Errand", "Went well", "Did not", "Why not"], rows)


def recoveries(evidence):
    by_kind, rows = defaultdict(list), []
    for each in evidence.recoveries:
        by_kind["two at once" if each.faults[1:] else "".join(each.faults) or "none"].append(each)
    for kind, episodes in sorted(by_kind.items()):
        _, seconds, _, failures = zip(*episodes, strict=True)
        times = (f"{pick(seconds):.1f} s" for pick in (statistics.median, max))
        rows.append([kind, len(episodes), f"{sum(failures):,}", *times])
    return table(["Fault", "Times", "Errands failed", "Median recovery", "Slowest"], rows)


def memory(memories):
    rows = [
        [number, f"{warm / 2**20:.0f} MiB", f"{last / 2**20:.0f} MiB", f"{last / warm - 1:+.1%}"]
        for number, (warm, last) in enumerate(memories, 1)
    ]
    return table(["Replica", "Warm", "At the end", "Change"], rows)


def verdicts(findings):
    rows = [
        [claim, f"BROKEN {len(found)} times: {found[:3]}" if found else "holds"]
        for claim, found in findings.items()
    ]
    return table(["Check", "Verdict"], rows)
