"""The entries that a model's or a tool's result becomes."""

from typing import Any

from agents.engine import asides, routing
from agents.engine import events as e
from agents.engine.arguments import with_fixed
from agents.engine.calls import Call
from agents.engine.results import Aborted, Ask, ModelError, ModelReply, Outcome, ToolResult
from agents.engine.state import State
from agents.engine.steps import Context
from agents.spec.tools import HttpTool
from tenants import jsontext
from tenants.errors import Invalid

WORKER_LOST = ToolResult("unknown", "The worker was lost after it recorded the intent to call.", "worker_lost")


def entries_for(outcome: Outcome | None, duration_ms: int, state: State, context: Context) -> list[e.Event]:
    """The entries that close the open intent. With no outcome, its worker was lost."""
    assert state.intent is not None
    call = state.call(state.intent.event.call) if isinstance(state.intent.event, e.CallEvent) else None
    match outcome:
        case _ if call and isinstance(state.intent.event, e.AsideStarted):
            result = outcome if isinstance(outcome, ToolResult) else None
            return asides.finish(result, duration_ms, call, state.intent, context)
        case ModelReply():
            return _replied(outcome, duration_ms, state, context)
        case ModelError():
            return [_model_failed(outcome, duration_ms, state, context)]
        case Aborted() if call:
            output = "The run was cancelled while this read was in flight."
            return [e.ToolCancelled(**call.about, duration_ms=duration_ms, output=output)]
        case ToolResult() | None if call:
            return [_tool_outcome(outcome or WORKER_LOST, duration_ms, call, context.tool(call))]
    return [e.ModelInterrupted(step=state.step, duration_ms=duration_ms)]


def closing(call: Call, outcome: e.ToolOutcome) -> e.ToolOutcome:
    """`outcome` says that the call did not take effect. If an earlier attempt may have, that cannot be said."""
    if not call.may_have_run:
        return outcome
    output = {"error": "An earlier attempt may have taken effect.", "since": outcome.output}
    fields = outcome.model_dump(include={"call", "tool", "status", "duration_ms"})
    return e.ToolUnresolved(**fields, code="earlier_attempt_unknown", output=output)


def _replied(reply: ModelReply, duration_ms: int, state: State, context: Context) -> list[e.Event]:
    parts: list[e.Part] = []
    requests = []
    for part in reply.parts:
        if isinstance(part, Ask):
            requests.append(_request(part, state.step, context))
            parts.append(e.ToolUse(call=requests[-1].call, **part.origin))
        else:
            parts.append(part)
    fields: dict[str, Any] = vars(reply) | {"parts": parts}
    return [e.ModelResponded(**fields, step=state.step, duration_ms=duration_ms), *requests]


def _request(ask: Ask, step: int, context: Context) -> e.ToolRequested:
    tool = next((tool for tool in context.capsule.offered if tool.name == ask.name), None)
    try:
        written = jsontext.map_text(jsontext.loads(ask.arguments.strip() or "{}"), jsontext.mend)
    except Invalid:
        written = None
    arguments = None
    if isinstance(written, dict):
        arguments = with_fixed(tool, written) if tool else written
    return e.ToolRequested(
        call=context.new_id("call"),
        tool=tool.name if tool else None,
        step=step,
        name=ask.name,
        arguments=arguments,
        raw_arguments=ask.arguments if arguments is None or arguments != written else None,
    )


def _model_failed(error: ModelError, duration_ms: int, state: State, context: Context) -> e.ModelFailed:
    assert context.capsule.model is not None
    return e.ModelFailed(
        step=state.step,
        code=error.code,
        status=error.status,
        detail=error.detail,
        may_have_cost=error.may_have_cost,
        duration_ms=duration_ms,
        retryable=error.retryable,
        retry_in_ms=routing.delay_after(error, state, context.capsule.model),
    )


def _tool_outcome(result: ToolResult, duration_ms: int, call: Call, tool: HttpTool) -> e.ToolOutcome:
    fields: dict[str, Any] = {
        "call": call.id,
        "tool": tool.name,
        "status": result.status,
        "duration_ms": duration_ms,
        "output": result.output,
    }
    if result.meaning == "succeeded":
        return e.ToolCompleted(**fields, truncated=result.truncated)
    delay = 0 if result is WORKER_LOST else tool.retries.delay_ms(call.failures + 1, result.retry_after)
    harmless = tool.only_reads and tool.recovers_by == "retry"
    if result.meaning == "unknown" and not harmless:
        retry_in_ms = delay if tool.recovers_by == "retry" else None
        return e.ToolUnresolved(**fields, code=result.code, retry_in_ms=retry_in_ms, probe=tool.recovers_by == "probe")
    if result.meaning != "failed" and delay is not None:
        return e.ToolPostponed(**fields, code=result.code, retry_in_ms=delay)
    return closing(call, e.ToolFailed(**fields, code=result.code))
