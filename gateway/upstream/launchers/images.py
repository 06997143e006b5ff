"""The image that `docker run` starts."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from gateway.upstream.launchers.calls import program_name

CONTAINER_TOOLS = ("docker", "podman", "nerdctl")
_BY_DIGEST = re.compile(r"([^=]+@)?sha256:[0-9a-f]{64}")
# Every other option of `run` takes a value.
_SWITCH = re.compile(
    r"-[diPqt]+|--(detach|interactive|tty|rmi?|init|privileged|quiet|publish-all|sig-proxy|help"
    r"|read-only(-tmpfs)?|no-(healthcheck|hosts|hostname)|oom-kill-disable|disable-content-trust"
    r"|use-api-socket|env-host|http-proxy|passwd|replace|rootfs|tls-verify|unsetenv-all)"
)
_HOLDS_ITS_VALUE = re.compile(r"--[^=]+=.*|-[diPqt]*[^diPqt-].+", re.DOTALL)
_NAMES_A_PLACE = ("--directory", "--project", "--context", "--config", "--namespace")


@dataclass(frozen=True, slots=True)
class Image:
    tool: str
    # Which arguments are `run` and the image.
    run: int
    index: int
    name: str

    @property
    def is_exact(self) -> bool:
        """Its publisher can move any tag, even one that reads like a version."""
        return bool(_BY_DIGEST.fullmatch(self.name))

    @property
    def cure(self) -> str:
        name = shlex.quote(self.name)
        ask = f"{self.tool} image inspect --format '{{{{index .RepoDigests 0}}}}' {name}"
        return (
            f"Name the image by its digest, which this prints: `{self.tool} pull {name} && {ask}`."
        )


def image(command: str, args: Sequence[str]) -> Image | None:
    """None for `docker exec box npm run`, whose `run` names no image."""
    tool = None
    for index, (before, word) in enumerate(pairwise(("", command, *args)), -1):
        if before in _NAMES_A_PLACE or (tool and before in ("-c", "-n")):
            continue
        if tool and word == "run":
            at = _past_options(args, index + 1)
            return Image(tool, index, at, args[at]) if at < len(args) else None
        if program_name(word) in CONTAINER_TOOLS:
            tool = program_name(word)
        elif word in ("compose", "exec", "mcp"):
            tool = None
    return None


def _past_options(args: Sequence[str], index: int) -> int:
    while index < len(args) and (word := args[index]).startswith("-"):
        if word == "--":
            return index + 1
        index += 1 if _SWITCH.fullmatch(word) or _HOLDS_ITS_VALUE.fullmatch(word) else 2
    return index
