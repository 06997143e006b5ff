"""Several processes on one state folder answer as one."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from gateway.telemetry import metrics
from gateway.telemetry.board import Board
from tests.support.hosts import Host
from tests.support.world import eventually
from tests.telemetry.scraper import OPEN, SECRET, Scrape, another_worker, scrape

CALL = metrics.CALLS.of("main", "one", "allow", "")


def test_any_worker_answers_for_all_and_a_dead_one_keeps_only_its_counts(world):
    world.env["METRICS_SECRET"] = SECRET
    world.start({"one": world.scripted().entry()}, **OPEN)
    second, port = another_worker(world)
    host = world.host()
    host.call("read")
    with closing(Host(f"http://127.0.0.1:{port}/mcp/main", host.token)) as other:
        for _ in range(2):
            other.result("tools/call", {"name": "read"}, {"host": f"127.0.0.1:{world.port}"})

    def seen_at(port):
        seen = scrape(port)
        return seen.total("gateway_calls_total"), seen.total("gateway_workers")

    eventually(lambda: seen_at(world.port) == (3, 2))
    assert seen_at(port) == (3, 2)
    second.kill()
    second.wait()
    assert seen_at(world.port) == (3, 1)
    assert len(list((world.state / "metrics").iterdir())) == 2


def test_no_count_is_lost_or_goes_back_while_workers_come_and_go(tmp_path):
    def work(_):
        seen = []
        for _ in range(10):
            with closing(Board(tmp_path)) as board:
                seen += [board.post({CALL: 1}, {})[CALL] for _ in range(3)]
        return seen

    with closing(Board(tmp_path)) as lasting, ThreadPoolExecutor(4) as threads:
        lasting.post({}, {})
        seen = list(threads.map(work, range(4)))
    assert all(each == sorted(each) for each in seen)
    assert sorted(count for each in seen for count in each) == list(range(1, 121))
    assert [path.name for path in tmp_path.iterdir()] == ["figures"]


def test_a_new_start_begins_at_zero(tmp_path):
    for _ in range(2):
        with closing(Board(tmp_path)) as board:
            assert board.post({CALL: 1}, {}) == {CALL: 1}


def test_a_damaged_file_is_begun_anew(tmp_path):
    with closing(Board(tmp_path)) as board:
        board.post({CALL: 1}, {})
        (tmp_path / "figures").write_text("damaged")
        assert board.post({CALL: 2}, {}) == {CALL: 2}


def test_a_scrape_is_answered_and_no_count_lost_while_the_file_cannot_be_written(tmp_path):
    with closing(Board(tmp_path)) as board:
        board.post({CALL: 1}, {})
        (tmp_path / "draft").mkdir()
        assert [board.post({CALL: 1}, {})[CALL] for _ in range(2)] == [2, 3]
        (tmp_path / "draft").rmdir()
        assert [board.post({}, {})[CALL] for _ in range(2)] == [3, 3]


def test_each_gauge_is_merged_in_its_own_way(tmp_path):
    series = [each.of("one") for each in (metrics.IN_FLIGHT, metrics.SERVER_UP, metrics.HELD)]
    with closing(Board(tmp_path)) as first, closing(Board(tmp_path)) as second:
        first.post({}, dict(zip(series, (2, 0, 3), strict=True)))
        figures = second.post({}, dict(zip(series, (5, 1, 1), strict=True)))
    assert [figures[each] for each in series] == [7, 0, 3]


def test_five_thousand_tools_share_a_bounded_number_of_series(tmp_path):
    names = [f'tool "{number}"\n\\' for number in range(5000)]
    with closing(Board(tmp_path)) as first, closing(Board(tmp_path)) as second:
        for board, called in ((first, names), (second, names[::-1])):
            figures = board.post({metrics.TOOL_CALLS.of("one", n, "allow"): 1 for n in called}, {})
    seen = Scrape(metrics.Exposition(figures).text().decode())
    assert len(seen.samples) == metrics.MOST_TOOL_SERIES + 1
    assert seen.total("gateway_tool_calls_total") == 10_000
    assert seen.total("gateway_tool_calls_total", tool=names[0]) == 2
