"""The loop of a chat agent: ask the model, pass its calls through the gate, ask again."""

from itertools import takewhile

from agents.engine import events as e
from agents.engine import gate, outcomes
from agents.engine.state import CallState, State, Turn
from agents.engine.steps import AskModel, Context, Record, Step, Wait

MAX_RECOVERIES = 5


def decide(state: State, context: Context) -> Step:
    """What comes next. An intent that is still open here was left by a worker that was lost."""
    if state.intent_seq is not None:
        return Record(outcomes.entries_for(None, 0, state, context))
    if state.end:
        return Record(closed) if (closed := _close_calls(state)) else Wait()
    if end := _ending(state, context):
        return Record([*_close_calls(state), end])
    if state.retry_at and state.retry_at > context.now:
        return Wait(state.retry_at)
    return gate.decide_batch(state, context, _seconds_left(state, context)) or _ask_model(state, context)


def _ask_model(state: State, context: Context) -> Step:
    model, limits = context.capsule.model, context.capsule.limits
    assert model is not None, "a capsule with no model cannot start a chat run"
    if len(state.turns) >= limits.max_steps:
        return Record([_over("max_steps", f"The run made {len(state.turns)} model calls", limits.max_steps)])
    invalid = sum(1 for _ in takewhile(_has_invalid_call, reversed(state.turns)))
    if invalid > limits.max_invalid_steps:
        what = f"The model made invalid tool calls in {invalid} steps in a row"
        return Record([_over("max_invalid_steps", what, limits.max_invalid_steps)])
    started = [] if state.started_at else [e.RunStarted()]
    intent = e.ModelRequested(step=state.step, attempt=state.model_failures + 1)
    return AskModel([*started, intent], min(model.timeout_seconds, _seconds_left(state, context)))


def _ending(state: State, context: Context) -> e.RunEnded | None:
    limits, usage = context.capsule.limits, state.usage
    if state.cancel_requested:
        return e.RunCancelled()
    if state.recoveries > MAX_RECOVERIES:
        detail = f"The run lost its worker {state.recoveries} times in a row without getting further."
        return e.RunFailed(code="too_many_recoveries", detail=detail)
    if state.turns and not state.batch:
        reply = state.turns[-1].reply
        return e.RunCompleted(output=reply.text, finish_reason=reply.finish_reason)
    if _seconds_left(state, context) <= 0:
        detail = (
            f"The run worked for {usage.working_ms / 1000:g} s; `limits.timeout_seconds` is {limits.timeout_seconds:g}."
        )
        return e.RunTimedOut(code="timeout", detail=detail)
    if (failure := state.model_failure) and failure.retry_in_ms is None:
        tries = f" It was tried {state.model_failures} times." if state.model_failures > 1 else ""
        return e.RunFailed(code=failure.code, detail=failure.detail + tries)
    if usage.tool_calls > limits.max_tool_calls:
        return _over("max_tool_calls", f"The model asked for {usage.tool_calls} tool calls", limits.max_tool_calls)
    if usage.stored_bytes > limits.max_run_bytes:
        return _over("max_run_bytes", f"The run has stored {usage.stored_bytes} bytes", limits.max_run_bytes)
    return None


def _over(limit: str, reached: str, allowed: int) -> e.RunFailed:
    return e.RunFailed(code=limit, detail=f"{reached}; `limits.{limit}` is {allowed}.")


def _seconds_left(state: State, context: Context) -> float:
    return context.capsule.limits.timeout_seconds - state.usage.working_ms / 1000


def _has_invalid_call(turn: Turn) -> bool:
    return any(isinstance(call.outcome, e.ToolRejected) for call in turn.calls)


def _close_calls(state: State) -> list[e.Event]:
    """Give each open call its result: not run or, where an attempt may have landed, unknown."""
    events: list[e.Event] = []
    for call in state.batch:
        if call.approval and call.awaits_decision:
            events.append(e.ApprovalCancelled(approval=call.approval.approval, call=call.id, tool=call.tool))
        if call.state == CallState.PENDING:
            not_run = e.ToolCancelled(call=call.id, tool=call.tool, output="Not run: the run ended first.")
            events.append(outcomes.closing(call, not_run))
    return events
