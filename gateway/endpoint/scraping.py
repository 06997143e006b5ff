"""`/metrics`, which names apps, servers and tools, and so opens only to the policy's secret."""

import hmac

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from gateway.audit.records import Record
from gateway.pipeline.context import Services
from gateway.pipeline.metering import Meter
from gateway.policy.verdicts import Verdict
from gateway.telemetry import metrics

PATH = "/metrics"
_CLOSED = (
    "Metrics are off. Put `metrics: {secret: '${METRICS_SECRET}'}` in the policy, "
    "and send that secret as a bearer token.\n"
)
_REFUSED = "Send the policy's `metrics.secret` as a bearer token.\n"


def route(services: Services, meter: Meter | None, secret: str | None) -> Route:
    if meter is None or not secret:
        return Route(PATH, PlainTextResponse(_CLOSED, 403))
    expected = secret.encode()

    async def scrape(request: Request) -> Response:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(token.strip().encode("latin-1"), expected)
        if is_right and scheme.lower() == "bearer":
            headers = {"content-type": metrics.CONTENT_TYPE, "cache-control": "no-store"}
            return Response(await meter.exposition(), headers=headers)
        if token:
            detail = {"event": "scrape", "cause": "The token is not `metrics.secret`."}
            services.recorder.floods.note(Record(kind="auth", decision=Verdict.DENY, detail=detail))
        return PlainTextResponse(_REFUSED, 401, {"www-authenticate": "Bearer"})

    return Route(PATH, scrape)
