"""How a policy's keys are declared, and which of them keep their references until they are used."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

from pydantic import BaseModel, ConfigDict, Field, model_validator

from gateway.syntax.problems import KeyPath

T = TypeVar("T")
S = TypeVar("S", bound="Section")
_DEFERRED = object()
# A key that may hold secrets. Loading leaves its references alone, so `check` resolves none.
Deferred = Annotated[T, _DEFERRED]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        validate_default=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _unset_empty_keys(cls, value: Any) -> Any:
        """A key whose entries are all commented out reads as if it were absent."""
        if not isinstance(value, dict):
            return value
        return {k: v for k, v in value.items() if v is not None or k not in cls.model_fields}

    def __repr_args__(self) -> tuple[()]:
        """Its values may be secrets."""
        return ()


def key(default: Any, description: str) -> Any:
    return Field(default=default, description=description)


def is_deferred(section: type[Section], name: str) -> bool:
    return _DEFERRED in section.model_fields[name].metadata


def rewritten(section: S, change: Callable[[KeyPath, str], str]) -> S:
    """A copy in which each text under a deferred key has gone through `change`."""

    def walk(path: KeyPath, value: Any, deferred: bool) -> Any:
        if isinstance(value, Section):
            given = (each for each in value if each[0] in value.model_fields_set)
            return value.model_copy(
                update={k: walk((*path, k), v, is_deferred(type(value), k)) for k, v in given}
            )
        if isinstance(value, dict):
            return {name: walk((*path, name), each, deferred) for name, each in value.items()}
        if isinstance(value, list):
            return [walk((*path, index), each, deferred) for index, each in enumerate(value)]
        return change(path, value) if deferred and isinstance(value, str) and value else value

    return cast(S, walk((), section, False))


def deferred_texts(section: Section) -> dict[KeyPath, str]:
    found: dict[KeyPath, str] = {}
    rewritten(section, found.setdefault)
    return found
