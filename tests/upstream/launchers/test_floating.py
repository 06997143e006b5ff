"""Which launches `check` takes for exact. External tests hold these readings against the tools."""

import json
import random
import shlex

import pytest

from gateway.upstream.launchers.floating import floating

HASH, DIGEST = "a" * 40, "sha256:" + "a" * 64


def policy(launch):
    return json.dumps({"servers": {"wiki": {**launch, "labels": []}}})


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("npx -y @scope/server", "@scope/server@1.2.3"),
        ("npx server@latest", "server@1.2.3"),
        ("/usr/bin/npx server@^1.2.3", "server@1.2.3"),
        ("pnpm dlx server@1", "server@1.2.3"),
        ("npx -p a@1.0.0 --package=b run", "`b@1.2.3`"),
        ("uvx --python 3.12 server", "server==1.2.3"),
        ("uvx server>=1.0", "server==1.2.3"),
        ("pipx run server==1.*", "server==1.2.3"),
        ("uvx --from git+https://example.com/a@main server", "commit hash"),
        ("npx -y @scope/server@1.2.3 /srv", None),
        ("uvx --from server[cli]==1.0 run", None),
        ("uvx --from git+https://example.com/a@" + "a" * 40 + " server", None),
        ("npx ./local", None),
        ("npx --cafile /etc/ca.pem server", "server@1.2.3"),
        ("uvx -b ./constraints.txt server", "server==1.2.3"),
        ("npm --yes exec server", "server@1.2.3"),
        ("uv --quiet tool run server", "server==1.2.3"),
        ("uvx --with plugin server==1.0", "plugin==1.2.3"),
        ("uvx --with=a==1.0,b server==1.0", "`b==1.2.3`"),
        ("uvx --with a[x,y]==1.0,b==2.0 server==1.0", None),
        ("uv --directory /srv run --with mcp[cli] mcp run", "mcp[cli]==1.2.3"),
        ("uv --directory /srv run server.py", None),
        ("env A=b npx -y server", "server@1.2.3"),
        ("sh -c 'cd /srv&&exec npx -y server'", "server@1.2.3"),
        ("sh -c 'uvx a==1.0\nbash -c \"uvx b\"'", "b==1.2.3"),
        ("sh -c 'which npx; npx server@1.0.0|tee log'", None),
        ("npx bridge@1.0.0 --stdio 'npx -y server'", "server@1.2.3"),
        ("""server --greeting "it's a 'fine day" """, None),
        ("go run example.com/server@latest", "example.com/server@1.2.3"),
        ("docker run -i --rm example/server:1.0.0", "digest"),
        ("sh -c 'podman run -i example/server'", "digest"),
        ("docker run -i --rm example/server:1.0@sha256:" + "a" * 64, None),
        ("docker exec -i running server", None),
        ("docker exec -i running npm run start", None),
        ("docker mcp gateway run", None),
        ("docker compose run --rm server", None),
        ("docker --context mcp container run --network compose example/server", "digest"),
        ("uv --directory /srv/docker run server.py", None),
        ("server run --engine docker", None),
        ("uv run --package server --with plugin server", "plugin==1.2.3"),
        # What looks exact, and is a tag or a branch.
        ("npx server@1.2.3-a_b", "server@1.2.3"),
        ("npx server@1.2.3-a..b", "server@1.2.3"),
        ("npx server@1.2.99999999999999999", "server@1.2.3"),
        (f"npx server@{HASH}", "server@1.2.3"),
        (f"npx github:a/b#{HASH}-next", "commit hash"),
        (f"npx https://example.com/a.tgz#{HASH}", "commit hash"),
        (f"uvx --from git+https://example.com/a#{HASH} server", "commit hash"),
        (f"uvx --from git+https://example.com/a@{HASH}/next server", "commit hash"),
        ("npx ./a@example.com:b", "commit hash"),
        ("npx '~server'", "commit hash"),
        ("npx a@npm:server", "`a@npm:server@1.2.3`"),
        ("npx a@github:b/c", "commit hash"),
        # Options that move or name the package.
        ("npx --tag a@1.0.0 server", "`--tag`"),
        ("npx --yes=server a@1.0.0", "`--yes`"),
        ("npx -package=server a@1.0.0", "`-package`"),
        ("npx --no-browser a@1.0.0 server", "`--no-browser`"),
        ("npx --no-fund a@1.0.0 --package=server", "server@1.2.3"),
        ("npx --no server b -p a@1.0.0", "server@1.2.3"),
        ("npx --noproxy=x server -p a@1.0.0", "server@1.2.3"),
        ("npm exec a@1.0.0 --package=server", "server@1.2.3"),
        ("npm exec a@1.0.0 --port 80", "Put `--` before"),
        ("npm --tag next exec server", "`--tag`"),
        ("npm exec server -p a@1.0.0", "`-p`"),
        ("npm exe server", "server@1.2.3"),
        ("pnx server", "server@1.2.3"),
        ("bunx --registry https://example.com/a.tgz a@1.0.0", "`--registry`"),
        ("npx pnpm@9.0.0 dlx server", "server@1.2.3"),
        ("npx '--call=npx server'", "server@1.2.3"),
        ("uvx -wplugin server==1.0", "plugin==1.2.3"),
        ("uvx -qw a==1.0 server", "`-qw`"),
        ("uvx --with 'a>=1,<2' server==1.0", "`a==1.2.3`"),
        ("uvx --overrides o.txt server==1.0", "`--overrides`"),
        ("pipx run --sp=server a==1.0", "`--sp`"),
        ("pipx run --pip-args=plugin server==1.0", "`--pip-args`"),
        ("env NPM_CONFIG_PACKAGE=server npx a@1.0.0", "not in a variable"),
        ("sh -c 'cd /; UV_OVERRIDE=o.txt uvx a==1.0'", "not in a variable"),
        (f"docker run example/server a@{DIGEST}", "docker pull example/server "),
        (f"docker run -ie a@{DIGEST} example/server", "docker pull example/server "),
        ("docker -c exec run -eA=b --name=c -p 80:80 example/server", "pull example/server "),
        # Honest ones.
        ("npx -y server@v1.2.3-rc.1+b2 --package=x", None),
        ("npx --yes=true --@a:registry=https://example.com a@npm:@a/b@1.0.0", None),
        ("npx --proxy http://proxy --no-fund -y server@1.0.0 --port 80", None),
        ("npm exec -y server@1.0.0 -- --port 80", None),
        (f"npx github:a/b#{HASH}", None),
        (f"npx a@git+ssh://git@example.com/a.git#{HASH}", None),
        ("pnpm --allow-build=esbuild dlx server@1.0.0 --port 80", None),
        ("bunx --bun server@1.0.0", None),
        ("uvx -qq -p3.12 --python-preference only-system server===1.0", None),
        ("uvx --with 'a == 1.0, b==2.0' server@v1.0", None),
        (f"uvx --from 'a[x] @ git+ssh://git@example.com/a@{HASH}#subdirectory=b' a", None),
        ("uvx --from .[cli] server", None),
        ("uv run --frozen --no-dev -m server --with x", None),
        ("npm --tag next start", None),
        ("npx -y --min-release-age=7 --engine-strict --include=optional server@1.0.0", None),
        (f"npx -y --allow-git=root github:a/b#{HASH}", None),
        ("uvx --trusted-host pypi.example server==1.0", None),
        ("uv run --inexact server", None),
        (f"podman run -it --read-only -v /a:/b -e A example/server@{DIGEST} --port 80", None),
    ],
)
def test_a_launcher_needs_an_exact_version(folder, line, cure):
    command, *args = shlex.split(line)
    launch = {"command": command, "args": args}
    folder.pin("wiki", launch=launch)
    problems = folder.check(policy(launch))
    assert [cure in each for each in problems] == [True] * bool(cure)


