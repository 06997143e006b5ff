"""How a request to a server fails. Messages are for the operator and never reach a model."""

from collections.abc import Awaitable, Callable


class UpstreamError(Exception):
    pass


class NotSent(UpstreamError):
    """The server certainly did not run the request."""


class Stale(NotSent):
    """The process had ended, or the server had forgotten the session. A new one may work."""


class NoCredential(NotSent):
    """The server takes OAuth, and no token can be had for it."""


class SignInRequired(NoCredential):
    """Only the caller can help, so this message alone is written for a model."""

    def __init__(
        self,
        message: str,
        link: str | None = None,
        signed_in: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        super().__init__(message)
        self.link = link
        # Returns once the person has followed the link to its end.
        self.signed_in = signed_in


class Rejected(NotSent):
    """The server turned the request away with an HTTP status and no JSON-RPC reply."""

    def __init__(self, status: int) -> None:
        hint = {401: " Check its `headers` or `oauth`.", 404: " Check its `url`."}.get(status, "")
        if 300 <= status < 400:
            hint = " Redirects are not followed: put the final URL in the policy."
        super().__init__(f"It answered with HTTP status {status}.{hint}")
        self.status = status


class NoAnswer(UpstreamError):
    """The request may have run, so it is never sent again."""


class BadStatus(NoAnswer):
    """An HTTP status with no JSON-RPC reply, which does not tell whether the request ran."""

    def __init__(self, status: int) -> None:
        super().__init__(f"It answered with HTTP status {status} and no JSON-RPC reply.")
        self.status = status


class AnswerTooLarge(NoAnswer):
    def __init__(self, limit: int) -> None:
        super().__init__(f"Its answer is larger than `limits.result`, {limit:,} bytes.")


def is_outage(error: UpstreamError) -> bool:
    """Whether a server that is down would fail like this."""
    if isinstance(error, BadStatus):
        return error.status >= 500
    return not isinstance(error, Stale | NoCredential | Rejected | AnswerTooLarge)
