from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import msgspec

from gateway.cli.common import (
    folder_options,
    json_option,
    print_json,
    print_table,
    require_known,
    say,
)
from gateway.cli.progress import progress
from gateway.cli.workspace import Workspace
from gateway.curation.evaluation import accepting, cases, findings
from gateway.curation.evaluation.choosers import ByModel, ByRanker
from gateway.curation.evaluation.dialects import DIALECTS
from gateway.curation.evaluation.endpoint import KEY_VARIABLE, Endpoint
from gateway.curation.evaluation.scores import Method
from gateway.curation.evaluation.trial import Chooser, Trial
from gateway.errors import Finding, GatewayError
from gateway.policy.snapshot import App
from gateway.protocol import jsontext
from gateway.protocol.catalog import Kind
from gateway.protocol.jsontext import JSONObject
from gateway.search.ranker import open_ranker
from gateway.syntax.problems import PolicyError
from gateway.text import counted

_NOTES = {
    "ranker": "A ranker is only a proxy for a model. To ask one, pass --model and --endpoint.",
    "model": "Top-5 gives the model five tries, each without the tools that it has chosen before.",
}
_SHOWN = 10


def _parameters(ctx: click.Context, option: click.Parameter, given: Sequence[str]) -> JSONObject:
    parameters: JSONObject = {}
    for name, equals, text in (each.partition("=") for each in given):
        if not equals or name in ("", "model", "messages", "system", "tools", "stream"):
            raise click.BadParameter("Write NAME=VALUE, for a setting such as temperature.")
        try:
            parameters[name] = jsontext.parse(text.encode())
        except ValueError:
            parameters[name] = text
    return parameters


@click.command(epilog=f"An endpoint's key is read from ${KEY_VARIABLE}.")
@click.argument("name", metavar="APP")
@click.option("--accept", is_flag=True, help="Record the score, unless it is worse.")
@click.option("--allow-worse", is_flag=True, help="With --accept: record it even so.")
@click.option("--model", metavar="NAME", help="Ask this model instead of the ranker.")
@click.option("--endpoint", "url", metavar="URL", help="Where it is served, usually ending in /v1.")
@click.option(
    "--api",
    type=click.Choice(list(DIALECTS)),
    metavar="API",
    help=f"{' or '.join(DIALECTS)}.  [default: openai]",
)
@click.option(
    "--parameter",
    "parameters",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_parameters,
    help="Set in each request, as JSON or else as text; null drops it. Repeatable.",
)
@click.option(
    "--concurrency",
    type=click.IntRange(1, 64),
    metavar="N",
    default=4,
    show_default=True,
    help="Requests at a time.",
)
@folder_options
@json_option
def eval(
    name: str,
    accept: bool,
    allow_worse: bool,
    model: str | None,
    url: str | None,
    api: str | None,
    parameters: JSONObject,
    concurrency: int,
    as_json: bool,
) -> None:
    """Measure how often the right tool is chosen, on the cases in evals/APP.jsonl."""
    if allow_worse and not accept:
        raise click.UsageError("--allow-worse goes with --accept.")
    if (model or url or api or parameters) and not (model and url):
        raise click.UsageError("To ask a model, pass both --model and --endpoint.")
    workspace = Workspace.current()
    # A policy that does not load can be studied, but its score would vouch for nothing.
    loaded = workspace.load(tolerant=not accept)
    for problem in loaded.warnings:
        if problem.severity == "error":
            say(str(problem), fg="red", err=True)
    require_known("app", name, loaded.policy.apps)
    app = loaded.policy.apps[name]
    trial = _trial(app, workspace.policies)
    workspace.state.prepare()
    ranker = partial(open_ranker, loaded.policy.search_model, workspace.state.cache / "embeddings")
    chooser: Chooser
    endpoint = None
    if model and url:
        settings = {"temperature": 0} | parameters
        endpoint = Endpoint(url, api or "openai", model, settings, workspace.state)
        chooser = ByModel(endpoint, app, ranker() if app.search else None, concurrency)
    else:
        chooser = ByRanker(ranker())

    with progress("Choosing tools", trial.questions * (1 + trial.is_rewritten)) as tick:
        outcomes = trial.as_served(chooser, tick)
        original = trial.as_pinned(chooser, tick) if trial.is_rewritten else None
    score = trial.score(chooser.method, outcomes)
    old, objections = accepting.compare(workspace.policies, name, score)
    written = None
    if accept and (allow_worse or not objections):
        written = accepting.record(workspace.policies, name, score, old, objections)

    report = {
        "app": name,
        "top1": score.top1,
        "top5": score.top5,
        "cases": len(outcomes),
        "tools": len(trial.offers),
        "method": msgspec.to_builtins(score.method),
        "note": _NOTES[score.method.kind],
        "answers": endpoint and {"asked": endpoint.asked, "cached": endpoint.remembered},
        "original": original and findings.beside(original, outcomes),
        "recorded": old and {"top1": old.top1, "top5": old.top5},
        "objections": objections,
        "accepted": written is not None,
        "unserved": findings.unserved(outcomes, trial.offers),
        "confused": findings.confusions(outcomes),
        "misses": findings.misses(outcomes),
    }
    if as_json:
        print_json(report)
    else:
        _show(report, score.method, written)
    if accept and not written:
        raise Finding("The score was not recorded. To record it even so, add --allow-worse.")


