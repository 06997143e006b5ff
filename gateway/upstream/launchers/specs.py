"""A package as a launcher's argument names it, and whether that can mean other code tomorrow."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_NPM_NAME = r"(?:@[\w.-]+/)?[\w.-]+"
_PYPI_NAME = r"[\w.-]+(?:\[[\w, .-]*\])?"
_SPEC = {
    "npm": rf"(?P<name>(?:{_NPM_NAME}@npm:)?{_NPM_NAME})(?:@(?P<version>[^/:]*))?",
    "pypi": rf"(?P<name>{_PYPI_NAME}) *(?:===?|@)? *(?P<version>[^/:]*)",
}
# To npm, whatever is not valid semver is a tag: `1.2.3-a_b`, a number past 2^53, 257 characters.
_DOTTED = r"[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*"
_VERSION = {
    "npm": rf"(?!.{{200}})=?v?\d{{1,15}}(\.\d{{1,15}}){{2}}(-{_DOTTED})?(\+{_DOTTED})?",
    "pypi": r"v?\d[\w.!+-]*",
}
# Anywhere but here, forty digits are a tag, part of a branch's name, or ignored.
_COMMIT = {
    "npm": rf"({_NPM_NAME}@)?"
    r"(git(\+\w+)?://[^#\s]+|(github:|gitlab:|bitbucket:|https://github\.com/)?[\w.-]+/[\w.-]+)"
    r"#[0-9a-f]{40}",
    "pypi": rf"({_PYPI_NAME} *@ *)?git\+\w+://[^/#?\s]*/[^#?\s]+@[0-9a-f]{{40}}(#\S*)?",
}
# With a colon, npm takes even `./a@host.example:b` for a repository.
_LOCAL = {
    "npm": rf"({_NPM_NAME}@)?(file:|\.\.?$|(\.\.?|~)?/)[^:]*",
    "pypi": rf"({_PYPI_NAME} *@ *)?(file:|\.\.?($|\[)|(\.\.?|~)?/)[^:]*",
}


@dataclass(frozen=True, slots=True)
class Package:
    registry: str
    # Which argument holds it, and where in that it starts.
    index: int
    offset: int
    spec: str
    # Those of its launcher, which may say where it comes from.
    options: Sequence[tuple[str, ...]] = ()

    @property
    def name(self) -> str | None:
        """None for a package that does not come from the registry, such as a git URL."""
        match = self._is(_SPEC[self.registry])
        return match["name"] if match else None

    @property
    def is_local(self) -> bool:
        return bool(self._is(_LOCAL[self.registry]))

    @property
    def is_exact(self) -> bool:
        if self.is_local or self._is(_COMMIT[self.registry]):
            return True
        match = self._is(_SPEC[self.registry])
        return bool(match and is_version(self.registry, match["version"] or ""))

    def at(self, version: str) -> str:
        return f"{self.name}{'@' if self.registry == 'npm' else '=='}{version}"

    def _is(self, pattern: str) -> re.Match[str] | None:
        return re.fullmatch(pattern, self.spec, re.ASCII)


def is_version(registry: str, text: str) -> bool:
    return bool(re.fullmatch(_VERSION[registry], text, re.ASCII))
