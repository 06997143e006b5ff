"""Turns a host's entries into drafts. What is not carried over leaves a note."""

import io
import json
import re
import shlex
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from gateway.errors import GatewayError
from gateway.onboarding import bridge, hostfile
from gateway.onboarding.draft import Draft, Unusable, literal, unique
from gateway.onboarding.hostfile import Entry, Expansion
from gateway.onboarding.secrets_file import SecretsFile
from gateway.onboarding.translator import Translator
from gateway.syntax import references
from gateway.upstream.launchers import calls

_DEADLINES = {"startup_timeout_sec": "start_timeout", "tool_timeout_sec": "timeout"}
_MESSAGE_HEADERS = re.compile(r"host|accept|content-(type|length)|mcp-.*", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
# Unlike a path with spaces, it starts with a bare name, or has an option, a root or a `=` later.
_COMMAND_LINE = re.compile(r"^[^/\\\s]+\s|\s(--?\w|/|\w+=)")


def drafts(entries: Sequence[Entry], secrets: SecretsFile) -> list[Draft]:
    # A name is also a pin's file name, and some file systems ignore case.
    taken: set[str] = set()
    found: dict[int, Draft] = {}
    for index, entry in sorted(enumerate(entries), key=lambda e: _valid(e[1].name) != e[1].name):
        found[index] = Draft(unique(_valid(entry.name), lambda name: name.lower() in taken))
        taken.add(found[index].name.lower())
    for index, entry in enumerate(entries):
        draft = found[index]
        if draft.name != entry.name:
            draft.notes.append(f"The host calls it `{entry.name}`.")
        try:
            _Importer(entry, draft, secrets).run()
        except GatewayError as error:
            draft.obstacle = str(error)
    return [found[index] for index in sorted(found)]


def _valid(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name).lstrip("_-")[:60].rstrip("-") or "server"


def _words(command: str, args: list[str]) -> list[str]:
    """People put whole lines in `command`. Only as arguments are their secrets all found."""
    try:
        return [*(shlex.split(command) if _COMMAND_LINE.search(command) else [command]), *args]
    except ValueError:
        raise Unusable("Its `command` has an unclosed quote. Mend the host's file.") from None


class _Importer:
    """Takes each field that it understands out of the entry, so what is left was not carried."""

    def __init__(self, entry: Entry, draft: Draft, secrets: SecretsFile) -> None:
        if not isinstance(entry.fields, dict):
            raise Unusable("Its entry is not an object. Mend the host's file.")
        self._fields = {key: value for key, value in entry.fields.items() if value is not None}
        self._entry, self._draft, self._secrets = entry, draft, secrets
        self._translator = self._translating(entry.expansion)

    def _translating(self, expansion: Expansion) -> Translator:
        return Translator(self._draft, self._secrets, self._entry.workspace, expansion)

    def run(self) -> None:
        draft, fields = self._draft, self._fields
        switches = (fields.pop("disabled", False), not fields.pop("enabled", True))
        if any(switches) or self._entry.is_excluded:
            draft.obstacle = "It is disabled in the host."
        fields.pop("type", None)  # The gateway finds the transport by itself.
        if command := self._text("command"):
            self._command(command, self._list("args"))
        elif url := self._text("httpUrl") or self._text("url") or self._text("serverUrl"):
            self._url(url, self._mapping("headers") | self._mapping("http_headers"))
        else:
            raise Unusable("It has neither `command` nor `url`. Mend the host's file.")
        for theirs, ours in _DEADLINES.items():
            if seconds := self._text(theirs):
                draft.settings[ours] = literal(f"{seconds}s")
        for key in fields.keys() & {"includeTools", "enabled_tools"}:
            draft.only_tools = self._list(key)
        for key in ("excludeTools", "disabled_tools", "disabledTools"):
            draft.hidden_tools += self._list(key)
        if fields:
            draft.notes.append(f"Not carried over: {', '.join(f'`{key}`' for key in fields)}.")

    def _command(self, command: str, args: list[str]) -> None:
        translator, workspace = self._translator, self._entry.workspace
        command, *args = _words(command, args)
        if command.lower() in ("cmd", "cmd.exe") and len(args) > 1 and args[0].lower() == "/c":
            command, *args = _words(args[1], args[2:])
            self._draft.notes.append("Not carried over: `cmd /c`, which only Windows needs.")
        env = self._mapping("env")
        # The sandbox finds the program and installs its package only if nothing wraps it.
        if Path(command).name == "env":
            settings = list(takewhile(_ASSIGNMENT.match, args))
            if (rest := args[len(settings) :]) and not rest[0].startswith("-"):
                env |= dict(setting.split("=", 1) for setting in settings)
                command, *args = rest
        if remote := bridge.parse(command, args, env):
            self._draft.notes += remote.notes
            # The bridge expands variables by itself, whatever its host does.
            if self._entry.expansion is Expansion.NONE:
                self._translator = self._translating(Expansion.BRACED)
            self._url(remote.url, remote.headers)
            return
        packages = {package.index for package in calls.packages(command, args)}
        cwd = self._text("cwd")
        launch = {
            "command": translator.text(command, "command"),
            "args": translator.arguments(args, packages),
            "cwd": self._folder(cwd) if cwd else None,
            "env": self._environment(env),
        }
        # A host starts its servers in the workspace, and the gateway may run anywhere.
        here = {".", "..", *(path.name for path in workspace.glob("*"))}
        paths = (word for index, word in enumerate(args) if index not in packages)
        words = (command if "/" in command else "", *paths)
        if not cwd and any(word.partition("/")[0] in here for word in words):
            launch["cwd"] = literal(str(workspace))
        self._draft.settings |= {key: value for key, value in launch.items() if value}

    def _folder(self, text: str) -> str:
        spelled = self._translator.text(text, "path", lambda _: [])
        if spelled.startswith("~/"):
            return literal(str(Path.home())) + spelled[1:]
        if spelled.startswith("${"):
            return spelled
        return str(Path(literal(str(self._entry.workspace)), spelled))

    def _environment(self, own: dict[str, str]) -> dict[str, str]:
        env = {}
        for name in self._list("env_vars"):
            # Codex forwards these only when they are set.
            env[name] = self._translator.variable(name, "")
        if file := self._text("envFile"):
            path = Path(references.expand(self._folder(file), self._secrets.known))
            try:
                text = hostfile.read_text(path)
            except OSError as error:
                raise Unusable(f"Its `envFile` {path} cannot be read: {error.strerror}.") from None
            as_it_is = self._translating(Expansion.NONE)
            for name, value in dotenv_values(stream=io.StringIO(text), interpolate=False).items():
                if value is not None and name not in own:
                    env[name] = as_it_is.setting(name, value)
            self._draft.notes.append(f"The values of {path} were copied; it is not read again.")
        return env | {name: self._translator.setting(name, value) for name, value in own.items()}

    def _url(self, url: str, given: dict[str, str]) -> None:
        translator = self._translator
        self._draft.settings["url"] = translator.text(url, "url")
        headers = {}
        for name, value in given.items():
            if _MESSAGE_HEADERS.fullmatch(name):
                self._draft.notes.append(f"Not carried over: `{name}`, which the gateway sets.")
            else:
                headers[name] = translator.setting(name, value)
        for name, variable in self._mapping("env_http_headers").items():
            headers[name] = translator.variable(variable)
        if variable := self._text("bearer_token_env_var"):
            headers["Authorization"] = f"Bearer {translator.variable(variable)}"
        if headers:
            self._draft.settings["headers"] = headers

    def _text(self, key: str) -> str:
        return _scalar(key, self._fields.pop(key, ""))

    def _list(self, key: str) -> list[str]:
        if not isinstance(value := self._fields.pop(key, []), list):
            raise Unusable(f"Its `{key}` is not a list. Mend the host's file.")
        return [_scalar(key, item) for item in value]

    def _mapping(self, key: str) -> dict[str, str]:
        if not isinstance(value := self._fields.pop(key, {}), dict):
            raise Unusable(f"Its `{key}` is not an object. Mend the host's file.")
        # A null unsets a variable, and a child inherits none.
        return {name: _scalar(key, item) for name, item in value.items() if item is not None}


def _scalar(key: str, value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise Unusable(f"Its `{key}` has a value that is not text. Mend the host's file.")
    return value if isinstance(value, str) else json.dumps(value)
