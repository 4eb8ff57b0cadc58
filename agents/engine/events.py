"""The entries of a run. These classes are the stored format: add fields with defaults, change none.

A field marked `Content` goes in the payload, and needs a default because payloads can be erased.
Every other field is a fact in the envelope: never a float, never text that anyone wrote.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from agents.spec.policy import Effect
from approvals.quorum import Decision, Requirement
from ledger.envelope import Draft, Family, NewerFormat
from tenants import jsontext

_CONTENT = object()
T = TypeVar("T")
Content = Annotated[T, _CONTENT]

_KINDS: dict[str, type["Event"]] = {}


class Value(BaseModel):
    model_config = ConfigDict(frozen=True)


class Event(Value):
    kind: ClassVar[str]
    family: ClassVar[Family | None] = None

    def __init_subclass__(cls) -> None:
        if "kind" in cls.__dict__:
            _KINDS[cls.kind] = cls

    def draft(self, actor: str, via: str | None = None) -> Draft:
        data = self.model_dump(mode="json", exclude_none=True)
        content = {name: data.pop(name) for name in _content_fields(type(self)) if name in data}
        payload = jsontext.dumps(content).encode() if content else None
        return Draft(self.kind, actor, via, data, self.family, payload)


@cache
def _content_fields(event: type[Event]) -> list[str]:
    return [name for name, field in event.model_fields.items() if _CONTENT in field.metadata]


def parse(kind: str, data: dict[str, Any]) -> Event:
    if kind not in _KINDS:
        raise NewerFormat(f"The entry kind '{kind}'")
    return _KINDS[kind].model_validate(data)


@dataclass(frozen=True)
class Recorded:
    """An event in its place in a run's log."""

    event: Event
    seq: int
    at: datetime
    actor: str
    size: int


# The run


class RunCreated(Event):
    kind = "run.created"
    family = Family.METADATA
    run_kind: Literal["chat"] = "chat"
    capsule: str
    version: int
    fingerprint: str
    priority: int = 0
    user: Content[str | None] = None
    title: Content[str | None] = None
    source: Content[str | None] = None
    metadata: Content[dict[str, Any]] = {}


class Message(Value):
    role: Literal["system", "user", "assistant"]
    content: str


class InputReceived(Event):
    kind = "input.received"
    family = Family.MESSAGES
    messages: Content[tuple[Message, ...]] = ()


class RunStarted(Event):
    kind = "run.started"


class RunRecovered(Event):
    """A worker took over a lease that had expired; `count` times in a row without progress."""

    kind = "run.recovered"
    count: int


class CancelRequested(Event):
    kind = "run.cancel_requested"


class RunEnded(Event):
    family = Family.OUTPUT


class RunCompleted(RunEnded):
    kind = "run.completed"
    finish_reason: str | None = None
    output: Content[Any] = None


class RunCancelled(RunEnded):
    kind = "run.cancelled"


class RunFailed(RunEnded):
    kind = "run.failed"
    code: str
    detail: Content[str] = ""


class RunTimedOut(RunFailed):
    kind = "run.timed_out"


# The model


class _Part(Value):
    """Besides the content, what a provider needs back unchanged in later requests."""

    id: str | None = None
    provider: str | None = None
    details: dict[str, Any] | None = None


class Text(_Part):
    type: Literal["text"] = "text"
    text: str


class Thinking(_Part):
    type: Literal["thinking"] = "thinking"
    text: str
    signature: str | None = None


class ToolUse(_Part):
    """The place of a call in a reply. Its name and arguments are in `tool.requested`."""

    type: Literal["tool_call"] = "tool_call"
    call: str
    provider_call_id: str | None = None


Part = Annotated[Text | Thinking | ToolUse, Field(discriminator="type")]


class ModelRequested(Event):
    kind = "model.requested"
    step: int
    attempt: int


class ModelResponded(Event):
    kind = "model.responded"
    family = Family.MESSAGES
    step: int
    provider: str
    finish_reason: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    duration_ms: int = 0
    model: Content[str | None] = None
    parts: Content[tuple[Part, ...]] = ()

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))


class ModelFailed(Event):
    kind = "model.failed"
    family = Family.MESSAGES
    step: int
    code: str
    status: int | None = None
    duration_ms: int = 0
    retry_in_ms: int | None = None
    detail: Content[str] = ""


class ModelInterrupted(Event):
    """The request was abandoned, through no fault of the provider's: its worker was lost, or the run is ending."""

    kind = "model.interrupted"
    step: int
    duration_ms: int = 0


# Calls


class CallEvent(Event):
    call: str
    # None when the model named a tool that the capsule does not declare.
    tool: str | None = None


class ToolRequested(CallEvent):
    kind = "tool.requested"
    family = Family.TOOL_INPUTS
    step: int
    name: Content[str] = ""
    arguments: Content[dict[str, Any] | None] = None
    # What the model wrote, kept only when it is not `arguments`: unreadable, or overridden by `fixed`.
    raw_arguments: Content[str | None] = None


class RuleResult(Value):
    rule: int
    result: Literal["matched", "unmatched", "error"]


class ToolJudged(CallEvent):
    kind = "tool.judged"
    family = Family.APPROVALS
    effect: Effect
    mode: str
    rules: tuple[RuleResult, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    reason: Content[str] = ""


class ToolStarted(CallEvent):
    """The intent. It is committed before the request leaves."""

    kind = "tool.started"
    attempt: int
    idempotency_key: str
    deadline: datetime


class ToolOutcome(CallEvent):
    family = Family.TOOL_OUTPUTS
    status: int | None = None
    duration_ms: int | None = None
    output: Content[Any] = None


class ToolCompleted(ToolOutcome):
    kind = "tool.completed"
    truncated: bool = False


class ToolFailed(ToolOutcome):
    kind = "tool.failed"
    code: str


class ToolRejected(ToolOutcome):
    """The call was not valid, so it never reached policy."""

    kind = "tool.rejected"
    code: str


class ToolDenied(ToolOutcome):
    kind = "tool.denied"
    code: str


class ToolCancelled(ToolOutcome):
    kind = "tool.cancelled"


class ToolPostponed(ToolOutcome):
    """The attempt is known to have had no effect, and will be made again under the same key."""

    kind = "tool.postponed"
    code: str
    retry_in_ms: int


class ToolUnresolved(ToolOutcome):
    """Nobody knows whether the call took effect. Without `retry_in_ms` it is held for a person."""

    kind = "tool.unresolved"
    code: str
    retry_in_ms: int | None = None


Reconciliation = Literal["succeeded", "failed", "not_executed"]


class ToolReconciled(ToolOutcome):
    kind = "tool.reconciled"
    outcome: Reconciliation
    evidence: Content[str] = ""


# Approvals


class ApprovalEvent(CallEvent):
    family = Family.APPROVALS
    approval: str


class ApprovalRequested(ApprovalEvent):
    kind = "approval.requested"
    step: int
    approval_version: str
    risk: str
    digest: str
    requirements: tuple[Requirement, ...]
    salt: Content[str] = ""


class ApprovalVoted(ApprovalEvent):
    """A vote that leaves the request short of its quorum."""

    kind = "approval.voted"
    decision: Decision
    revision: int
    digest: str
    note: Content[str | None] = None


class ApprovalDecided(ApprovalVoted):
    """The vote that settles the request."""

    kind = "approval.decided"


class ApprovalCancelled(ApprovalEvent):
    kind = "approval.cancelled"


class TokenIssued(ApprovalEvent):
    kind = "approval.token_issued"
    token: str
