"""Entries about a realtime session. What is said in it is in the same entries as a chat's."""

from agents.engine.events.base import Content, Event
from agents.engine.events.tool import CallEvent
from ledger.envelope import Family


class SessionOpened(Event):
    """Whether the model hears audio, and whether it answers in audio."""

    kind = "session.opened"
    listens: bool
    speaks: bool


class ReplyInterrupted(Event):
    kind = "session.interrupted"
    step: int
    # How much of the reply's audio the client says that it had played.
    played_ms: int | None = None


class CallRepeated(CallEvent):
    """The provider sent this call's id again. Nothing was done about it a second time."""

    kind = "tool.repeated"


class SessionClosed(Event):
    """With no `code`, the client hung up. The run ends once what was sent has landed."""

    kind = "session.closed"
    family = Family.OUTPUT
    code: str | None = None
    detail: Content[str] = ""