def test_each_package_in_a_list_gets_its_own_advice(folder):
    launch = {"command": "uvx", "args": ["--with", "a,b[x,y],c==1.0", "server==1.0"]}
    folder.pin("wiki", launch=launch)
    advice = [problem.split("`")[1] for problem in folder.check(policy(launch))]
    assert advice == ["a==1.2.3", "b[x,y]==1.2.3"]


@pytest.mark.parametrize("name", ["npm_config_package", "NPM_CONFIG_CALL", "UV_OVERRIDE"])
def test_no_variable_chooses_the_package_since_no_pin_holds_it(folder, name):
    launch = {"command": "npx", "args": ["server@1.0.0"]}
    folder.pin("wiki", launch=launch)
    assert f"env.{name}" in folder.problem(policy(launch | {"env": {name: "other"}}))


def test_any_arguments_are_read_and_each_finding_names_one_of_them():
    pieces = ["npx", "npm", "x", "uvx", "uv", "run", "docker", "-c", "--with", "-p", "@latest"]
    pieces += [*"=-'\"\\;(`,[]a  \n\x0b\u00a0"]
    chance = random.Random(7)
    for _ in range(2000):
        args = ["".join(chance.choices(pieces, k=chance.randint(0, 3))) for _ in range(4)]
        for (_, index), _ in floating(chance.choice(["npx", "uv", "sh", "docker"]), args, {}):
            assert 0 <= index < len(args)
