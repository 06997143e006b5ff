"""What the model and the approvers are told about a ticket."""

from gateway.approvals.tickets import Status, Ticket
from gateway.notifier import Event
from gateway.pipeline import wording
from gateway.pipeline.context import Services
from gateway.policy.own_tools import RUN_APPROVED
from gateway.reasons import Reason, Refusal


def _link(services: Services, ticket: Ticket) -> str:
    return f"{services.policy.public_url}/console/approvals/{ticket.id}"


def announcement(services: Services, ticket: Ticket) -> Event:
    request = ticket.request
    # A resource's URI is an argument in all but name.
    tool = "a resource" if request.noun == "resource" else request.tool
    summary = f"{request.subject} asks to use {tool} of {request.server}, in {request.app}."
    data = {key: getattr(request, key) for key in ("subject", "issuer", "app", "server", "causes")}
    return Event(
        "approval",
        ticket.id,
        summary,
        {"id": ticket.id, "tool": tool, **data},
        _link(services, ticket),
    )


def refusal(services: Services, ticket: Ticket, ran_before: str | None) -> Refusal:
    run_it = f'call {RUN_APPROVED} with id "{ticket.id}"'
    if ticket.request.method != "tools/call":
        run_it, ran_before = "make this request again", None
    if ticket.status is Status.DENIED:
        comment = f" They said: {ticket.comment}" if ticket.comment else ""
        message = f"An approver denied this call, so tell the user and do not repeat it.{comment}"
        return Refusal(Reason.APPROVAL_DENIED, message, approval=ticket.id)
    if ticket.status is Status.EXPIRED:
        message = "This approval has expired, and nothing ran. Call the tool itself to ask again."
        return Refusal(Reason.APPROVAL_DENIED, message, approval=ticket.id)
    if ticket.status is Status.ASKING:
        message = "This call has begun and waits for the user to answer its question. Tell them."
        return Refusal(Reason.APPROVAL_PENDING, message, approval=ticket.id)
    if ticket.status is not Status.PENDING:
        message = f"This call is already running. For its result, {run_it}."
        return Refusal(Reason.APPROVAL_PENDING, message, approval=ticket.id)
    opening = "This call needs approval and has not run"
    if ran_before:
        opening = (
            f'This same call has just run ({RUN_APPROVED} with id "{ran_before}" returns its '
            "result), and to run it a second time needs a new approval"
        )
    why = "".join(f"{words} " for words in ticket.request.why if words != wording.IS_WRITE)
    link = _link(services, ticket)
    message = f"{why}{opening}. Give the user {link} and, once it is approved, {run_it}."
    return Refusal(Reason.APPROVAL_PENDING, message, approval=ticket.id)
