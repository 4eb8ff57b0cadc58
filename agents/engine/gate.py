"""The one path from "the model asked" to "the intent is recorded". Whatever fails here, fails closed."""

import hashlib
import json
from datetime import timedelta
from typing import Any

from agents.engine import events as e
from agents.engine import policy, schemas
from agents.engine.outcomes import closing
from agents.engine.state import Call, CallState, State
from agents.engine.steps import Context, Record, RunTool, Step, Wait
from agents.spec.tools import HttpTool
from tenants import jsontext
from tenants.errors import Invalid, suggestion


def decide_batch(state: State, context: Context, seconds_left: float) -> Step | None:
    """The next step for the latest reply's calls, or None when each has its result.

    All of them are judged, and all reviews are decided, before any runs. Then they run in order.
    """
    pending = [call for call in state.batch if call.state == CallState.PENDING]
    for call in pending:
        if events := _clear(call, state, context):
            return Record(events)
    if any(call.awaits_decision or call.state == CallState.UNKNOWN for call in state.batch):
        return Wait()
    return _intend(pending[0], context, seconds_left) if pending else None


def _clear(call: Call, state: State, context: Context) -> list[e.Event]:
    """The entries that take a call one stage further; none when it may run, or waits for people."""
    about: dict[str, Any] = {"call": call.id, "tool": call.tool}
    if call.verdict is None:
        if flaw := _flaw(call, state, context):
            return [e.ToolRejected(**about, code=flaw[0], output=flaw[1])]
        return [_judge(call, state, context)]
    if call.verdict.effect == "deny":
        return [closing(call, e.ToolDenied(**about, code="policy", output=f"Denied by policy. {call.verdict.reason}"))]
    if call.verdict.effect == "allow":
        return []
    if call.approval is None:
        return [_request_approval(call, call.verdict, context)]
    if not isinstance(call.decision, e.ApprovalDecided):
        return []
    if call.decision.decision == "deny":
        note = f" Their note: {call.decision.note}" if call.decision.note else ""
        return [e.ToolDenied(**about, code="approver", output=f"Denied by an approver, so it did not run.{note}")]
    if call.decision.digest != _digest(call, context, call.approval.salt):
        output = "Denied: the approval on record is for something other than this call."
        return [closing(call, e.ToolDenied(**about, code="approval_mismatch", output=output))]
    return []


def _flaw(call: Call, state: State, context: Context) -> tuple[str, str] | None:
    request = call.request
    tool = context.capsule.tool(call.tool)
    if tool is None:
        names = [tool.name for tool in context.capsule.tools]
        hint = suggestion(request.name, names) or f" The tools are: {', '.join(names) or 'none'}."
        return "unknown_tool", f"There is no tool '{request.name[:100]}'.{hint}"
    if state.turns[-1].reply.finish_reason == "length":
        return "arguments_cut_off", "The reply reached its token limit, so this call may be cut off. It did not run."
    if faults := _argument_faults(tool, request):
        return "invalid_arguments", f"The arguments are not valid, so the call did not run. {'; '.join(faults)}"
    return None


def _argument_faults(tool: HttpTool, request: e.ToolRequested) -> list[str]:
    if request.arguments is None:
        try:
            jsontext.loads(request.raw_arguments or "")
        except Invalid as error:
            return [error.detail]
        return ["They must be a JSON object."]
    arguments = request.arguments
    if faults := schemas.violations(tool.input_schema, arguments):
        return [str(fault) for fault in faults]
    reserved = {name for name, _ in tool.own_query} if not tool.has_body else set()
    return [
        *(
            f"/{name}: a part of the URL must be text or a number, and not empty, '.' or '..'"
            for name in tool.path_arguments
            if not isinstance(value := arguments.get(name), str | int | float) or value in ("", ".", "..")
        ),
        *(
            f"/{name}: this value is set by the tool"
            for name in arguments
            if name not in tool.path_arguments and name not in tool.fixed
            if any(_same_field(name, taken) for taken in (*tool.fixed, *reserved))
        ),
    ]


def _same_field(one: str, other: str) -> bool:
    """In a form or a query, `a[b]` is a part of `a`."""
    return one == other or one.startswith(f"{other}[") or other.startswith(f"{one}[")


def _judge(call: Call, state: State, context: Context) -> e.ToolJudged:
    assert state.created is not None
    assert call.request.arguments is not None
    run = {"user": state.created.user, "metadata": state.created.metadata}
    verdict = policy.judge(context.capsule.policy, context.tool(call), call.request.arguments, run)
    return e.ToolJudged(call=call.id, tool=call.tool, mode=context.capsule.policy.mode, **vars(verdict))


def _request_approval(call: Call, verdict: e.ToolJudged, context: Context) -> e.ApprovalRequested:
    tool, salt = context.tool(call), context.new_salt()
    return e.ApprovalRequested(
        approval=context.new_id("apr"),
        call=call.id,
        tool=tool.name,
        step=call.request.step,
        approval_version=tool.approval_version,
        risk=tool.risk,
        requirements=verdict.requirements,
        digest=_digest(call, context, salt),
        salt=salt,
    )


def _digest(call: Call, context: Context, salt: str) -> str:
    """What an approval is bound to. The salt is in a payload, so erasing that leaves nothing to guess against."""
    request = call.request
    bound = [
        salt,
        context.run,
        request.step,
        call.id,
        call.tool,
        context.tool(call).approval_version,
        request.arguments,
    ]
    return hashlib.sha256(json.dumps(bound, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _intend(call: Call, context: Context, seconds_left: float) -> RunTool:
    tool = context.tool(call)
    seconds = min(tool.timeout_seconds, seconds_left) if tool.only_reads else tool.timeout_seconds
    intent = e.ToolStarted(
        call=call.id,
        tool=tool.name,
        attempt=call.intent.attempt + 1 if call.intent else 1,
        idempotency_key=call.id,
        deadline=context.now + timedelta(seconds=seconds),
    )
    return RunTool([intent], seconds, call, abortable=tool.only_reads)
