"""How a run stands, as a tool's result. Its words are for the model that called."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import mcp_types as types
from pydantic import TypeAdapter, ValidationError

from agents.runs import access, records
from agents.runs.records import CallRecord
from agents.streams.standpoints import Standpoint
from controlplane.protocols.mcp_tools import COLLECT, REQUEST_ID, question_of
from controlplane.protocols.visits import OPTIONS
from ledger.envelope import timestamp
from tenants import jsontext
from tenants.errors import Invalid, Problem
from tenants.principals import Principal

_BLOCKS: TypeAdapter[list[types.ContentBlock]] = TypeAdapter(list[types.ContentBlock])


def of(stands: Standpoint, joined: bool, *, by: Principal) -> types.CallToolResult:
    run, done = stands.run, stands.run.status == "completed"
    own = access.visible_calls(by=by).filter(run=run.id)
    call = records.calls(own, by=by)[0] if run.kind == "direct" else None
    facts = stands.facts | {"joined": joined, "pending": not stands.has_ended}
    if call:
        facts["receipt"] = f"/api/v1/tenants/{by.tenant.slug}/runs/{run.id}/calls/{call.id}/receipt?include=all"
    media = _media(run.output) if done else None
    notes = [types.TextContent(text=note) for note in _notes(stands, joined, call)]
    return types.CallToolResult(
        content=[*(media or [types.TextContent(text=stands.output if done else _why_not(stands))]), *notes],
        # Where there is structured content, some clients show their model nothing else.
        structured_content=run.output if done and isinstance(run.output, dict) and not (media or notes) else None,
        is_error=stands.has_ended and not done,
        _meta={OPTIONS: facts},
    )


def refusal(problem: Problem) -> types.CallToolResult:
    text = "\n".join(map(str, problem.faults)) if isinstance(problem, Invalid) else problem.detail
    meta = {OPTIONS: {"code": problem.code}}
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True, _meta=meta)


def _why_not(stands: Standpoint) -> str:
    if stands.has_ended:
        return stands.words
    asking = stands.waiting_for("answer", "result")
    question = {"question": question_of(asking[0])} if asking else {}
    collect, answer = jsontext.dumps({"run": stands.run.id} | question), " and the `answer`" * bool(question)
    return f"Pending: this is not done yet. {stands.words} To get the result, call {COLLECT} with {collect}{answer}."


def _notes(stands: Standpoint, joined: bool, call: CallRecord | None) -> Iterator[str]:
    if call and call.original_arguments is not None:
        yield f"The arguments were changed to {jsontext.dumps(call.arguments)}."
    if joined:
        # A model would take this as the way round a wait, a denial or an unknown outcome.
        how = f" To do it a second time, call again with a new {REQUEST_ID}." * (stands.run.status == "completed")
        yield f"This joined the same call made at {timestamp(stands.run.created_at)}, and did nothing new.{how}"


def _media(output: Any) -> list[types.ContentBlock] | None:
    if isinstance(output, dict) and output.keys() == {"content"}:
        with suppress(ValidationError):
            return _BLOCKS.validate_python(output["content"])
    return None
