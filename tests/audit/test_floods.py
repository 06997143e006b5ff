"""A flood costs a bounded number of records, is counted in full, and hides nobody."""

import pytest

from gateway.audit.floods import IN_FULL, MOST_CALLERS, WINDOW_SECONDS, Floods
from gateway.audit.records import Record


class Scene:
    def __init__(self):
        self.now, self.records = 0, []
        self.floods = Floods(self.records.append, lambda: self.now)

    def refuse(self, cause="bad", subject=None, client=None):
        record = Record(kind="auth", subject=subject, decision="deny", detail={"cause": cause})
        return self.floods.note(record, client)

    def total(self):
        self.floods.sweep(is_last=True)
        return sum(record.detail.get("count", 1) for record in self.records)


@pytest.fixture
def scene():
    return Scene()


@pytest.mark.parametrize("pace", [10, 70, 600])
def test_two_days_of_flood_cost_17_records_an_hour_and_lose_none(scene, pace):
    moments = range(0, 48 * WINDOW_SECONDS, pace)
    for scene.now in moments:
        scene.floods.sweep()
        scene.refuse(f"cause {scene.now} " + "x" * 500)
    assert scene.total() == len(moments)
    assert len(scene.records) <= 48 * 17
    assert max(len(str(record.detail)) for record in scene.records) < 2500


def test_the_first_summary_comes_after_a_minute(scene):
    for cause in ["early"] * IN_FULL + ["a", "b", "a"]:
        scene.refuse(cause)
    scene.now = 60
    scene.floods.sweep()
    summary = scene.records[-1]
    assert (summary.decision, summary.detail["count"]) == ("deny", 3)
    assert summary.detail["causes"] == {"a": 2, "b": 1}


def test_no_flood_hides_someone_who_is_known(scene):
    for number in range(2 * MOST_CALLERS):
        scene.refuse()
        scene.refuse("expired", "ana")
        scene.refuse("may not sign in", f"stranger {number}")
    assert scene.refuse("expired", "bo")
    assert scene.refuse("not admitted", "ana")
    assert scene.refuse(client="deploy-bot")
    assert scene.total() == 6 * MOST_CALLERS + 3
    assert len(scene.records) < MOST_CALLERS + 3 * IN_FULL
    (anas,) = (r for r in scene.records if r.subject == "ana" and "count" in r.detail)
    assert anas.detail["count"] == 2 * MOST_CALLERS - IN_FULL


def test_the_next_hour_has_room_for_callers_again(scene):
    for number in range(MOST_CALLERS + IN_FULL):
        scene.refuse("expired", str(number))
    assert not scene.refuse("expired", "late")
    scene.now = WINDOW_SECONDS
    scene.floods.sweep()
    for _ in range(IN_FULL):
        scene.refuse()
    assert scene.refuse("expired", "late")
