"""Turns an `npx` or `uvx` command into an installation, and the program that it leaves."""

import json
import os
import re
import shutil
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from gateway import canonical
from gateway.upstream.failures import NotSent
from gateway.upstream.launch import protection
from gateway.upstream.launch.model import Launch
from gateway.upstream.launchers import calls, images
from gateway.upstream.sandbox import registries

_INSTALLERS = {"npx": "npm", "npm": "npm", "uvx": "uv", "uv": "uv"}
_SETTINGS_FILES = ("--userconfig", "--config-file")
_ONLY_FOR_RUNNING = ("-y", "--yes", "--isolated", "-p", "--package", "--from", "--cache")
_BY_HAND = "Install it yourself and give its program as `command`, or set `sandbox: false`."


@dataclass(frozen=True)
class Installation:
    installer: Path
    specs: list[str]
    options: list[str]
    settings_file: str | None
    variables: dict[str, str]
    # None when the package's manifest names the program.
    program: str | None
    args: tuple[str, ...]

    @property
    def folder(self) -> Path:
        """One for each package, so that no install script can reach another's files."""
        sources = {k: v for k, v in self.variables.items() if re.search("(?i)registry|index", k)}
        key = canonical.digest([str(self.installer), self.specs, self.options, sources])
        name = re.sub(r"[^\w.]+", "-", self.specs[0]).strip("-")[:60]
        return protection.packages() / f"{name}-{key[-16:]}"

    def prepare(self, home: Path) -> tuple[list[str], dict[str, str], list[Path]]:
        """The installer's command and environment, and the other programs that it may run."""
        env, folder = dict(self.variables), self.folder
        if self.installer.name == "npm":
            env |= registries.copy_npm(self.installer, self.settings_file, home)
            env["PATH"] = f"{self.installer.parent}:{os.environ.get('PATH', os.defpath)}"
            words = ["install", "--prefix", str(folder), "--no-audit", "--no-fund"]
            return [str(self.installer), *words, *self.options, "--", *self.specs], env, []
        managed = Path.home().glob(".local/share/uv/python/*/bin/python3")
        pythons = [protection.real(sys.executable), *sorted(managed)]
        pythons += [Path(word) for word in self.options if re.fullmatch(r"/.*/python[\d.]*", word)]
        env |= registries.copy_uv(self.settings_file, home) | {
            "PATH": ":".join([*(str(python.parent) for python in pythons), os.defpath]),
            "UV_TOOL_DIR": str(folder / "tools"),
            "UV_TOOL_BIN_DIR": str(folder / "bin"),
            "UV_PYTHON_INSTALL_DIR": str(folder / "python"),
        }
        # Children cannot write bytecode, and would compile it at every start.
        words = ["tool", "install", "--compile-bytecode", "--link-mode=copy"]
        return [str(self.installer), *words, *self.options, "--", *self.specs], env, pythons

    def installed_program(self) -> Path:
        if self.installer.name == "uv":
            found = sorted(self.folder.glob(f"tools/*/bin/{self.program}"))
        else:
            found = [self.folder / "node_modules/.bin" / (self.program or self._npm_program())]
        if not found or not found[0].exists():
            raise NotSent(f"Its package has no program `{self.program}`. Name one that it has.")
        return found[0]

    def _npm_program(self) -> str:
        """As npx chooses: the only one, or the one named after the package."""
        name = min(json.loads((self.folder / "package.json").read_bytes())["dependencies"])
        manifest = json.loads((self.folder / "node_modules" / name / "package.json").read_bytes())
        name, programs = str(manifest.get("name", name)), manifest.get("bin")
        if isinstance(programs, dict) and len(set(map(str, programs.values()))) == 1:
            name = next(iter(programs))
        elif not isinstance(programs, str) and Path(name).name not in (programs or ()):
            raise NotSent("Its package has no one program. Write `npx --package PACKAGE PROGRAM`.")
        return Path(name).name


def installation(launch: Launch, command: Path, secrets: Collection[str]) -> Installation | None:
    """None for a command that is no launcher. Raises NotSent for one that cannot be confined."""
    if command.name in images.CONTAINER_TOOLS:
        raise NotSent(
            f"`{command.name}` cannot run in the sandbox, since what it starts would be outside "
            "it. Set `sandbox: false`, and let the container confine the server."
        )
    call = calls.parse(command.name, launch.args)
    if call is None:
        return None
    if command.name not in _INSTALLERS:
        usual = "npx" if call.registry == "npm" else "uvx"
        raise NotSent(f"The sandbox installs no package for `{command.name}`. Use `{usual}`.")
    if call.doubt:
        raise NotSent(call.doubt[1])
    specs = [package.spec for package in call.packages]
    if call.program is None or any(package.is_local for package in call.packages):
        raise NotSent(f"The sandbox installs only a published package, by its name. {_BY_HAND}")
    tool = _INSTALLERS[command.name]
    installer = shutil.which(tool, path=f"{command.parent}:{os.environ.get('PATH', os.defpath)}")
    if installer is None:
        raise NotSent(f"`{tool}` was not found, and is needed to install its package.")

    def is_public(text: str) -> bool:
        return not any(secret and secret in text for secret in secrets)

    dropped = {*_ONLY_FOR_RUNNING, *_SETTINGS_FILES, "--prefix", "--cache-dir"}
    dropped -= {"-p"} if tool == "uv" else set()
    options = [word for option in call.options if option[0] not in dropped for word in option]
    if not all(map(is_public, (*options, *specs))):
        raise NotSent(f"Its install scripts would see a secret in its `args`. {_BY_HAND}")
    given = next((option[-1] for option in call.options if option[0] in _SETTINGS_FILES), None)
    variables = registries.variables({**os.environ, **launch.env})
    program: str | None = launch.args[call.program]
    if call.packages[0].index == call.program:
        program = None if tool == "npm" else re.split(r"[^\w.-]", specs[0])[0]
    return Installation(
        Path(installer),
        specs,
        options,
        given and str(Path(launch.cwd or "", given)),
        {name: value for name, value in variables.items() if is_public(value)},
        program,
        tuple(call.args),
    )
