"""One attempt to post to a webhook. What comes of it never quotes the URL, which is a secret."""

import asyncio
import base64
import hmac
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import aiohttp

from gateway import egress
from gateway.backoff import retry_after

ATTEMPT_SECONDS = 10
# Slack gives its reason as the whole body, such as `channel_is_archived`. Other text is not kept.
_REASON = re.compile(rb"[a-z]+(_[a-z]+)+")
_LONGEST_REASON = 64
_REASON_SECONDS = 1


@dataclass(frozen=True)
class Answer:
    # None when none came.
    status: int | None
    # None when the receiver took it.
    failure: str | None
    # The seconds that the receiver asks to be left alone.
    retry_after: float = 0


async def post(
    target: egress.Target, headers: Mapping[str, str], body: bytes, key: bytes | None, id_: str
) -> Answer:
    signature = {} if key is None else _signature(key, id_, body)
    try:
        async with asyncio.timeout(ATTEMPT_SECONDS):
            with await target.send("POST", {**headers, **signature}, body) as response:
                if 200 <= response.status < 300:
                    return Answer(response.status, None)
                failure = f"HTTP {response.status} {await _reason(response)}".rstrip()
                wait = retry_after(response.headers.get("Retry-After", ""))
                return Answer(response.status, failure, wait)
    # A host name that cannot be encoded is a ValueError.
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return Answer(None, f"no answer: {type(error).__name__}")


async def _reason(response: egress.Response) -> str:
    with suppress(aiohttp.ClientError, OSError, egress.TooLarge):
        async with asyncio.timeout(_REASON_SECONDS):
            if _REASON.fullmatch(body := await response.read(_LONGEST_REASON)):
                return body.decode()
    return ""


def _signature(key: bytes, id_: str, body: bytes) -> dict[str, str]:
    """As the Standard Webhooks specification has it, so that its libraries can verify it."""
    now = str(int(time.time()))
    digest = hmac.digest(key, f"{id_}.{now}.".encode() + body, "sha256")
    signature = f"v1,{base64.b64encode(digest).decode()}"
    return {"webhook-id": id_, "webhook-timestamp": now, "webhook-signature": signature}
