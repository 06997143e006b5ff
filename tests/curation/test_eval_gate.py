"""A recorded score follows what the app serves, and gets worse only on purpose."""

import json
import subprocess
import sys

import pytest

from gateway.config import loader
from gateway.curation.evaluation import gate
from tests.support.evals import CHAT, EMAIL, RAIN, TOOLS, WEATHER, Desk

EASY = [(f"Send an email to person {number}", "send_email") for number in range(9)]
# It takes the email case from `send_email`, which stays among the first five.
GREEDY = {"name": "send_an_email_to_ana", "description": "Send an email to Ana. Post in the chat."}


@pytest.fixture
def desk(world):
    desk = Desk(world)
    desk.rewrite(wx=WEATHER)
    desk.run("--accept")
    return desk


def problems(desk):
    policies = desk.world.policies
    found = gate.problems(loader.load(policies, {}), policies)
    return "\n".join(map(str, found)).replace(f"{policies}/", "")


def refusal(desk):
    before = desk.score.read_bytes()
    report = desk.report("--accept", status=1)
    assert (report["accepted"], desk.score.read_bytes()) == (False, before)
    return " ".join(report["objections"])


def edit_score(desk, **changes):
    desk.score.write_text(json.dumps(json.loads(desk.score.read_text()) | changes))


def test_check_fails_from_a_change_until_it_is_accepted(desk):
    desk.world.run("check")
    desk.rewrite(wx={**WEATHER, "description": "Tells the weather forecast."})
    said = desk.world.run("check", status=1).stdout
    assert "apps.desk: What it serves has changed" in said
    assert "`gateway eval desk --accept`" in said
    desk.run("--accept")
    desk.world.run("check")


@pytest.mark.parametrize("app", [{"search": True}, {"instructions": ["office"]}])
def test_all_that_a_model_reads_counts(desk, app):
    desk.rewrite(app, wx=WEATHER)
    assert "What it serves has changed" in problems(desk)
    desk.run("--accept")
    assert not problems(desk)
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    desk.folder.pin("office", [{**TOOLS[0], "inputSchema": schema}, *TOOLS[1:]])
    assert "What it serves has changed" in problems(desk)


def test_order_and_line_endings_do_not_count(desk):
    desk.folder.pin("office", [dict(reversed(each.items())) for each in reversed(TOOLS)])
    desk.ask(CHAT, RAIN, EMAIL)
    recorded = desk.score.read_bytes()
    for path in (desk.cases, desk.score):
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert not problems(desk)
    desk.run("--accept")
    assert desk.score.read_bytes() == recorded


def test_new_cases_need_a_new_score(desk):
    desk.ask(RAIN, EMAIL, CHAT, *EASY)
    assert problems(desk).startswith("evals/desk.jsonl:1: error: The cases have changed")
    desk.run("--accept")
    assert not problems(desk)


def test_neither_file_stands_alone(desk):
    desk.cases.unlink()
    assert "Its cases are gone" in problems(desk)
    desk.score.unlink()
    assert not problems(desk)
    desk.ask(RAIN)
    assert "no recorded score. Run `gateway eval desk --accept`." in problems(desk)


def test_a_set_for_no_app_is_given_the_nearest_name(desk):
    desk.cases.with_name("dessk.jsonl").write_text("")
    expected = "evals/dessk.jsonl:1: error: There is no app `dessk`. Did you mean `desk`?"
    assert problems(desk) == expected


def test_cases_under_another_ending_are_pointed_out(desk):
    desk.score.unlink()
    desk.cases.with_name("README.md").touch()
    desk.cases.rename(desk.cases.with_suffix(".json"))
    assert problems(desk) == "evals/desk.json:1: error: It is not read. Name it `desk.jsonl`."


def test_a_bad_case_is_named_by_its_line(desk):
    desk.cases.write_text(desk.cases.read_text() + "oops\n")
    assert problems(desk).startswith("evals/desk.jsonl:4: error: It is not JSON")


@pytest.mark.parametrize(
    "damage", [{"top1": 0.1}, {"format": 2}, {"results": []}, {"method": 1}, "<<<<<<< HEAD", "[]"]
)
def test_a_damaged_score_is_replaced_only_on_purpose(desk, damage):
    edit_score(desk, **damage) if isinstance(damage, dict) else desk.score.write_text(damage)
    assert "Restore it from git" in problems(desk)
    assert "damaged" in refusal(desk)
    desk.run("--accept", "--allow-worse")
    assert not problems(desk)


def test_a_worse_score_is_recorded_only_on_purpose_and_says_so(desk):
    desk.rewrite(wx=WEATHER, post_message=GREEDY)
    fell = "Top-1 fell from 3 of 3 to 2 of 3."
    assert refusal(desk) == fell
    assert fell in desk.run().stdout
    desk.run("--accept", "--allow-worse")
    desk.run("--accept")
    score = json.loads(desk.score.read_text())
    assert (score["top1"], score["accepted_despite"]) == (2 / 3, [fell])
    desk.rewrite(wx=WEATHER)
    desk.run("--accept")
    assert json.loads(desk.score.read_text())["accepted_despite"] == []


def test_a_worse_top_five_alone_is_refused(desk):
    desk.rewrite(wx=WEATHER, post_message=GREEDY)
    desk.run("--accept", "--allow-worse")
    desk.rewrite({"tools": {"office": ["wx", "post_message"]}}, wx=WEATHER, post_message=GREEDY)
    assert "Top-5 fell from 3 of 3 to 2 of 3." in refusal(desk)


@pytest.mark.parametrize("instead", [[], [(EMAIL[0], "post_message")]])
def test_dropping_or_relabelling_the_lost_case_hides_nothing(desk, instead):
    desk.rewrite(wx=WEATHER, post_message=GREEDY)
    desk.ask(RAIN, CHAT, *instead)
    assert desk.report()["top1"] == 1
    assert "1 recorded case went or changed" in refusal(desk)


def test_easy_new_cases_hide_nothing(desk):
    hard = ("Do the thing", "send_email")
    desk.ask(RAIN, EMAIL, hard)
    desk.run("--accept", "--allow-worse")
    desk.rewrite()
    desk.ask(RAIN, EMAIL, hard, *EASY)
    assert desk.report()["top1"] > 2 / 3
    assert "On the recorded cases, top-1 fell from 2 of 3 to 1 of 3." in refusal(desk)


def test_a_rename_keeps_the_cases(desk):
    desk.rewrite(wx=WEATHER, send_email={"name": "mail"})
    desk.ask(RAIN, (EMAIL[0], "mail"), CHAT)
    assert desk.report("--accept")["accepted"]


def test_the_ranker_cannot_replace_the_score_of_a_model(desk):
    edit_score(desk, method={"kind": "model", "name": "large"})
    desk.rewrite(wx={**WEATHER, "name": "weather"})
    assert "with the model `large`" in problems(desk)
    assert "cannot be compared" in refusal(desk)


def test_a_policy_with_errors_is_measured_but_not_recorded(desk):
    desk.score.unlink()
    desk.rewrite({"tools": {"office": ["*", "missing"]}})
    assert "missing" in desk.run().stderr
    desk.run("--accept", status=1)
    assert not desk.score.exists()


def test_the_gate_loads_neither_the_ranker_nor_a_client():
    code = "import sys, gateway.curation.evaluation.gate; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"gateway.search.ranker", "aiohttp"}.isdisjoint(modules)
