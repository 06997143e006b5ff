"""A server's `sandbox` key."""

from enum import StrEnum
from typing import Annotated, Any

from pydantic import PlainValidator

from gateway.syntax.section import Section, key
from gateway.syntax.values import AbsolutePath, Ports


class Grants(Section):
    """What a sandbox allows beyond the system's files, the program's own and a private home."""

    read: list[AbsolutePath] = key([], "Files and folders that it may read.")
    write: list[AbsolutePath] = key([], "Files and folders that it may read and change.")
    network: Ports = key(False, "TCP ports that it may connect to, or true for the whole network.")


class Waiver(StrEnum):
    """Why a server runs without a sandbox."""

    POLICY = "sandbox: false"
    OPTION = "--no-sandbox"


def _sandbox(value: Any) -> Grants | Waiver:
    if (switch := str(value).lower()) == "false":
        return Waiver.POLICY
    return Grants.model_validate({} if switch == "true" else value)


Sandbox = Annotated[Grants | Waiver, PlainValidator(_sandbox, json_schema_input_type=Grants | bool)]