def _trial(app: App, policies: Path) -> Trial:
    if not (path := cases.path_of(policies, app.name)).exists():
        tool = next(iter(app.offers[Kind.TOOL]), "its tool")
        raise GatewayError(
            f"`{app.name}` has no cases yet. Write {path}, with a request and the tool that "
            f'answers it on each line: {{"query": "What a user would ask", "tool": "{tool}"}}'
        )
    try:
        return Trial(app, cases.read(path))
    except PolicyError as error:
        # Exit 1 would read as a worse score.
        raise GatewayError(str(error)) from None


def _show(report: dict[str, Any], method: Method, written: Path | None) -> None:
    size = f"{counted(report['cases'], 'case')} over {counted(report['tools'], 'tool')}"
    say(f"{report['app']}: {size}, by {method}.")
    say(report["note"])
    if answers := report["answers"]:
        say("Answers: {asked:,} asked for, {cached:,} from the cache.".format(**answers))
    say("")
    original = report["original"]
    sides = {"original": original, "rewritten" if original else "served": report}
    sides["recorded"] = report["recorded"]
    print_table(
        ["TOOLS", "TOP-1", "TOP-5"],
        ([side, f"{s['top1']:.1%}", f"{s['top5']:.1%}"] for side, s in sides.items() if s),
    )
    columns = ("line", "tool", "chosen", "query")
    if original:
        _list("Won by the rewrites, with the choice before", original["won"], columns)
        _list("Lost by the rewrites", original["lost"], columns)
    _list("Confused", report["confused"], ("count", "tool", "chosen"))
    _list("Missed", report["misses"], ("line", "tool", "chosen", "rank", "query"))
    _list("Not served, and so missed", report["unserved"], ("tool", "lines", "hint"))
    if report["objections"] or written:
        say("")
    for objection in report["objections"]:
        say(objection, fg="yellow")
    if written:
        say(f"Recorded in {written}. Commit it with the policy.")


def _list(heading: str, rows: list[JSONObject], columns: Sequence[str]) -> None:
    if rows:
        some = f", the first {_SHOWN} of {len(rows):,} (--json has all)" if rows[_SHOWN:] else ""
        say("")
        say(f"{heading}{some}:")
        cells = ([_cell(row[column]) for column in columns] for row in rows[:_SHOWN])
        print_table([column.upper() for column in columns], cells)


def _cell(value: object) -> object:
    text = ", ".join(map(str, value)) if isinstance(value, list) else value
    return f"{text[:79]}…" if isinstance(text, str) and text[80:] else text
