"""A run's state: the fold of its entries."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum

from agents.engine import events as e


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING_APPROVAL = "waiting_approval"
    WAITING_INPUT = "waiting_input"
    WAITING_CHILDREN = "waiting_children"
    NEEDS_RECONCILIATION = "needs_reconciliation"
    CANCEL_REQUESTED = "cancel_requested"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed_out"


FINAL = frozenset({RunStatus.COMPLETED, RunStatus.FAILED, RunStatus.CANCELLED, RunStatus.TIMED_OUT})
NEEDS_A_PERSON = frozenset({RunStatus.WAITING_APPROVAL, RunStatus.WAITING_INPUT, RunStatus.NEEDS_RECONCILIATION})


class CallState(StrEnum):
    PENDING = "pending"
    DENIED = "denied"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    UNKNOWN = "unknown"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class Call:
    request: e.ToolRequested
    request_seq: int
    state: CallState = CallState.PENDING
    verdict: e.ToolJudged | None = None
    verdict_seq: int | None = None
    approval: e.ApprovalRequested | None = None
    decision: e.ApprovalDecided | e.ApprovalCancelled | None = None
    intent: e.ToolStarted | None = None
    outcome: e.ToolOutcome | None = None
    outcome_seq: int | None = None
    failures: int = 0
    may_have_run: bool = False
    """An earlier attempt ended with its outcome unknown."""
    sendable_until: datetime | None = None
    """Until then, a worker that was lost with an intent in hand could still send it."""

    @property
    def id(self) -> str:
        return self.request.call

    @property
    def tool(self) -> str | None:
        return self.request.tool

    @property
    def awaits_decision(self) -> bool:
        return self.approval is not None and self.decision is None


@dataclass(frozen=True)
class Turn:
    """One reply of the model, and the calls that it asked for."""

    reply: e.ModelResponded
    calls: tuple[Call, ...] = ()


@dataclass(frozen=True)
class Usage:
    steps: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    model_ms: int = 0
    tool_ms: int = 0
    backoff_ms: int = 0
    waiting_ms: int = 0
    stored_bytes: int = 0

    @property
    def working_ms(self) -> int:
        return self.model_ms + self.tool_ms + self.backoff_ms

    def plus(self, **amounts: int | None) -> "Usage":
        return replace(self, **{name: getattr(self, name) + (amount or 0) for name, amount in amounts.items()})


@dataclass(frozen=True)
class State:
    seq: int = 0
    at: datetime | None = None
    created: e.RunCreated | None = None
    input: tuple[e.Message, ...] = ()
    started_at: datetime | None = None
    turns: tuple[Turn, ...] = ()
    intent_seq: int | None = None
    """The `model.requested` or `tool.started` that has no outcome yet."""
    model_failure: e.ModelFailed | None = None
    model_failures: int = 0
    retry_at: datetime | None = None
    recoveries: int = 0
    cancel_requested: bool = False
    end: e.Recorded | None = None
    usage: Usage = field(default_factory=Usage)

    @property
    def step(self) -> int:
        """The number of the next model call."""
        return len(self.turns) + 1

    @property
    def batch(self) -> tuple[Call, ...]:
        """The latest reply's calls. Those of earlier replies are all closed."""
        return self.turns[-1].calls if self.turns else ()

    def call(self, call_id: str) -> Call | None:
        return next((call for call in self.batch if call.id == call_id), None)

    @property
    def status(self) -> RunStatus:
        if self.end:
            return RunStatus(self.end.event.kind.removeprefix("run."))
        if self.cancel_requested:
            return RunStatus.CANCEL_REQUESTED
        if any(call.state == CallState.UNKNOWN for call in self.batch):
            return RunStatus.NEEDS_RECONCILIATION
        if any(call.awaits_decision for call in self.batch):
            return RunStatus.WAITING_APPROVAL
        return RunStatus.RUNNING if self.started_at else RunStatus.QUEUED


