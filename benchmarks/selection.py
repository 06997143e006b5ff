"""How often the rankers find the right tool, and how fast: python -m benchmarks.selection DATA"""

import argparse
import json
import random
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from gateway.protocol.jsontext import JSONObject
from gateway.search.ranker import Index, Ranker, open_ranker

SETS = ("metatool", "bfcl-live")
HALVES = ("tuning", "unseen")


def tools_of(data: Path, name: str) -> list[JSONObject]:
    tools: list[JSONObject] = json.loads((data / f"selection/{name}.tools.json").read_bytes())
    return tools


def cases_of(data: Path, name: str, half: str) -> list[JSONObject]:
    """Every weight was chosen on the tuning half. The other is for reporting only."""
    lines = (data / f"selection/{name}.cases.jsonl").read_bytes().splitlines()
    random.Random(0).shuffle(lines)
    middle = len(lines) // 2
    return list(map(json.loads, {"tuning": lines[:middle], "unseen": lines[middle:]}[half]))


def accuracy(ranker: Ranker, data: Path, name: str, half: str) -> tuple[float, float]:
    """Top-1 and top-5, in percent."""
    index = ranker.index(tools_of(data, name))
    found = [(case["tool"], index.rank(case["query"], 5)) for case in cases_of(data, name, half)]
    first = sum(tool in names[:1] for tool, names in found)
    listed = sum(tool in names for tool, names in found)
    return 100 * first / len(found), 100 * listed / len(found)


def speed(ranker: Ranker, data: Path, size: int) -> dict[str, str]:
    """On both sets' tools, repeated under other names up to `size`."""
    real = cycle(tool for name in SETS for tool in tools_of(data, name))
    tools = [tool | {"name": f"{tool['name']}_{n}"} for n, tool in enumerate(islice(real, size))]
    cold, warm = (_cpu_ms(partial(ranker.index, tools)) for _ in range(2))
    index = ranker.index(tools)
    queries = [case["query"] for name in SETS for case in cases_of(data, name, "tuning")[:100]]
    times = [_cpu_ms(partial(index.rank, query, 5)) for query in queries]
    # A megabyte of the catalogue's own words.
    hostile = (" ".join(tool["description"] for tool in tools[::-1]) * 50)[: 2**20]
    hostile_ms = median(_cpu_ms(partial(index.rank, hostile, 5)) for _ in range(9))
    return {
        "First index": f"{cold / 1000:.1f} s",
        "Next index": f"{warm / 1000:.1f} s",
        "Median query": f"{median(times):.1f} ms",
        "Slowest query": f"{max(times):.1f} ms",
        "1 MB query": f"{hostile_ms:.1f} ms",
        "p99 wait beside it": f"{_wait_ms(index, hostile):.1f} ms",
    }


def _cpu_ms(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return 1000 * (time.process_time() - began)


def _wait_ms(index: Index, query: str) -> float:
    """How late this thread wakes, in wall time, while another one ranks without a pause."""
    worker = threading.Thread(target=lambda: [index.rank(query, 5) for _ in range(200)])
    worker.start()
    waits = []
    while worker.is_alive():
        due = time.perf_counter() + 0.001
        time.sleep(0.001)
        waits.append(time.perf_counter() - due)
    return 1000 * sorted(waits)[len(waits) * 99 // 100]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds selection/")
    parser.add_argument("--model", help="as the policy's search_model")
    parser.add_argument("--half", choices=HALVES, default="tuning")
    parser.add_argument("--speed", type=int, metavar="TOOLS", help="measure speed instead")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        for model in dict.fromkeys(("none", given.model)):
            ranker = open_ranker(model, Path(cache))
            if given.speed:
                figures = speed(ranker, given.data, given.speed)
            else:
                scores = {name: accuracy(ranker, given.data, name, given.half) for name in SETS}
                figures = {n: f"{a:.1f} / {b:.1f}" for n, (a, b) in scores.items()}
            print(ranker.name, *(f"  {what}: {value}" for what, value in figures.items()), sep="\n")


if __name__ == "__main__":
    main()
