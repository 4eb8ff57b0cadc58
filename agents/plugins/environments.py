"""What it takes to be a place where a capsule's code runs."""

import threading
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from agents.spec.environments import Bounds

Workspace = TypeVar("Workspace")


@dataclass(frozen=True)
class Command:
    language: Literal["shell", "python"]
    source: str


@dataclass(frozen=True)
class Execution:
    exit_code: int | None
    stdout: str = ""
    stderr: str = ""
    stopped: str | None = None
    """Why it was not let finish."""
    note: str | None = None


class Environment(Protocol[Workspace]):
    """The four steps run in this order for each call, on any worker. All but the last may raise `Stop`."""

    def manifest(self) -> dict[str, Any]:
        """What it promises, as JSON. Two keys are read: `network`, and whether a call is `repeatable` after a crash."""

    def acquire(self, saved: bytes, bounds: Bounds) -> Workspace:
        """`saved` is what `release` gave after the run's last call that completed; at first, nothing."""

    def authorise(self, workspace: Workspace, command: Command) -> None:
        """The environment's own say, after the gate's."""

    def execute(self, workspace: Workspace, command: Command, cancelled: threading.Event) -> Execution: ...

    def release(self, workspace: Workspace) -> bytes: ...
