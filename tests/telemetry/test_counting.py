from gateway.audit.records import Record
from gateway.pipeline.metering import count
from gateway.telemetry.metrics import Exposition, Tally
from tests.telemetry.scraper import Scrape


def counted(*records):
    count(tally := Tally(), records)
    return Scrape(Exposition(tally.take()).text().decode())


def test_a_summary_counts_for_all_that_it_stands_for():
    one, summary = ({"event": "sign-in", **more} for more in ({}, {"count": 40}))
    seen = counted(*(Record(kind="auth", decision="deny", detail=each) for each in (one, summary)))
    assert seen.values("gateway_sign_ins_refused_total", event="sign-in") == [41]


def test_a_search_counts_as_a_call_and_a_listing_does_not():
    methods = ("tools/call", "tools/list")
    seen = counted(*(Record(kind="list", app="main", method=method) for method in methods))
    assert seen.values("gateway_calls_total", app="main", decision="allow") == [1]


def test_a_bucket_holds_all_that_took_at_most_its_bound():
    details = [{"status": "complete", "ms": ms} for ms in (5, 6, 400_000)]
    seen = counted(*(Record(kind="outcome", server="one", detail=each) for each in details))
    assert seen.values("gateway_call_duration_seconds_bucket") == [1, *[2] * 11, 3]
    assert seen.values("gateway_call_duration_seconds_sum") == [400.011]