def evolve(state: State, entry: e.Recorded) -> State:
    waited = entry.at - state.at if state.at and state.status in NEEDS_A_PERSON else timedelta()
    usage = state.usage.plus(stored_bytes=entry.size, waiting_ms=waited // timedelta(milliseconds=1))
    state = replace(state, seq=entry.seq, at=entry.at, usage=usage)
    match event := entry.event:
        case e.RunCreated():
            return replace(state, created=event)
        case e.InputReceived():
            return replace(state, input=state.input + event.messages)
        case e.RunStarted():
            return replace(state, started_at=entry.at)
        case e.RunRecovered():
            return replace(state, recoveries=event.count)
        case e.CancelRequested():
            return replace(state, cancel_requested=True)
        case e.RunEnded():
            return replace(state, end=entry, retry_at=None)
        case e.ModelRequested() | e.ModelResponded() | e.ModelFailed() | e.ModelInterrupted():
            return _after_model_event(state, entry)
        case e.CallEvent():
            return _after_call_event(state, event, entry)
    return state


def _after_model_event(state: State, entry: e.Recorded) -> State:
    match event := entry.event:
        case e.ModelResponded():
            usage = state.usage.plus(
                steps=1, input_tokens=event.input_tokens, output_tokens=event.output_tokens, model_ms=event.duration_ms
            )
            return replace(state, turns=(*state.turns, Turn(event)), intent_seq=None, model_failures=0, usage=usage)
        case e.ModelFailed():
            usage = state.usage.plus(model_ms=event.duration_ms)
            failed = replace(state, model_failure=event, model_failures=state.model_failures + 1, usage=usage)
            return _closing_intent(failed, entry.at, event.retry_in_ms)
        case e.ModelInterrupted():
            return replace(state, intent_seq=None, usage=state.usage.plus(model_ms=event.duration_ms))
    return replace(state, intent_seq=entry.seq, retry_at=None, model_failure=None)


def _after_call_event(state: State, event: e.CallEvent, entry: e.Recorded) -> State:
    if isinstance(event, e.ToolRequested):
        state = replace(state, usage=state.usage.plus(tool_calls=1))
        calls = (*state.batch, Call(event, entry.seq))
    else:
        calls = tuple(_evolve_call(call, entry) if call.id == event.call else call for call in state.batch)
    if isinstance(event, e.ToolStarted):
        state = replace(state, intent_seq=entry.seq, retry_at=None)
    elif isinstance(event, e.ToolOutcome) and event.duration_ms is not None:
        state = replace(state, usage=state.usage.plus(tool_ms=event.duration_ms))
        state = _closing_intent(state, entry.at, getattr(event, "retry_in_ms", None))
    return replace(state, turns=(*state.turns[:-1], replace(state.turns[-1], calls=calls)))


def _closing_intent(state: State, at: datetime, retry_in_ms: int | None) -> State:
    retry_at = at + timedelta(milliseconds=retry_in_ms) if retry_in_ms else None
    return replace(state, intent_seq=None, retry_at=retry_at, usage=state.usage.plus(backoff_ms=retry_in_ms))


def _evolve_call(call: Call, entry: e.Recorded) -> Call:
    match event := entry.event:
        case e.ToolJudged():
            return replace(call, verdict=event, verdict_seq=entry.seq)
        case e.ApprovalRequested():
            return replace(call, approval=event)
        case e.ApprovalDecided() | e.ApprovalCancelled():
            return replace(call, decision=event)
        case e.ToolStarted():
            return replace(call, state=CallState.RUNNING, intent=event)
        case e.ToolOutcome():
            return _after_outcome(replace(call, outcome=event, outcome_seq=entry.seq), event)
    return call


def _after_outcome(call: Call, event: e.ToolOutcome) -> Call:
    match event:
        case e.ToolCompleted() | e.ToolReconciled(outcome="succeeded"):
            return replace(call, state=CallState.COMPLETED)
        case e.ToolDenied():
            return replace(call, state=CallState.DENIED)
        case e.ToolCancelled():
            return replace(call, state=CallState.CANCELLED)
        case e.ToolPostponed():
            return replace(call, state=CallState.PENDING, failures=call.failures + 1)
        case e.ToolReconciled(outcome="not_executed"):
            return replace(call, state=CallState.PENDING, failures=0, may_have_run=False)
        case e.ToolUnresolved():
            lost = event.code == "worker_lost"
            return replace(
                call,
                state=CallState.UNKNOWN if event.retry_in_ms is None else CallState.PENDING,
                # A lost worker is no fault of the tool's; the bound on recoveries covers it.
                failures=call.failures + (not lost),
                may_have_run=True,
                sendable_until=call.intent.deadline if lost and call.intent else call.sendable_until,
            )
    return replace(call, state=CallState.FAILED)
