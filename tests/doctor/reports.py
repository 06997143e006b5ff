import json


def examine(world, *options, status):
    """Each subject's findings, as in {"server wiki": "ok: It answers…"}."""
    run = world.run("doctor", "--json", *options, status=status)
    report, found = json.loads(run.stdout), {}
    assert report["ok"] == (status == 0) and not run.stderr
    for check in report["checks"]:
        subject = f"{check['kind']} {check['name']}".strip()
        found[subject] = f"{found.get(subject, '')}\n{check['status']}: {check['message']}".strip()
    return found


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
