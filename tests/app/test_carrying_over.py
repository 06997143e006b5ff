"""What a reload keeps, what it replaces, and what it takes from calls that have not begun."""

import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from gateway.upstream.launch.protection import Protected
from gateway.upstream.sandbox.reach import Reach
from tests.app.reloading import only, pid_of
from tests.support.hosts import LEGACY, reason, said
from tests.support.world import SCRIPTED, WAIVER, eventually, tool
from tests.upstream.oauth.peers import Authority
from tests.upstream.oauth.stage import Stage

pytestmark = pytest.mark.slow


def reload(world, *policy, **more):
    before = len(world.policy_events("loaded"))
    world.write_policy(*policy, **more)
    eventually(lambda: world.log().count('"reloaded"') == before)


def test_a_call_that_waits_for_approval_does_not_keep_a_right(world):
    server = world.scripted()
    servers, approval = {"one": server.entry()}, {"wait": "30s"}
    world.start(servers, only("read", "write", approval=approval))
    host = world.host()
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(host.call, "write")
        (held,) = eventually(lambda: world.audit(reason="approval_pending"))
        reload(world, servers, only("read", approval=approval))
        world.run("approvals", "approve", held["approval"], "--yes")
        assert "Call it again" in waiting.result()["content"][0]["text"]
    assert not server.requests()

    reload(world, servers, only("read", "write", approval=approval))
    assert said(host.call("write")) == {}


def test_a_rate_that_is_raised_to_a_shorter_period_has_room_at_once(world):
    servers = {"one": world.scripted().entry()}
    world.start(servers, only("read", rate_limit="1/h"))
    host = world.host()
    assert [reason(host.call("read")) for _ in range(2)] == [None, "rate_limited"]
    reload(world, servers, only("read", rate_limit="1/s"))
    eventually(lambda: reason(host.call("read")) is None, 3)


def test_a_subscription_is_decided_by_the_new_policy_before_its_stream_has_moved(world):
    servers = {"one": world.scripted().entry()}
    world.start(servers, only("read", resources={"one": ["n://old"]}))
    host = world.host(revision=LEGACY)
    with host.stream():
        world.write_policy(servers, only("write", resources={"one": ["n://new"]}))
        world.gateway.send_signal(signal.SIGHUP)
        eventually(lambda: "write" in host.tools())
        replies = [host.request("resources/subscribe", {"uri": f"n://{n}"}) for n in ("old", "new")]
    assert ["result" in each for each in replies] == [False, True]


@pytest.mark.sqlite
def test_a_stream_whose_subscriptions_cannot_be_recorded_again_ends(world):
    world.start({"one": world.scripted().entry()}, only("read", resources={"one": ["n://*"]}))
    host, wanted = world.host(), {"notifications": {"resourceSubscriptions": ["n://a"]}}
    with host.stream(host.message("subscriptions/listen", wanted)) as heard:
        next(heard)
        world.sql(
            "CREATE TRIGGER fault BEFORE INSERT ON audit_records WHEN NEW.kind = 'call' "
            "BEGIN SELECT RAISE(ABORT, 'full'); END"
        )
        world.gateway.send_signal(signal.SIGHUP)
        with ThreadPoolExecutor() as threads:
            last = threads.submit(list, heard)
            try:
                assert last.result(8)[-1]["error"]["data"]["reason"] == "audit_unavailable"
            finally:
                world.gateway.kill()


def test_a_call_in_flight_stays_hashed_when_its_app_stops_hashing(world):
    server = world.scripted()
    servers, approval = {"one": server.entry()}, {"wait": "30s"}
    world.start(servers, only("write", approval=approval, audit_arguments="hashes"))
    with ThreadPoolExecutor() as threads:
        threads.submit(world.host().call, "write", word="confidential")
        (held,) = eventually(lambda: world.audit(reason="approval_pending"))
        reload(world, servers, only("write", approval=approval))
        world.run("approvals", "deny", held["approval"], "--yes")
    assert world.audit(kind="call", reason="approval_denied")
    assert "confidential" not in json.dumps(world.audit())


def test_a_sandbox_that_reaches_a_new_secret_is_replaced(world):
    assert not WAIVER, "this needs Landlock"
    server, other = world.scripted(), world.scripted("other", "http")
    (reached := world.folder / "program/src").mkdir(parents=True)
    script = shutil.copy(SCRIPTED, reached.parent)
    entry = server.entry(args=["-IS", script, str(server.folder)])
    (link := world.folder / "key").symlink_to("elsewhere")
    (world.folder / "elsewhere").write_text("first-0123456789abcdef")
    headers = {"X-Key": f"${{file:{link}}}"}
    world.start({"one": entry, "other": other.entry(prefix="other_", headers=headers)})
    host = world.host()
    pid = pid_of(host)

    (reached / "key").write_text("second-0123456789abcdef")
    (world.folder / "next").symlink_to(reached / "key")
    (world.folder / "next").replace(link)
    eventually(lambda: world.policy_events("retired"))
    assert pid_of(host) != pid
    eventually(lambda: not psutil.pid_exists(pid))


def test_a_sandbox_that_is_still_being_made_is_kept_only_if_nothing_new_is_protected(tmp_path):
    reach = Reach(Protected.of(tmp_path, None, []))
    assert not reach.is_too_wide_for(Protected.of(tmp_path, None, []))
    assert reach.is_too_wide_for(Protected.of(tmp_path, None, ["/run/secrets/new"]))


def test_a_search_finds_what_the_new_policy_lists_and_a_swapped_folder_counts(world):
    tools = [tool("read", "Reads the weather."), tool("write", "Writes the weather.")]
    servers = {"one": world.scripted(tools=tools).entry()}
    link, world.policies = world.policies, world.folder / "first"
    if link.exists():
        link.rename(world.policies)
    link.symlink_to("first")
    world.start(servers, only("read", search=True))
    host = world.host()

    def found():
        return json.dumps(host.call("search_tools", query="weather"))

    assert ("Reads" in found(), "Writes" in found()) == (True, False)
    world.policies = shutil.copytree(world.policies, world.folder / "second")
    world.write_policy(servers, only("write", search=True))
    (world.folder / "next").symlink_to("second")
    (world.folder / "next").replace(link)
    eventually(lambda: world.policy_events("retired"))
    assert ("Reads" in found(), "Writes" in found()) == (False, True)


def test_sign_ins_and_an_issuers_keys_outlast_an_edit_but_not_their_removal(world):
    with Stage(world) as stage:
        host, _ = stage.serve().connected("legacy", "ana")
        first = said(host.call("read"))
        stage.write_policy(limits={"rate": "100/s"})
        eventually(lambda: world.policy_events("retired"))
        assert said(host.call("read")) == first

        stage.servers["legacy"]["oauth"]["scopes"] = ["wider"]
        stage.write_policy()
        eventually(lambda: reason(host.call("read")) == "sign_in_required")

        del stage.servers["inhouse"]
        stage.corp = stage.add(Authority())
        stage.write_policy()
        eventually(lambda: host.post(host.message("tools/list")).status_code == 401)
        assert stage.leaked() == []
        assert '"level":"error"' not in world.log()
