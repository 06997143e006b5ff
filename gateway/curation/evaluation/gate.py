"""What `check` asks of an app with an eval set. It compares hashes, and measures nothing."""

from collections.abc import Iterator
from pathlib import Path

from gateway import canonical
from gateway.config.loader import Loaded
from gateway.curation.evaluation import cases, scores
from gateway.errors import nearest
from gateway.policy import own_tools
from gateway.policy.snapshot import App
from gateway.protocol.catalog import Kind
from gateway.syntax.problems import Place, PolicyError, Problem


def served_digest(app: App) -> str:
    """Covers all that a model reads before it chooses a tool."""
    found = [offer.definition for offer in app.offers[Kind.TOOL].values()] if app.search else []
    listed = own_tools.listed(app)
    return canonical.digest({"listed": listed, "found": found, "instructions": app.instructions})


def problems(loaded: Loaded, policies_folder: Path) -> list[Problem]:
    apps = loaded.policy.apps
    files = _files(policies_folder)
    # Cases saved as `desk.json` would otherwise leave the gate open, and nobody would know.
    found = [
        Problem(Place(str(path), 1), f"It is not read. Name it `{name}{cases.SUFFIX}`.")
        for path in cases.folder_of(policies_folder).glob("*")
        if (name := path.name.partition(".")[0]) in apps and name not in files
    ]
    for name, path in files.items():
        if name in apps:
            found += _of_app(loaded, policies_folder, apps[name])
        else:
            cure = nearest(name, apps) or " Name the file after an app, or delete it."
            found.append(Problem(Place(str(path), 1), f"There is no app `{name}`.{cure}"))
    return sorted(found)


def _files(policies: Path) -> dict[str, Path]:
    """By app. A score counts too, so that losing the cases does not open the gate."""
    return {
        path.name.removesuffix(suffix): path
        for suffix in (scores.SUFFIX, cases.SUFFIX)
        for path in cases.folder_of(policies).glob(f"[!.]*{suffix}")
    }


def _of_app(loaded: Loaded, policies: Path, app: App) -> Iterator[Problem]:
    path = cases.path_of(policies, app.name)
    cure = f"Run `gateway eval {app.name} --accept`."
    if not path.exists():
        place = Place(str(scores.path_of(policies, app.name)), 1)
        yield Problem(place, f"Its cases are gone. Restore {path}, or delete this file too.")
        return
    try:
        current, score = cases.read(path), scores.read(policies, app.name)
    except PolicyError as error:
        yield from error.problems
        return
    if score is None:
        yield Problem(Place(str(path), 1), f"These cases have no recorded score. {cure}")
        return
    if score.method.kind == "model":
        cure = f"{cure[:-1]}, with {score.method}."
    if score.cases_sha256 != cases.digest(current):
        yield Problem(Place(str(path), 1), f"The cases have changed since their score. {cure}")
    if score.served_sha256 != served_digest(app):
        yield loaded.problem(
            ("apps", app.name), f"What it serves has changed since its score was recorded. {cure}"
        )
