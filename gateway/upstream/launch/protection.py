"""The places that no sandbox may reach, whatever it is granted."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import gateway
from gateway.upstream.launch.grants import Grants

_NARROW = "Grant a narrower folder"
_MOST_LINKS = 40
POLICIES = "the policies"


def real(path: Path | str) -> Path:
    """Unlike `resolve`, it does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def follow(path: Path | str) -> tuple[Path, list[Path]]:
    """The real path, and where each link on the way lies. Both come from one look at the disk."""
    here, pending = Path("/"), list(Path(path).absolute().parts)
    links: list[Path] = []
    while pending:
        step = pending.pop(0)
        if step.startswith("/") or step == "..":
            here = here.parent if step == ".." else Path("/")
            continue
        here /= step
        with suppress(OSError):
            if len(links) < _MOST_LINKS:
                pending[:0] = here.readlink().parts
                links.append(here)
                here = here.parent
    return here, links


def homes() -> Path:
    return real(tempfile.gettempdir()) / f"gateway-homes-{os.geteuid()}"


def packages() -> Path:
    return real(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gateway/packages"


@dataclass(frozen=True)
class Place:
    path: Path
    what: str
    cure: str


@dataclass(frozen=True)
class Protected:
    """Links are resolved at each use, since they can change under a running gateway."""

    places: tuple[Place, ...] = ()
    # By server: what it is granted to write, and the files that it runs.
    writes: Mapping[str, Iterable[str]] = field(default_factory=dict)
    programs: Mapping[str, Iterable[Path]] = field(default_factory=dict)
    # The server whose sandbox is judged.
    server: str | None = None

    @classmethod
    def of(cls, policies: Path, state: Path | None, secret_files: Iterable[str]) -> "Protected":
        folders = [(policies, POLICIES, "--policies"), (state, "the state folder", "--state")]
        places = [Place(homes(), "the homes of other processes", f"{_NARROW}.")]
        for folder, what, option in folders:
            if folder is not None:
                cure = f"{_NARROW}, or move {what} elsewhere and pass {option}."
                linked = filter(Path.is_symlink, (*folder.glob("*"), *folder.glob("pins/*")))
                places += [Place(path.absolute(), what, cure) for path in (folder, *linked)]
        for file in secret_files:
            cure = f"{_NARROW}, or move that file."
            places.append(Place(Path(file).absolute(), f"the secret file {file}", cure))
        return cls(tuple(places))

    def holder_of(self, path: Path) -> str | None:
        return next((p.what for p in self.places if path.is_relative_to(real(p.path))), None)

    def may_list(self, folder: Path) -> bool:
        return not self.holder_of(folder) and not homes().is_relative_to(folder)

    def carve(self, paths: Iterable[Path]) -> Iterator[Path]:
        """The largest parts of these real paths that hold nothing protected."""
        hidden = {real(place.path) for place in self.places}
        above = {folder for path in hidden for folder in path.parents}
        pending = [path for path in paths if hidden.isdisjoint(path.parents)]
        for path in pending:
            if path not in hidden and path not in above:
                yield path
            elif path not in hidden:
                with suppress(OSError):
                    pending += [entry for entry in path.iterdir() if not entry.is_symlink()]

    def writable(self, grants: Grants) -> set[Path]:
        """All that any server can change, with these grants or its own."""
        return {real(path) for paths in (grants.write, *self.writes.values()) for path in paths}

    def other_writer(self, paths: Iterable[Path]) -> tuple[str, Path] | None:
        """Another server that can change one of these real paths, and which."""
        others = [(n, real(w)) for n, each in self.writes.items() if n != self.server for w in each]
        return next(((n, p) for p in paths for n, w in others if _overlap(p, w)), None)

    def other_programs(self) -> Iterator[Place]:
        """Whoever can rewrite a server's program gets its secrets."""
        for name, paths in self.programs.items():
            for path in paths if name != self.server else ():
                yield Place(path, f"the program of `{name}`", f"{_NARROW}, or move {path}.")

    def judge(self, grants: Grants) -> Iterator[tuple[tuple[str, int], Path, str | None]]:
        """Each grant: where it stands, the real path that was judged, and why to refuse it."""
        writable = self.writable(grants)
        for kind, paths in (("read", grants.read), ("write", grants.write)):
            for index, path in enumerate(paths):
                granted, links = follow(path)
                fault = self.fault(granted, writes=kind == "write")
                if not fault and any(link.is_relative_to(w) for link in links for w in writable):
                    fault = "A server could point a link in this path anywhere. Grant its target."
                yield (kind, index), granted, fault

    def fault(self, granted: Path, *, writes: bool) -> str | None:
        """Why this real path may not be granted."""
        for place in (*self.places, *((*_code(), *self.other_programs()) if writes else ())):
            target, links = follow(place.path)
            # Whoever can replace a link on the way decides what the gateway reads.
            redirects = writes and any(link.is_relative_to(granted) for link in links)
            if redirects or _overlap(granted, target):
                return f"This would open {place.what} to the server. {place.cure}"
        if granted.match("/proc") or any(
            p.match("/proc/[0-9]*") for p in (granted, *granted.parents)
        ):
            return "This would open other processes to the server. Grant single files of /proc."
        return None


def _code() -> Iterator[Place]:
    """What runs outside this sandbox, and so may be read but never written."""
    yield Place(packages(), "the installed packages", f"{_NARROW}, or set XDG_CACHE_HOME.")
    own = (Path(gateway.__file__).parent, Path(sys.prefix, "lib"), Path(os.__file__).parent)
    for path in (*own, Path(sys.executable)):
        yield Place(path, "the gateway's own code", f"{_NARROW}, or grant it under `read`.")


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
