"""The process's one event loop for outbound calls. Threads submit to it; cancelling the future aborts the call."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextvars import Context
from typing import Any, TypeVar

T = TypeVar("T")

_starting = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None


def loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _starting:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="outbound", daemon=True).start()
        return _loop


def submit(work: Coroutine[Any, Any, T], on: asyncio.AbstractEventLoop | None = None) -> Future[T]:
    # An empty context, so that the task inherits neither a tenant scope nor a database connection.
    return Context().run(asyncio.run_coroutine_threadsafe, work, on or loop())
