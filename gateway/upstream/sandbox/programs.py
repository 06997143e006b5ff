"""Finds the files that make up a program, wherever it is installed.

A project folder also holds `.env` files and a host's configuration, so only its code is taken.
A server or an installer may have written the links and files that are consulted here. Those lead
only within the tree that it can write, or to an interpreter that it cannot.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from gateway.upstream.launch.protection import follow, packages, real
from gateway.upstream.launch.sandbox import SCRIPTS

_CODE_FOLDERS = ("lib", "src", "dist", "build")
_INTERPRETER = re.compile(r"(python|pypy|node|bun|deno|ruby|perl|php|java)[\d.]*t?")
_INSTALLATION = ("bin", "lib", "lib64", "libexec", "include", "ssl", "conf", "pyvenv.cfg")
_LOOKS_INSTALLED = ("lib/python*", "lib/pypy*", "lib/node_modules", "lib/ruby", "lib/modules")
_SHIM_SECONDS = 20


class Program:
    """Collects what is read and listed, and mends `env` where a private home would break it."""

    def __init__(self, env: dict[str, str], cwd: Path, writable: Collection[Path] = ()) -> None:
        # These paths are real, and must not be resolved again.
        self.read: set[Path] = set()
        self.listed: set[Path] = set()
        self.links: set[Path] = set()
        self._env, self._cwd = env, cwd
        self._writable, self._packages = writable, real(packages())
        self._seen: set[Path] = set()
        # A version manager runs unconfined, so only the operator's word leads to one.
        self._trusted = set(map(Path, env.get("PATH", "").split(":")))

    def add_command(self, program: Path, args: Sequence[str] = ()) -> Path:
        """Returns the program to run, which for a version manager's shim is what it stands for."""
        self._trusted.add(program.parent)
        program = self._executable(program)
        for word in args:
            with suppress(OSError):
                if (script := real(self._cwd / word)).suffix in SCRIPTS and script.is_file():
                    if reached := self.reach(self._cwd / word):
                        self._script(reached)
                    break
        if "-m" in args:
            self._code_in(self._cwd)
        for folder in filter(None, self._env.get("PYTHONPATH", "").split(":")):
            self._code_in(self._cwd / folder)
        return program

    def reach(self, path: Path, *pointers: Path) -> Path | None:
        """The real path, if its links and the files that named it may lead there."""
        target, links = follow(path)
        self.links.update(links)
        for pointer in pointers:
            file, on_the_way = follow(pointer)
            links += [file, *on_the_way]
        if all(target.is_relative_to(self._tree(step) or "/") for step in links):
            return target
        is_known = _INTERPRETER.fullmatch(target.name) and not self._tree(target)
        return target if is_known and _is_executable(target) else None

    def _tree(self, path: Path) -> Path | None:
        """The widest folder around a real path that a server or an installer can write."""
        around = (*reversed(path.parents), path)
        return next((f for f in around if f in self._writable or f.parent == self._packages), None)

    def _executable(self, path: Path, *pointers: Path) -> Path:
        is_shim = path.parent.name == "shims" and path.parent in self._trusted
        if is_shim and (behind := _behind_shim(path, self._cwd)):
            path = behind
            self._env["PATH"] = f"{path.parent}:{self._env.get('PATH', os.defpath)}"
        target = None if path in self._seen else self.reach(path, *pointers)
        if target is None or not _is_executable(target):
            return path
        self._seen.add(path)
        self.read.add(target)
        roots = {self.reach(each.parent.parent, path, *pointers) for each in (path, target)}
        is_virtual = [self._virtual_environment(root) for root in roots if root]
        if _INTERPRETER.fullmatch(target.name):
            self._installation(target.parent.parent, target)
            if target.name.startswith("python") and not any(is_virtual):
                self._user_packages()
        elif words := _shebang(target):
            self._script(target)
            self._executable(Path(words[0]), target)
            name = next((w for w in words[1:] if not w.startswith("-") and "=" not in w), "")
            if Path(words[0]).name == "env" and (
                found := shutil.which(name, path=self._env.get("PATH"))
            ):
                # Which interpreter a bare name stands for is the operator's word.
                self._executable(Path(found), *(() if _INTERPRETER.fullmatch(name) else [target]))
        return path

    def _installation(self, folder: Path, *pointers: Path) -> None:
        root = self.reach(folder, *pointers)
        if root and any(any(root.glob(pattern)) for pattern in _LOOKS_INSTALLED):
            self.read.update(_unlinked(root / part for part in _INSTALLATION))

    def _virtual_environment(self, root: Path) -> bool:
        pointer = root / "pyvenv.cfg"
        if not (settings := _head(pointer)):
            return False
        self._installation(root)
        self._executable(root / "bin/python")
        for home in re.findall(r"^home *= *(.+)", settings, re.MULTILINE):
            if python := self.reach(Path(home, "python3"), pointer):
                self._installation(python.parent.parent, python)
        if not root.is_relative_to(self._packages):
            self._editable_sources(root)
        return True

    def _editable_sources(self, root: Path) -> None:
        for pointer in root.glob("lib/*/site-packages/*.pth"):
            for folder in re.findall(r"^/.+", _head(pointer), re.MULTILINE):
                self._code_in(Path(folder), pointer)
        for finder in root.glob("lib/*/site-packages/__editable__*finder.py"):
            for package in re.findall(r": '(/[^']+)'", _head(finder)):
                self._code_in(Path(package).parent, finder)

    def _user_packages(self) -> None:
        """What `pip install --user` installed."""
        base = Path.home() / ".local"
        if folders := list(base.glob("lib/python*/site-packages")):
            self.read.update(filter(None, map(self.reach, folders)))
            self._env.setdefault("PYTHONUSERBASE", str(base))

    def _script(self, script: Path) -> None:
        self.read.add(script)
        if script.suffix in SCRIPTS:
            self._code_in(script.parent)
        if script.suffix == ".py":
            return
        for folder in script.parents:
            if (modules := self.reach(folder / "node_modules")) and modules.name == "node_modules":
                self.read.add(modules)
        if root := next((f for f in script.parents if (f / "package.json").is_file()), None):
            self._code_in(root)

    def _code_in(self, path: Path, *pointers: Path) -> None:
        if folder := self.reach(path, *pointers):
            # In a home, `src` and its like hold every project of its owner.
            names = () if real(Path.home()).is_relative_to(folder) else _CODE_FOLDERS
            with suppress(OSError):
                entries = _unlinked(folder.iterdir())
                self.read.update(each for each in entries if each.name in names or _is_code(each))
                self.listed.add(folder)


