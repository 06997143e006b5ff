"""The official conformance suite, through the gateway, against a server of each era."""

import pytest

from tests.external.conformance.hop import hop
from tests.external.conformance.suite import run_suite
from tests.external.fixtures import fixture_entry, whole
from tests.support.world import free_port

# The suite's arguments, and how many scenarios they run, the unscored ones included.
SUITES = {
    "2026-07-28": (("--requirements", "2026-07-28"), 50),
    "2025-11-25": (("--requirements", "2025-11-25"), 33),
    "2025-06-18": (("--suite", "all", "--spec-version", "2025-06-18"), 27),
}
# The scenarios that must fail, by suite and server era.
RULED_OUT = {
    ("2026-07-28", "legacy"): {
        # It expects the server's own key for a question, and legacy questions have none.
        "input-required-result-basic-elicitation",
        # They expect the server to make tasks of an extension that its era does not have.
        "tasks-capability-negotiation",
        "tasks-dispatch-and-envelope",
        "tasks-lifecycle",
        "tasks-mrtr-composition",
        "tasks-mrtr-input",
        "tasks-request-headers",
        "tasks-request-state-removal",
        "tasks-required-task-error",
        "tasks-wire-fields",
    }
}


@pytest.mark.parametrize("era", ["modern", "legacy"])
@pytest.mark.parametrize("suite", SUITES)
def test_the_suite_passes(world, suite, era):
    port = free_port()
    world.start(
        {"fixture": fixture_entry(world, era)},
        {"main": whole("fixture")},
        public_url=f"http://127.0.0.1:{port}",
    )
    token = world.token()
    with hop(f"{world.url}/mcp/main", token, port) as url:
        arguments, count = SUITES[suite]
        scenarios = run_suite(url, *arguments)

    for name, scenario in scenarios.items():
        for check in scenario.failures + scenario.warnings:
            print(name, check)
    assert len(scenarios) == count
    failed = {name for name, scenario in scenarios.items() if not scenario.passed}
    assert failed == RULED_OUT.get((suite, era), set())
    world.run("audit", "verify")
