"""A run's state: the fold of its entries."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from decimal import Decimal
from enum import StrEnum

from agents.engine import events as e
from agents.engine.calls import Call, CallState, evolve_call
from agents.spec.suites import Mock
from tenants.validation import plain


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


@dataclass(frozen=True)
class Turn:
    """One reply of the model, and the calls that it asked for. A direct run has one turn, with no reply."""

    reply: e.ModelResponded | None = None
    reply_seq: int | None = None
    calls: tuple[Call, ...] = ()
    rejection: str | None = None
    """Why the reply is not the output that was asked for."""


Item = e.Message | Turn
Placed = tuple[e.Place, Item]


@dataclass(frozen=True)
class Usage:
    steps: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: str | None = "0"
    """US dollars; None once a model with no known price has answered."""
    model_ms: int = 0
    tool_ms: int = 0
    backoff_ms: int = 0
    waiting_ms: int = 0
    stored_bytes: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def working_ms(self) -> int:
        return self.model_ms + self.tool_ms + self.backoff_ms

    def spending(self, spent: e.ModelResponded | e.ChildEnded) -> "Usage":
        cost = self.cost and spent.cost and plain(Decimal(self.cost) + Decimal(spent.cost))
        return replace(self.plus(input_tokens=spent.input_tokens, output_tokens=spent.output_tokens), cost=cost)

    def plus(self, **amounts: int | None) -> "Usage":
        return replace(self, **{name: getattr(self, name) + (amount or 0) for name, amount in amounts.items()})


@dataclass(frozen=True)
class State:
    seq: int = 0
    at: datetime | None = None
    created: e.RunCreated | None = None
    input: tuple[e.Message, ...] = ()
    mocks: tuple[Mock, ...] | None = None
    """None unless the run is a trial."""
    erased: bool = False
    instructions: str | None = None
    """As rendered, where the capsule's are a template."""
    brought: e.ScopeBrought | None = None
    scopes: e.ScopeSwitched | None = None
    cursor: e.Cursor | None = None
    """None until the thread's history is attached, or the run's own is compacted."""
    past: tuple[Placed, ...] = ()
    """What earlier runs of the thread said. It is in their logs, so whoever folds this one supplies it."""
    summary: str | None = None
    summing_up: e.Place | None = None
    compacted_at: int | None = None
    """The step before which the history was last compacted."""
    started_at: datetime | None = None
    turns: tuple[Turn, ...] = ()
    intents: tuple[e.Recorded, ...] = ()
    """The requests that have no outcome yet: one to a model, or any number to tools."""
    model_failure: e.ModelFailed | None = None
    model_failures: tuple[tuple[int, bool], ...] = ()
    """Of this step: each failed candidate, and whether it is worth asking again."""
    eligible: tuple[int, ...] | None = None
    """The candidates that met the capsule's requirements. With no record of that, all."""
    candidate: int = 0
    """The one that was asked last."""
    serving: int | None = None
    """The one that answered last."""
    retry_at: datetime | None = None
    recoveries: int = 0
    paused_by: str | None = None
    blocked: e.GuardrailTriggered | None = None
    cancel_requested: bool = False
    end: e.Recorded | None = None
    usage: Usage = field(default_factory=Usage)

    @property
    def step(self) -> int:
        """The number of the next model call."""
        return len(self.turns) + 1

    @property
    def batch(self) -> tuple[Call, ...]:
        """The latest turn's calls. Those of earlier turns are all closed."""
        return self.turns[-1].calls if self.turns else ()

    @property
    def calls(self) -> Iterator[Call]:
        return (call for turn in self.turns for call in turn.calls)

    @property
    def said(self) -> list[Placed]:
        """The run's own part of the conversation."""
        turn = (self.created and self.created.turn) or 0
        items: list[Item] = [*self.input, *(turn for turn in self.turns if turn.reply)]
        return [((turn, index), item) for index, item in enumerate(items)]

    @property
    def waits_its_turn(self) -> bool:
        return bool(self.created and self.created.turn) and self.cursor is None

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
        if any(call.waiting for call in self.batch):
            return RunStatus.WAITING_INPUT
        if any(call.awaits_children for call in self.batch):
            return RunStatus.WAITING_CHILDREN
        return RunStatus.RUNNING if self.started_at and not self.paused_by else RunStatus.QUEUED


_CLOSE_AN_INTENT = (e.ToolOutcome, e.AsideFinished, e.AsideDiscarded, e.InputRequested, e.ToolDelegated)


