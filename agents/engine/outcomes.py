"""What came back from a model or a tool, and the entries that it becomes."""

from dataclasses import dataclass
from typing import Any, Literal

from agents.engine import events as e
from agents.engine.state import Call, CallState, State
from agents.engine.steps import Context
from agents.spec.tools import HttpTool
from tenants import jsontext
from tenants.errors import Invalid


@dataclass(frozen=True)
class Ask:
    """A tool call as the model wrote it. `origin` holds the fields that its provider wants back."""

    name: str
    arguments: str
    origin: dict[str, Any]


@dataclass(frozen=True)
class ModelReply:
    provider: str
    model: str | None
    parts: list[e.Text | e.Thinking | Ask]
    finish_reason: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True)
class ModelError:
    code: str
    detail: str
    retryable: bool = False
    status: int | None = None
    retry_after: float | None = None


@dataclass(frozen=True)
class ToolResult:
    """`retry` means that the attempt is known to have had no effect; `unknown`, that it may have."""

    meaning: Literal["succeeded", "failed", "retry", "unknown"]
    output: Any
    code: str = ""
    status: int | None = None
    retry_after: float | None = None
    truncated: bool = False


@dataclass(frozen=True)
class Aborted:
    """We stopped waiting for a model or a read, because the run was cancelled."""


Outcome = ModelReply | ModelError | ToolResult | Aborted

WORKER_LOST = ToolResult("unknown", "The worker was lost after it recorded the intent to call.", "worker_lost")


def entries_for(outcome: Outcome | None, duration_ms: int, state: State, context: Context) -> list[e.Event]:
    """The entries that close the open intent. With no outcome, its worker was lost."""
    call = next((call for call in state.batch if call.state == CallState.RUNNING), None)
    match outcome:
        case ModelReply():
            return _replied(outcome, duration_ms, state, context)
        case ModelError():
            return [_model_failed(outcome, duration_ms, state, context)]
        case Aborted() if call:
            output = "The run was cancelled while this read was in flight."
            return [e.ToolCancelled(call=call.id, tool=call.tool, duration_ms=duration_ms, output=output)]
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
    tool = context.capsule.tool(ask.name)
    try:
        written = jsontext.map_text(jsontext.loads(ask.arguments.strip() or "{}"), jsontext.mend)
    except Invalid:
        written = None
    arguments = None
    if isinstance(written, dict):
        # Policy and approvers must see what will be sent, and a fixed value wins.
        fixed = tool.fixed if tool else {}
        arguments = {name: fixed.get(name, value) for name, value in written.items()}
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
    delay = context.capsule.model.retries.delay_ms(state.model_failures + 1, error.retry_after)
    return e.ModelFailed(
        step=state.step,
        code=error.code,
        status=error.status,
        detail=error.detail,
        duration_ms=duration_ms,
        retry_in_ms=delay if error.retryable else None,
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
        return e.ToolUnresolved(**fields, code=result.code, retry_in_ms=delay if tool.recovers_by == "retry" else None)
    if result.meaning != "failed" and delay is not None:
        return e.ToolPostponed(**fields, code=result.code, retry_in_ms=delay)
    return closing(call, e.ToolFailed(**fields, code=result.code))
