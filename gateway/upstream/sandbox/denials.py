"""Recognises a denial in a server's own words, and names the grant that would lift it.

The kernel tells only the server, so this is a guess. It never decides anything.
"""

import os
import re
from pathlib import Path

from gateway.upstream.launch.protection import packages, real
from gateway.upstream.sandbox.plan import Plan

# Codes are whole words: `ModuleNotFoundError` has ENOTFOUND in it.
_DENIED = r"\bEACCES\b|\bEPERM\b|permission denied|not permitted|unable to open database"
_UNRESOLVED = r"EAI_AGAIN|\bENOTFOUND\b|name resolution|resolve host|fetch failed|attempts failed"
_SIGN = re.compile(f"{_DENIED}|{_UNRESOLVED}", re.IGNORECASE)
_OF_THE_NETWORK = re.compile(rf"{_UNRESOLVED}|connect|socket|listen|urlopen|dial ", re.IGNORECASE)
_PATH = re.compile(r"""(?<=['"])/[^'"\n\0]+(?=['"])|(?<![\w/:.'"])/[^\s'":,\0]+""")
# A stack trace names the server's own code, which is not what was denied.
_FRAME = re.compile(r'File "[^"]*"|(^|\| )at [^|]*')
_LEAD = "The sandbox may have denied it"
_MOST_PATHS = 5
_FAILURE = re.compile(rb'"isError": ?true|"error": ?{')
_LONGEST_FAILURE = 8192


def is_failure(reply: bytes) -> bool:
    return len(reply) < _LONGEST_FAILURE and _FAILURE.search(reply) is not None


def advice(said: str, plan: Plan, *, with_paths: bool) -> str | None:
    if not _SIGN.search(said):
        return None
    paths = [real(path) for path in _PATH.findall(_FRAME.sub("", said))[-_MOST_PATHS:]]
    # A program signs its complaints with its own path, and never needs to be changed.
    paths = [path for path in paths if not (_is_program(path) and plan.may_read(path))]
    path = next((path for path in reversed(paths) if not plan.may_write(path)), None)
    if path and path.is_relative_to(packages()) and plan.may_read(path):
        # No grant opens this folder, so the usual advice would only fail `check`.
        return f"{_LEAD} a change beside its code. Have it store data under `sandbox.write`."
    if path and with_paths:
        return _for_path(path, plan)
    if plan.network is not True and (_OF_THE_NETWORK.search(said) or not paths):
        cure = "Add the port to `sandbox.network`, as in `sandbox: {network: [443]}`"
        if _OF_THE_NETWORK.search(said):
            return f"{_LEAD} the network. {cure}."
        return f"{_LEAD} the network or a file. {cure}, or the path to `sandbox.read` or `.write`."
    return f"{_LEAD} a file. Add its path to `sandbox.read` or `sandbox.write`."


def _is_program(path: Path) -> bool:
    return os.access(path, os.X_OK) and not path.is_dir()


def _for_path(path: Path, plan: Plan) -> str:
    if _is_program(path):
        return f"{_LEAD} {path}. Add that, or its folder, to `sandbox.read`."
    if plan.may_read(path):
        return f"{_LEAD} a change to {path}. Add that, or its folder, to `sandbox.write`."
    return f"{_LEAD} {path}. Add that, or its folder, to `sandbox.read` or `sandbox.write`."
