"""Proposes what each server's sandbox must be granted, from what its entry and its tools show."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from subprocess import TimeoutExpired
from urllib.parse import urlsplit

from gateway.onboarding.draft import Draft, literal
from gateway.protocol.catalog import Kind
from gateway.protocol.jsontext import member
from gateway.upstream.launch import sandbox
from gateway.upstream.launch.credentials import Credentials
from gateway.upstream.launch.protection import POLICIES, Protected, real
from gateway.upstream.launchers import calls, images
from gateway.upstream.sandbox import system
from gateway.upstream.sandbox.programs import Program

_PORTS = {
    "http": 80,
    "ws": 80,
    "https": 443,
    "wss": 443,
    "postgres": 5432,
    "postgresql": 5432,
    "mysql": 3306,
    "redis": 6379,
    "rediss": 6379,
    "mongodb": 27017,
    "mongodb+srv": 27017,
}
_DATABASES = (".db", ".sqlite", ".sqlite3", ".duckdb", ".jsonl")
# Unless this variable has a full path, the package stores data beside its code, which is read-only.
_DATA_VARIABLES = {"@modelcontextprotocol/server-memory": "MEMORY_FILE_PATH"}
_NOT_DATA = ("PATH", "HOME", "TMPDIR", "PYTHONPATH", *system.CERTIFICATES)
# These name software that others run too.
_SOFTWARE = re.compile(
    r".*_HOME|VIRTUAL_ENV|CONDA_PREFIX|PYTHON(HOME|USERBASE)|GO(ROOT|PATH)|CLASSPATH|NVM_DIR"
    r"|(NODE|GEM|LIBRARY|LD_LIBRARY)_PATH|(PYENV|RBENV|DOTNET|SDK)_ROOT"
)
_REPOSITORY = re.compile(r"repo(sitory)?_?(path|dir)", re.IGNORECASE)
_MOST_PARTS = 30


class Granter:
    def __init__(
        self, drafts: Sequence[Draft], variables: Mapping[str, str], protected: Protected
    ) -> None:
        programs = {draft.name: _program(draft, variables) for draft in drafts}
        self._protected = replace(protected, programs=programs)
        urls = ((draft.name, draft.settings.get("url")) for draft in drafts)
        self._taken = sandbox.local_ports(urls, variables)

    def from_entry(self, draft: Draft, credentials: Credentials) -> None:
        launch = credentials.launch
        if not launch.command:
            return
        if Path(launch.command).name in images.CONTAINER_TOOLS:
            draft.propose(("sandbox",), False, "only its container confines it")
            return
        call = calls.parse(launch.command, launch.args)
        args = call.args if call else launch.args
        words = [(re.sub(r"^--?[\w-]+=", "", arg), "") for arg in args]
        words += [(value, name) for name, value in launch.env.items() if name not in _NOT_DATA]
        for package in calls.packages(launch.command, launch.args):
            variable = _DATA_VARIABLES.get(package.name or "")
            if variable and not launch.env.get(variable, "").startswith("/"):
                words = [each for each in words if each[1] != variable]
                words.append((_own_data_file(draft, variable), variable))
        for word, variable in words:
            if port := _port(word):
                self._open(draft, port, "it is given an address")
            elif word and not any(secret and secret in word for secret in credentials.secrets):
                self._path(draft, word, launch.cwd, variable)
        if credentials.secrets and "network" not in draft.settings.get("sandbox", {}):
            self._open(draft, 443, "it holds a credential, so it probably calls a service")

    def from_tools(self, draft: Draft) -> None:
        settings = draft.settings
        if "command" not in settings or settings.get("sandbox") is False:
            return
        tools = draft.catalog.of(Kind.TOOL).values()
        names = {n for tool in tools for n in member(member(tool, "inputSchema"), "properties")}
        if any(member(tool, "annotations").get("openWorldHint") is True for tool in tools):
            self._open(draft, 443, "its tools say that they reach outside")
        if "url" in names:
            for port in (80, 443):
                self._open(draft, port, "its tools take a URL")
        if any(map(_REPOSITORY.fullmatch, names)) and "write" not in settings.get("sandbox", {}):
            draft.notes.append("It reaches only the repositories listed under `sandbox`.")
            for found in (*Path.cwd().glob(".git"), *sorted(Path.cwd().glob("[!.]*/.git"))):
                self._grant(draft, "write", real(found.parent), "a repository in this folder")

    def _path(self, draft: Draft, word: str, cwd: str | None, variable: str) -> None:
        if not (cwd or word.startswith(("/", "~/"))):
            return
        path = real(Path(cwd or "", os.path.expanduser(word)))  # noqa: PTH111
        with suppress(OSError):
            if path.is_dir() and _SOFTWARE.fullmatch(variable):
                self._grant(draft, "read", path, f"{variable} names this")
            elif path.is_dir():
                self._grant(draft, "write", path, "it is given this; `read` may be enough")
            elif path.suffix in _DATABASES or variable in _DATA_VARIABLES.values():
                self._data_file(draft, path)
            elif path.is_file() and path.suffix not in sandbox.SCRIPTS:
                self._grant(draft, "read", path, "it is given this; move it to `write` if need be")

    def _data_file(self, draft: Draft, path: Path) -> None:
        """A journal or a new copy is made beside it, so only its whole folder will do."""
        if replace(self._protected, server=draft.name).fault(path.parent, writes=True):
            draft.notes.append(
                f"It cannot write {path}, since that folder holds what no server may reach. "
                "Move the file to a folder of its own, and list that under `sandbox.write`."
            )
        elif path.parent.is_dir():
            self._grant(draft, "write", path.parent, f"it writes {path.name}, and files beside it")

    def _grant(self, draft: Draft, kind: str, path: Path, why: str) -> None:
        parts, writes = [path], kind == "write"
        protected = replace(self._protected, server=draft.name)
        if fault := protected.fault(path, writes=writes):
            hidden = (*protected.places, *(protected.other_programs() if writes else ()))
            parts = [
                part
                for part in sorted(Protected(hidden).carve([path]))
                if not re.search(r"(^|/)\.(?!git$)", str(part.relative_to(path)))
                and not protected.fault(part, writes=writes)
            ]
            parts = parts if len(parts) <= _MOST_PARTS else []
            share = "parts" if parts else "none"
            draft.notes.append(f"It is granted {share} of {path}. As for all of it: {fault}")
        for part in parts:
            if part.name == ".git" and self._holds_policies(part.parent):
                draft.notes.append(
                    f"It is not granted {part}: that holds the history of the policies, and hooks "
                    "that run outside the sandbox. Move the policies out of this repository."
                )
            else:
                _add(draft, kind, literal(str(part)))
                draft.remarks["sandbox", kind, literal(str(part))] = why
        _drop_nested(draft.settings.get("sandbox", {}))

    def _holds_policies(self, folder: Path) -> bool:
        places = self._protected.places
        return any(real(p.path).is_relative_to(folder) for p in places if p.what == POLICIES)

    def _open(self, draft: Draft, port: int, why: str) -> None:
        if port in self._taken:
            draft.notes.append(f"It is not granted port {port}, where `{self._taken[port]}` is.")
        else:
            _add(draft, "network", port)
            draft.remarks.setdefault(("sandbox", "network"), why)


def _program(draft: Draft, variables: Mapping[str, str]) -> set[Path]:
    """The files of a server's program, which no other may be granted to write."""
    if not (command := draft.settings.get("command")):
        return set()
    args, cwd = draft.settings.get("args", []), draft.settings.get("cwd")
    named = sandbox.named_files(command, args, cwd, variables)
    program = Program({"PATH": os.environ.get("PATH", os.defpath)}, Path(cwd or "").absolute())
    # A server that cannot be examined is left out later, with the reason.
    with suppress(OSError, ValueError, TimeoutExpired):
        if named:
            program.add_command(named[0], [*map(str, named[1:]), *args])
    return {*named, *program.read}


def _own_data_file(draft: Draft, variable: str) -> str:
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    file = real(data) / "gateway" / draft.name / "data.jsonl"
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft.propose(("env", variable), literal(str(file)), "its package's folder is read-only")
    draft.notes.append(
        f"Its data will be in {file}, which all its callers share. "
        "What it has stored under the host is not copied."
    )
    return str(file)


def _drop_nested(sandbox: dict[str, list[str]]) -> None:
    """A grant inside a write grant adds nothing."""
    write = set(map(Path, sandbox.get("write", ())))
    for kind in sandbox.keys() & {"read", "write"}:
        sandbox[kind] = [
            path
            for path in sandbox[kind]
            if write.isdisjoint(Path(path).parents) and (kind == "write" or Path(path) not in write)
        ]
        if not sandbox[kind]:
            del sandbox[kind]


def _add(draft: Draft, kind: str, value: str | int) -> None:
    granted = draft.settings.setdefault("sandbox", {}).setdefault(kind, [])
    if value not in granted:
        granted.append(value)


def _port(word: str) -> int | None:
    with suppress(ValueError):
        url = urlsplit(word)
        return (url.port or _PORTS.get(url.scheme)) if url.hostname else None
    return None
