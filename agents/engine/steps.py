"""What the engine is told, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from agents.engine.events import Event
from agents.engine.state import Call
from agents.spec.capsule import CapsuleSpec
from agents.spec.tools import HttpTool


@dataclass(frozen=True)
class Context:
    """All that `decide` knows besides the log."""

    run: str
    capsule: CapsuleSpec
    now: datetime
    new_id: Callable[[str], str]
    new_salt: Callable[[], str]

    def tool(self, call: Call) -> HttpTool:
        tool = self.capsule.tool(call.tool)
        assert tool is not None, "the gate rejects a call to a tool that is not declared"
        return tool


@dataclass(frozen=True)
class Record:
    """Append these entries, then decide again."""

    events: list[Event]


@dataclass(frozen=True)
class AskModel:
    """Commit the intent in `events`, then make the request."""

    events: list[Event]
    seconds: float


@dataclass(frozen=True)
class RunTool:
    """Commit the intent in `events`, then make the call. One that is not `abortable` runs to its end."""

    events: list[Event]
    seconds: float
    call: Call
    abortable: bool


@dataclass(frozen=True)
class Wait:
    """Nothing to do before `until` or, without one, before someone else appends."""

    until: datetime | None = None


Action = AskModel | RunTool
Step = Record | Action | Wait
