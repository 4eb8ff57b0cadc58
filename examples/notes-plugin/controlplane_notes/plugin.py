import re
from typing import Annotated, Any

from django.apps import apps
from pydantic import BaseModel, Field

from controlplane.plugins import (
    Approve,
    Plugin,
    Request,
    Rollback,
    RunContext,
    RunInfo,
    ToolCall,
    ToolContext,
    ToolFailed,
)

Customer = Annotated[str, Field(min_length=1, max_length=100)]


class Options(BaseModel):
    approve_up_to: int = Field(0, ge=0, description="A note of this many characters or fewer needs no person.")


plugin = Plugin("Notes about customers.", options=Options)


def notes() -> Any:
    """Looked up when it is needed, so that this module loads in a test with no database."""
    return apps.get_model("controlplane_notes", "Note").objects


@plugin.tool(
    permissions=["write"],
    summary="Note about {customer}: {text}",
    recovery="retry",
    rollback=Rollback(tool="delete_note", arguments={"id": "output.id"}),
)
def add_note(context: ToolContext[Options], customer: Customer, text: str) -> dict[str, int]:
    """Save a note about a customer."""
    # With the key, an attempt that is made again after a crash finds the first one's note.
    note, _ = notes().get_or_create(key=context.idempotency_key, defaults={"customer": customer, "text": text})
    return {"id": note.id}


@add_note.dry_run
def count_notes(context: ToolContext[Options], customer: Customer, text: str) -> str:
    return f"{customer} has {len(find_notes(customer))} notes so far."


@plugin.tool(permissions=["read"])
def find_notes(customer: Customer) -> list[str]:
    """Read the notes about a customer."""
    return list(notes().filter(customer=customer).order_by("id").values_list("text", flat=True))


@plugin.tool(permissions=["write"], summary="Delete note {id}")
def delete_note(id: int) -> str:
    """Delete a note."""
    if not notes().filter(id=id).delete()[0]:
        raise ToolFailed(f"There is no note {id}.")
    return "Deleted."


@plugin.prompt()
def name_the_customer(run: RunContext[Options]) -> str | None:
    return f"You are speaking with {run.user}." if run.user else None


@plugin.before_call
def tidy(run: RunContext[Options], call: ToolCall) -> dict[str, Any] | None:
    return call.arguments | {"text": " ".join(call.arguments["text"].split())} if call.tool == "add_note" else None


@plugin.guardrail("input", "tool_input")
def hide_card_numbers(run: RunInfo[Options], text: str) -> str:
    return re.sub(r"\b(?:\d[ -]?){12,18}\d\b", "[card]", text)


@plugin.approval
def short_notes(run: RunContext[Options], call: ToolCall) -> Approve | None:
    if call.tool == "add_note" and len(call.arguments["text"]) <= run.options.approve_up_to:
        return Approve("It is short.")
    return None


@plugin.route("GET", "customers/<str:customer>")
def list_notes(request: Request, customer: str) -> dict[str, list[str]]:
    return {"notes": find_notes(customer)}
