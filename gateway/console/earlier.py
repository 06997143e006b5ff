"""The only part of the trail that an approver sees: the calls with which a held one forms a set."""

from gateway.approvals.tickets import Ticket
from gateway.audit import reading
from gateway.audit.records import Record
from gateway.store.database import Database
from gateway.telemetry import timestamp

# A ticket and the record of the call that opened it are made within moments of each other.
_SLACK_SECONDS = 30


def calls(database: Database, ticket: Ticket) -> list[Record]:
    """As the decision named them, oldest first. Later calls cannot push them out of sight."""
    request = ticket.request
    if not any(cause.startswith("set:") for cause in request.causes):
        return []
    opening = reading.Query(
        since=timestamp(ticket.created - _SLACK_SECONDS),
        until=timestamp(ticket.created + _SLACK_SECONDS),
        kind="call",
        subject=request.subject,
        decision="ask",
        text=ticket.id,
    )
    # The text alone proves nothing, since another call's arguments can hold the id.
    held = [r for r in reading.page(database, opening).records if r.approval == ticket.id]
    findings = (held[-1].detail or {}).get("findings", ()) if held else ()
    ids = {
        id_
        for each in findings
        if each["name"] in request.causes
        for id_ in each.get("earlier", ())
    }
    pages = (reading.page(database, reading.Query(id=id_), limit=1) for id_ in sorted(ids))
    return [record for page in pages for record in page.records]