def _is_code(path: Path) -> bool:
    if path.suffix in (*SCRIPTS, ".so", ".node") or path.name in ("__pycache__", "package.json"):
        return True
    return os.access(path / "__init__.py", os.F_OK)


def _is_executable(path: Path) -> bool:
    return os.access(path, os.X_OK) and path.is_file()


def _unlinked(paths: Iterator[Path]) -> Iterator[Path]:
    return (path for path in paths if not path.is_symlink())


def _head(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return os.fsdecode(file.read(4096).partition(b"\0")[0])
    return ""


def _shebang(path: Path) -> list[str]:
    head = _head(path)
    # Installers start Python this way when its path is too long for a shebang, or has a space.
    if wrapped := re.match(r"#!/bin/sh\n'''exec' ['\"]?(/.+?)['\"]? \"\$0\"", head):
        return [wrapped[1]]
    return head[2:].partition("\n")[0].split() if head.startswith("#!") else []


@cache
def _behind_shim(shim: Path, cwd: Path) -> Path | None:
    """Asks pyenv, asdf, mise or their kin, which need the operator's own home to answer."""
    root = shim.parent.parent
    name = root.name.lstrip(".")
    manager = shutil.which(name, path=f"{root}/bin:{os.environ.get('PATH', os.defpath)}")
    if manager is None:
        return None
    answer = subprocess.run(
        [manager, "which", shim.name],
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_SHIM_SECONDS,
    )
    return None if answer.returncode else Path(os.fsdecode(answer.stdout.strip()))