def evolve(state: State, entry: e.Recorded) -> State:
    waited = entry.at - state.at if state.at and state.status in NEEDS_A_PERSON else timedelta()
    usage = state.usage.plus(stored_bytes=entry.size, waiting_ms=waited // timedelta(milliseconds=1))
    state = replace(state, seq=entry.seq, at=entry.at, usage=usage)
    match event := entry.event:
        case e.RunCreated():
            turns, mocks = (Turn(),) if event.run_kind == "direct" else (), () if event.evaluation else None
            return replace(state, created=event, turns=turns, mocks=mocks)
        case e.ModelRouted():
            return replace(state, eligible=event.eligible)
        case e.TrialStaged():
            return replace(state, mocks=event.mocks)
        case e.RunErased():
            return replace(state, erased=True)
        case e.InputReceived():
            return replace(state, input=state.input + event.messages)
        case e.RunStarted():
            return replace(state, started_at=entry.at)
        case e.RunRecovered():
            return replace(state, recoveries=event.count)
        case e.RunPaused():
            return replace(state, paused_by=event.stop)
        case e.RunResumed():
            return replace(state, paused_by=None)
        case e.CancelRequested():
            return replace(state, cancel_requested=True)
        case e.RunEnded():
            return replace(state, end=entry, retry_at=None, paused_by=None)
        case e.GuardrailTriggered(action="block", stage="input" | "output"):
            return replace(state, blocked=event)
        case e.InstructionsRendered():
            return replace(state, instructions=event.text)
        case e.ScopeBrought():
            return replace(state, brought=event)
        case e.ScopeSwitched():
            return replace(state, scopes=event)
        case e.OutputRejected():
            return replace(state, turns=(*state.turns[:-1], replace(state.turns[-1], rejection=event.detail)))
        case e.HistoryAttached():
            return replace(state, cursor=event.cursor)
        case e.CompactionStarted():
            return replace(state, summing_up=event.first, model_failure=None, model_failures=())
        case e.HistoryCompacted():
            return _compacted(state, event, entry.seq)
        case e.ModelRequested() | e.ModelResponded() | e.ModelFailed() | e.ModelInterrupted():
            return _after_model_event(state, entry)
        case e.CallEvent() | e.GuardrailTriggered() if event.call:
            return _after_call_event(state, event.call, entry)
    return state


def _compacted(state: State, event: e.HistoryCompacted, seq: int) -> State:
    before = state.cursor or e.Cursor()
    cursor = before.model_copy(update={"first": event.first, "left_out": True})
    if event.drops_summary:
        # Erasure must still find it.
        cursor = cursor.model_copy(update={"summary_dropped": True})
    if event.strategy == "summary":
        since = before.first[0] if before.summary_from is None else before.summary_from
        cursor = e.Cursor(first=event.first, summary_seq=seq, summary_from=since)
    if event.strategy == "summary" or event.drops_summary:
        state = replace(state, summary=event.summary)
    settled = replace(state, summing_up=None, model_failure=None, model_failures=())
    return replace(settled, cursor=cursor, compacted_at=state.step)


def _after_model_event(state: State, entry: e.Recorded) -> State:
    match event := entry.event:
        case e.ModelResponded():
            usage = state.usage.spending(event).plus(steps=event.purpose is None, model_ms=event.duration_ms)
            turns = state.turns if event.purpose else (*state.turns, Turn(event, entry.seq))
            return replace(state, turns=turns, intents=(), model_failures=(), serving=state.candidate, usage=usage)
        case e.ModelFailed():
            usage = state.usage.plus(model_ms=event.duration_ms)
            failures = (*state.model_failures, (state.candidate, event.retryable))
            failed = replace(state, model_failure=event, model_failures=failures, usage=usage)
            return _closing_intent(failed, None, entry.at, event.retry_in_ms)
        case e.ModelInterrupted():
            return replace(state, intents=(), usage=state.usage.plus(model_ms=event.duration_ms))
    assert isinstance(event, e.ModelRequested)
    return replace(state, intents=(entry,), retry_at=None, model_failure=None, candidate=event.candidate or 0)


def _after_call_event(state: State, call_id: str, entry: e.Recorded) -> State:
    event = entry.event
    if isinstance(event, e.ToolRequested):
        calls = (*state.batch, Call(event, entry.seq))
    else:
        calls = tuple(evolve_call(call, entry) if call.id == call_id else call for call in state.batch)
    errors = sum(c.state == CallState.FAILED for c in calls) - sum(c.state == CallState.FAILED for c in state.batch)
    state = replace(state, usage=state.usage.plus(tool_calls=len(calls) - len(state.batch), tool_errors=errors))
    if isinstance(event, e.ChildEnded) and event.run:
        state = replace(state, usage=state.usage.spending(event))
    elif isinstance(event, e.ToolStarted | e.AsideStarted):
        state = replace(state, intents=(*state.intents, entry), retry_at=None)
    elif isinstance(event, _CLOSE_AN_INTENT) and event.duration_ms is not None:
        state = replace(state, usage=state.usage.plus(tool_ms=event.duration_ms))
        state = _closing_intent(state, call_id, entry.at, getattr(event, "retry_in_ms", None))
    return replace(state, turns=(*state.turns[:-1], replace(state.turns[-1], calls=calls)))


def _closing_intent(state: State, call: str | None, at: datetime, retry_in_ms: int | None) -> State:
    intents = tuple(intent for intent in state.intents if getattr(intent.event, "call", None) != call)
    # Where several calls back off, all wait for the longest.
    waits = filter(None, (state.retry_at, at + timedelta(milliseconds=retry_in_ms) if retry_in_ms else None))
    return replace(
        state, intents=intents, retry_at=max(waits, default=None), usage=state.usage.plus(backoff_ms=retry_in_ms)
    )
