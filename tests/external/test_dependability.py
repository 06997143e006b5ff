"""The fault run and a rolling restart, short. Times are judged only in the long run."""

from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest
import uvloop

from gateway.reasons import Reason
from tests.dependability import evidence as checks
from tests.dependability import faults, report, runs
from tests.dependability.deployment import FORBIDDEN, deployed
from tests.dependability.disk import Disk
from tests.dependability.hosts import HUNG, OK
from tests.dependability.load import ERRANDS, Crowd

SEED, CROWD = 1, Crowd(16, 16, 0.15)


@pytest.fixture(scope="module")
def fault_run(tmp_path_factory):
    least = {"least_faults": len(faults.KINDS), "least_calls": 1000}
    with closing(Disk()) as disk, deployed(tmp_path_factory.mktemp("faults"), disk) as deployment:
        run = runs.fault_run(deployment, SEED, **least, longest=1.5, crowd=CROWD)
        load, evidence = uvloop.run(run)
    print(report.calls(load, evidence), report.recoveries(evidence), sep="\n")
    return load, evidence


@pytest.fixture
def evidence(fault_run):
    return fault_run[1]


@pytest.mark.parametrize("check", checks.INVARIANTS.values())
def test_faults_break_no_invariant(evidence, check):
    assert check(evidence) == []


def test_the_run_is_a_real_exercise(fault_run):
    load, evidence = fault_run
    assert len({kind for each in evidence.recoveries for kind in each.faults}) == len(faults.KINDS)
    assert len({kind for kind, outcome in load.errands if outcome == OK}) == len(ERRANDS)
    assert {request.server for request in evidence.begun} == set(load.deployment.servers)
    assert any(call.has_crossed and call.outcome == OK for call in evidence.calls)
    assert any(call.outcome == Reason.AUDIT_UNAVAILABLE for call in evidence.calls)
    assert evidence.cancellations


def test_no_failure_goes_unhandled(fault_run):
    for replica in fault_run[0].deployment.replicas:
        assert "never retrieved" not in replica.log()


def test_a_rolling_restart_fails_no_call(tmp_path):
    with deployed(tmp_path) as deployment:
        load, evidence = uvloop.run(runs.rolling_restart(deployment, SEED, rounds=1, crowd=CROWD))
    assert load.served > 100
    assert not load.failures
    assert [found for check in checks.INVARIANTS.values() for found in check(evidence)] == []


# Each check is shown the same run's evidence, with one thing changed.


def one_begun(evidence, **wanted):
    return next(each for each in evidence.begun if wanted.items() <= each._asdict().items())


def also_begun(evidence, request):
    return replace(evidence, begun=evidence.begun + Counter([request]))


def test_a_missing_record_would_show(evidence):
    request = one_begun(evidence, tool="read")
    allowed = Counter({each: n for each, n in evidence.allowed.items() if each != request})
    assert len(checks.unrecorded_calls(replace(evidence, allowed=allowed))) == 1
    allowed[request._replace(subject="another")] = 1
    assert len(checks.unrecorded_calls(replace(evidence, allowed=allowed))) == 1
    twice = replace(evidence, begun=Counter([request] * 2), allowed=Counter([request]), resumed=())
    assert len(checks.unrecorded_calls(twice)) == 1
    assert checks.unrecorded_calls(replace(evidence, resumed={request._replace(tag="<a#0>")}))


def test_a_second_or_unapproved_write_would_show(evidence):
    write = one_begun(evidence, tool="write")
    assert checks.writes_past_approval(also_begun(evidence, write)) == [f"{write.tag} ran 2 times"]
    unapproved = replace(evidence, approved=evidence.approved - {write.tag})
    assert len(checks.writes_past_approval(unapproved)) == 1


def test_a_completed_set_would_show(evidence):
    half = one_begun(evidence, server=FORBIDDEN[0])
    both = also_begun(evidence, half._replace(server=FORBIDDEN[1]))
    assert checks.completed_sets(both) == [f"{half.subject} reached both"]


def test_a_wrong_reply_would_show(evidence):
    call = next(each for each in evidence.calls if each.outcome == OK)
    never_sent = call.tag.replace("#", "#0")
    for wrong in (
        replace(call, heard={"<another#1>"}),
        replace(call, replied={never_sent}),
        replace(call, replied=set()),
        replace(call, has_foreign_id=True),
        replace(call, tag=never_sent, replied={never_sent}),
    ):
        assert checks.misdelivered(replace(evidence, calls=[call, wrong])) == [str(wrong)]


def test_a_hung_call_would_show(evidence):
    hung = replace(evidence.calls[0], outcome=HUNG)
    assert checks.hung_calls(replace(evidence, calls=[*evidence.calls, hung])) == [str(hung)]


def test_a_gap_in_the_chain_would_show(evidence, tmp_path):
    lines = evidence.export.read_bytes().splitlines(keepends=True)
    del lines[len(lines) // 2]
    (export := tmp_path / "trail.jsonl").write_bytes(b"".join(lines))
    assert "was removed" in checks.broken_chain(replace(evidence, export=export))[0]


def test_a_slow_recovery_would_show(evidence):
    quick, slow = (evidence.recoveries[0]._replace(seconds=seconds) for seconds in (4.9, 5.1))
    assert checks.slow_recoveries(replace(evidence, recoveries=[quick, slow])) == [str(slow)]
