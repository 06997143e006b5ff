"""Host files to drafts. No server is started here."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import GatewayError
from gateway.onboarding import entries, hostfile
from gateway.onboarding.rendering import render
from gateway.onboarding.secrets_file import SecretsFile
from gateway.state import State
from gateway.syntax.references import expand, secret_references

SECRET = "hunter2-swordfish"
RANDOM = "a1B2c3D4e5F6g7H8i9J0"


def imported(folder, content, name="mcp.json"):
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps({"mcpServers": content}))
    secrets = SecretsFile(State(folder / "state"))
    return {draft.name: draft for draft in entries.drafts(hostfile.read(path), secrets)}, secrets


def one(folder, name="mcp.json", **entry):
    drafts, secrets = imported(folder, {"s": entry}, name)
    return drafts["s"], secrets


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '\ufeff// a\r\n{"mcpServers": {/* b */ "s": {"url": "http://h/mcp",},},}'),
        ("a.json", '{"servers": {"s": {"type": "http", "url": "http://h/mcp"}}, "inputs": []}'),
        ("settings.json", '{"mcp": {"servers": {"s": {"url": "http://h/mcp"}}}}'),
        ("settings.json", '{"mcp.servers": {"s": {"url": "http://h/mcp"}}}'),
        ("settings.json", '{"mcpServers": {"s": {"httpUrl": "http://h/mcp"}}}'),
        (".claude.json", '{"projects": {"/p": {"mcpServers": {"s": {"url": "http://h/mcp"}}}}}'),
        ("config.toml", '\ufeff[mcp_servers.s]\r\nurl = "http://h/mcp" # c\r\n'),
    ],
)
def test_every_hosts_file_reads_alike(tmp_path, name, text):
    drafts, _ = imported(tmp_path, text, name)
    assert drafts["s"].settings == {"url": "http://h/mcp"}
    assert drafts["s"].notes == []


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.json", f'{{"servers": {{\n"s": 1\n"{SECRET}": 2}}}}', "a.json:3:1: This is not valid"),
        ("a.json", '{"servers": {\n"s": {},\n"s": {}}}', "a.json:2,3: `s` is set twice"),
        ("a.toml", f"[mcp_servers.s]\nurl = {SECRET}", "line 2"),
        ("a.json", "[" * 5000, "too deeply"),
        ("a.json", "", "has no server"),
        ("a.json", '{"servers": [1]}', "as an object"),
    ],
    ids=range(6),
)
def test_an_error_names_its_line_and_quotes_no_value(tmp_path, name, text, complaint):
    with pytest.raises(GatewayError, match=complaint) as raised:
        imported(tmp_path, text, name)
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    "args",
    [
        ["--api-key", SECRET],
        ["-p", SECRET],
        ["-u", f"ana:{SECRET}"],
        [f"--header=X-Custom: {SECRET}"],
        [f"mongodb://ana:a {SECRET}@db"],
        [f"--token={SECRET}"],
        ["-e", f"ANYTHING={SECRET}"],
        ["--header", f"X-Custom: {SECRET}"],
        [f"postgresql://ana:{SECRET}@db/main"],
        [f"--db=redis://:p@ss/{SECRET}@db"],
        [f"ana:{SECRET}@tcp(db)/main"],
        [f"Server=db;User Id=ana;Password={SECRET};"],
        [f"host=db password={SECRET}"],
        ["--config", json.dumps({"apiKey": SECRET})],
        ["-c", f"serve --password {SECRET} --quiet"],
        [f"https://h/mcp?k={SECRET}"],
        [f"https://{SECRET}@h/mcp"],
        [f"https://h/s/{RANDOM}/mcp"],
        [RANDOM],
    ],
)
def test_a_secret_in_arguments_moves_and_comes_back_exactly(tmp_path, args):
    draft, secrets = one(tmp_path, command="x", args=args)
    assert SECRET not in render([draft]) and RANDOM not in render([draft])
    assert [expand(word, secrets.variables) for word in draft.settings["args"]] == args


@pytest.mark.parametrize(
    ("command", "args", "words"),
    [
        (f"env -i K={SECRET} x 'a b'", ["c"], ["env", "-i", f"K={SECRET}", "x", "a b", "c"]),
        (f"/bin/x -p {SECRET}", [], ["/bin/x", "-p", SECRET]),
        ("cmd", ["/c", f"x -p {SECRET}"], ["x", "-p", SECRET]),
        ("/opt/My App - new/x", ["a"], ["/opt/My App - new/x", "a"]),
    ],
)
def test_a_whole_line_in_command_is_split_but_a_path_is_not(tmp_path, command, args, words):
    draft, secrets = one(tmp_path, command=command, args=args)
    assert SECRET not in render([draft])
    launch = [draft.settings["command"], *draft.settings["args"]]
    assert [expand(word, secrets.variables) for word in launch] == words


def test_variables_that_env_sets_become_the_servers_own(tmp_path):
    draft, secrets = one(tmp_path, command=f"env KEY={SECRET} x --quiet", env={"KEY": "old"})
    assert (draft.settings["command"], draft.settings["args"]) == ("x", ["--quiet"])
    assert expand(draft.settings["env"]["KEY"], secrets.variables) == SECRET
    assert SECRET not in render([draft])


def test_a_line_that_cannot_be_split_is_not_copied(tmp_path):
    draft, _ = one(tmp_path, command=f"x -p '{SECRET}")
    assert "unclosed quote" in draft.obstacle and SECRET not in render([draft])


def test_a_secret_beside_a_variable_or_a_commit_moves_alone(tmp_path):
    source = f"git+https://ana:%s@h/a.git@{'a1' * 20}"
    draft, _ = one(tmp_path, command="uvx", args=[source % SECRET], env={"A": f"${{B}}:{SECRET}"})
    assert draft.settings["args"] == [source % "${S_PACKAGE}"]
    assert draft.settings["env"] == {"A": "${B}${S_A}"}


def test_what_a_reviewer_must_see_stays(tmp_path):
    args = ["-y", "@scope/token-server@1.0.0", "--key-file", "/etc/k", "-p", "80:80", "https://h/a"]
    args += [f"image@sha256:{'a1' * 32}", "--transport=stdio", "--no-auth", "--quiet"]
    env = {"LOG_LEVEL": "debug", "DEBUG": "true", "SITE_URL": "https://h", "EMPTY": ""}
    args += ["--with", "keyring==1.0", "-p", "python3.12"]
    env |= {"AWS_PROFILE": "default", "DATA": "${HOME}/data"}
    draft, secrets = one(tmp_path, command="npx", args=args, env=env)
    assert draft.settings == {"command": "npx", "args": args, "env": env}
    assert not secrets.added


@given(value=st.text(st.characters(exclude_characters="\0", codec="utf-8"), min_size=1))
def test_any_value_survives_the_secrets_file(tmp_path_factory, value):
    folder = tmp_path_factory.mktemp("value")
    draft, secrets = one(folder, "claude_desktop_config.json", command="x", env={"KEY": value})
    secrets.save()
    assert expand(draft.settings["env"]["KEY"], State(folder / "state").secrets()) == value


def test_existing_secrets_stay_and_a_new_name_counts_as_a_secret(tmp_path):
    state = State(tmp_path / "state")
    state.prepare()
    state.secrets_file.write_text("S_KEY=old")
    env = {"KEY": SECRET, "DB_HOST": f"x://a:{SECRET}@h"}
    draft, secrets = one(tmp_path, command="x", env=env)
    secrets.save()
    assert state.secrets() == {"S_KEY": "old", "S_KEY_2": SECRET, "S_DB_HOST_SECRET": SECRET}
    assert all(list(secret_references(text)) for text in draft.settings["env"].values())
    assert state.secrets_file.stat().st_mode & 0o777 == 0o600
    assert not one(tmp_path, command="x", env=env)[1].added


@pytest.mark.parametrize(
    ("name", "word", "spelled"),
    [
        (".mcp.json", "${A} ${B:-b} $C", "${A} ${B:-b} $C"),
        (".mcp.json", "${ ${1+1}", "$${ $${1+1}"),
        (".mcp.json", "$${A}", "${S_DOLLAR}${A}"),
        (".mcp.json", f"${{A_TOKEN:-{SECRET}}}", "${S_ARGUMENT}"),
        (".gemini/settings.json", "$A/${B}", "${A}/${B}"),
        (".vscode/mcp.json", "${env:A} ${input:my-id}", "${A} ${S_MY_ID}"),
        (".cursor/mcp.json", "${userHome}", str(Path.home())),
        ("claude_desktop_config.json", "${A}", "$${A}"),
    ],
)
def test_variables_mean_what_they_mean_to_the_host(tmp_path, name, word, spelled):
    assert one(tmp_path, name, command="x", args=[word])[0].settings["args"] == [spelled]


def test_paths_and_the_env_file_are_found_from_the_workspace(tmp_path):
    (tmp_path / ".env").write_text(f"A='{SECRET}'\nB=1\n")
    entry = {"args": ["./s.py"], "envFile": "${workspaceFolder}/.env", "env": {"B": 2}}
    draft, secrets = one(tmp_path, ".vscode/mcp.json", command="x", **entry)
    assert draft.settings["cwd"] == str(tmp_path)
    assert (draft.settings["env"], secrets.added) == ({"A": "${S_A}", "B": "2"}, {"S_A": SECRET})


def test_codex_keys_become_references(tmp_path):
    text = f"""
        [mcp_servers.a]
        url = "https://h/mcp"
        bearer_token_env_var = "A_TOKEN"
        http_headers = {{X-Key = "{SECRET}"}}
        env_http_headers = {{X-Org = "ORG"}}
        [mcp_servers.b]
        command = "x"
        env_vars = ["B_TOKEN"]
        tool_timeout_sec = 90
        enabled = false
    """
    drafts, _ = imported(tmp_path, text, "config.toml")
    headers = {"X-Key": "${A_X_KEY}", "X-Org": "${ORG}", "Authorization": "Bearer ${A_TOKEN}"}
    assert drafts["a"].settings["headers"] == headers
    env = {"B_TOKEN": "${B_TOKEN:-}"}
    assert drafts["b"].settings == {"command": "x", "env": env, "timeout": "90s"}
    assert "disabled" in drafts["b"].obstacle


def test_a_bridge_becomes_a_url(tmp_path):
    args = ["-y", "mcp-remote@latest", "https://h/mcp", "--header", "Authorization:${A}", "--debug"]
    env = {"A": f"Bearer {SECRET}", "OTHER": "1"}
    draft, secrets = one(tmp_path, "claude_desktop_config.json", command="npx", args=args, env=env)
    headers = {"Authorization": "Bearer ${S_AUTHORIZATION}"}
    assert draft.settings == {"url": "https://h/mcp", "headers": headers}
    assert secrets.added == {"S_AUTHORIZATION": SECRET}
    assert "Not carried over: `--debug`, `OTHER`." in draft.notes


def test_names_are_made_valid_and_a_valid_one_keeps_its_own(tmp_path):
    names = ["my server", "my-server", "My-Server", "日本", "../x"]
    drafts, _ = imported(tmp_path, {name: {"command": "x"} for name in names})
    assert list(drafts) == ["my-server_3", "my-server", "My-Server_2", "server", "x"]


@pytest.mark.parametrize(
    "entry", [3, {}, {"command": ["x"]}, {"command": "x", "args": "a"}, {"command": "x\0"}]
)
def test_a_broken_entry_leaves_its_neighbour_alone(tmp_path, entry):
    drafts, _ = imported(tmp_path, {"bad": entry, "good": {"command": "x", "autoApprove": []}})
    assert "Mend the host's file" in drafts["bad"].obstacle
    assert drafts["good"].obstacle is None
    assert drafts["good"].notes == ["Not carried over: `autoApprove`."]
