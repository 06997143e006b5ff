"""Merges a folder of YAML files into validated settings, reporting every mistake on the way."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import UnionType
from typing import Any, get_args

from pydantic import ValidationError

from gateway.config.settings import Settings
from gateway.config.spelling import Names
from gateway.config.yamlfile import YamlFile, is_test_argument, policy_files
from gateway.errors import GatewayError, nearest
from gateway.syntax import references
from gateway.syntax.problems import KeyPath, Place, PolicyError, Problem, Report
from gateway.syntax.section import Section, is_deferred

# Mappings whose entries may come from different files.
_MERGED = {
    (),
    ("auth",),
    ("auth", "issuers"),
    ("auth", "clients"),
    ("limits",),
    ("servers",),
    ("apps",),
    ("forbid",),
    ("rules",),
    ("auth", "roles"),
    ("audit",),
    ("audit", "streams"),
}
# Lists whose items may come from different files.
_JOINED = {("tests",), ("notify",)}
_EXPECTED = {
    "list_type": "Write a list here, as in `[a, b]`.",
    "dict_type": "Write a mapping here, as in `{name: value}`.",
    "model_type": "Write a mapping here, as in `{name: value}`.",
    "string_type": 'Write text here. Quote it if it starts with `[` or `{`; `""` is empty text.',
    "bool_parsing": "Write `true` or `false`.",
    "bool_type": "Write `true` or `false`.",
    "int_parsing": "Write a whole number.",
}
# Stand-ins for a broken required key, so that the rest of its entry is still checked.
_STAND_INS: dict[str, Any] = {"labels": [], "callers": []}


@dataclass(frozen=True)
class Document:
    settings: Settings
    report: Report
    secret_files: frozenset[str]
    # Of each file, as it was read.
    fingerprints: tuple[str, ...]

    def check_server_name(self, name: str, path: KeyPath) -> None:
        if name not in self.settings.servers and not self.report.is_dropped(("servers", name)):
            self.report.add(path, f"There is no server `{name}`.{self._servers.hint(name)}")

    def check_app_name(self, name: str, path: KeyPath) -> None:
        if name not in self.settings.apps and not self.report.is_dropped(("apps", name)):
            self.report.add(path, f"There is no app `{name}`.{nearest(name, self.settings.apps)}")

    @cached_property
    def _servers(self) -> Names:
        return Names(self.settings.servers)


def read(folder: Path, variables: Mapping[str, str]) -> Document:
    paths = policy_files(folder)
    if not paths:
        raise GatewayError(
            f"There is no *.yaml file in {folder}. Run `gateway init`, or pass --policies."
        )
    files = [YamlFile(path) for path in paths]
    report = Report({(): Place(str(paths[0]), 1)})
    tree: dict[str, Any] = {}
    for file in files:
        report.problems.update(file.problems)
        _merge(tree, file.value, (), file, report)
        for path, place in file.places.items():
            report.places.setdefault(path, place)
    settings = _validate(_expand(tree, (), variables, report), report)
    if not all(file.is_readable for file in files):
        # What the broken file defines is unknown, so names cannot be judged.
        raise PolicyError(report.problems)
    fingerprints = tuple(file.fingerprint for file in files)
    return Document(settings, report, frozenset(references.files_in(tree)), fingerprints)


def _merge(into: dict[str, Any], value: Any, path: KeyPath, file: YamlFile, report: Report) -> None:
    def complain(where: KeyPath, message: str) -> None:
        report.problems.add(Problem(file.places.get(where, file.places[()]), message))

    if value is None:
        return
    if not isinstance(value, dict):
        complain(path, f"{_dotted(path) or 'The file'}: {_EXPECTED['dict_type']}")
        report.drop(path)
        return
    for name, entry in value.items():
        here = (*path, name)
        if here in _MERGED:
            _merge(into.setdefault(name, {}), entry, here, file, report)
        elif (
            here in _JOINED and isinstance(entry, list | None) and isinstance(into.get(name), list)
        ):
            file.shift(name, len(into[name]))
            into[name] = [*into[name], *(entry or ())]
        elif here in _JOINED and into.get(name) is None:
            into[name] = entry
        elif name in into:
            first = report.places.get(here, "another file")
            complain(here, f"{_dotted(here)}: This is already set in {first}. Keep one.")
        else:
            into[name] = entry


def _dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def _expand(value: Any, path: KeyPath, variables: Mapping[str, str], report: Report) -> Any:
    """A copy with references expanded, which also gives each use of an alias its own value."""
    if isinstance(value, dict):
        return {k: _expand(v, (*path, k), variables, report) for k, v in value.items()}
    if isinstance(value, list):
        return [_expand(v, (*path, i), variables, report) for i, v in enumerate(value)]
    # A test's arguments are what a model might send, and mean just what they say.
    if not isinstance(value, str) or is_test_argument(path):
        return value
    try:
        if _may_be_secret(path):
            references.has_references(value)
            return value
        return references.expand(value, variables)
    except references.BadReference as error:
        report.add(path, str(error))
        report.drop(path)
        return value.replace("${", "$${")


def _validate(tree: dict[str, Any], report: Report) -> Settings:
    """Reports what is wrong, leaves it out, and tries again, until what remains is valid."""
    while True:
        try:
            return Settings.model_validate(tree)
        except ValidationError as failure:
            errors = failure.errors(include_input=False)
        broken: set[KeyPath] = set()
        # Unknown keys come first: a misspelt key explains a missing one.
        for error in sorted(errors, key=lambda error: error["type"] != "extra_forbidden"):
            path = error["loc"]
            if error["type"] == "value_error" and path[-1] == "[key]":
                path = path[:-1]
            if error["type"] == "extra_forbidden":
                report.add(path, _explain(path, error))
                for meant in _keys_like(path) - _container(tree, path).keys():
                    report.drop((*path[:-1], meant))
            elif path not in report.dropped:
                report.add(path, _explain(path, error))
            if error["type"] != "missing":
                broken.add(path)
            elif path[-1] in _STAND_INS:
                _container(tree, path)[path[-1]] = _STAND_INS[str(path[-1])]
            else:
                broken.add(path[:-1])
        # Deepest and last first, so that no removal moves what is still to be removed.
        for path in sorted(broken, reverse=True):
            _container(tree, path).pop(path[-1])
            report.drop(path)
            if path[:-1] in _JOINED:
                report.close_gap(str(path[0]), int(path[1]))


def _container(tree: Any, path: KeyPath) -> Any:
    for step in path[:-1]:
        tree = tree[step]
    return tree


def _keys_like(path: KeyPath) -> set[str]:
    return {key for key in _section_of(path).model_fields if nearest(str(path[-1]), [key])}


def _section_of(path: KeyPath) -> type[Section]:
    return list(_sections(path))[-1][0]


def _explain(path: KeyPath, error: Any) -> str:
    if error["type"] == "extra_forbidden":
        section = _section_of(path)
        known = section.model_fields
        hint = nearest(str(path[-1]), known) or f" The keys here are {', '.join(known)}."
        return f"There is no such key.{hint}"
    if error["type"] == "missing":
        section = _section_of(path)
        return f"This key is required. {section.model_fields[str(path[-1])].description}"
    if error["type"] in ("literal_error", "enum"):
        return f"This version accepts only {error['ctx']['expected']} here.".replace("'", "`")
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    return _EXPECTED.get(error["type"], f"{error['msg']}.")


def _may_be_secret(path: KeyPath) -> bool:
    """Under a deferred key, or under one that will be refused and may be a misspelt secret's."""
    return any(
        name not in section.model_fields or is_deferred(section, str(name))
        for section, name in _sections(path)
    )


def _sections(path: KeyPath) -> Iterator[tuple[type[Section], str | int]]:
    """Each section on the way to a value, with the key that the path takes in it."""
    kind: Any = Settings
    for step in path:
        if isinstance(kind, type) and issubclass(kind, Section):
            yield kind, step
            field = kind.model_fields.get(str(step))
            kind = field and field.annotation
            if isinstance(kind, UnionType):
                kind = get_args(kind)[0]
        else:
            kind = (None, *get_args(kind))[-1]
