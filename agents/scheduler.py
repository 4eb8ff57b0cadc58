"""The timer loop. All that it does is safe to do twice, so any number of them can run."""

import logging
import threading
from collections.abc import Callable

from django.db import connection

from agents import wakeups
from agents.courier import Courier
from agents.runner.leases import due_runs
from tenants.database import database_now
from tenants.scope import across_tenants

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25
MOST_WAKEUPS = 64


def run(stop: threading.Event) -> None:
    courier = Courier()
    while not stop.wait(TICK_SECONDS):
        if [duty for duty in (wake_due_runs, courier.make_round) if not _attempt(duty)]:
            stop.wait(1)
    _attempt(courier.finish)


def _attempt(duty: Callable[[], None]) -> bool:
    """One duty's failure, as when Redis is away, must not keep the others from theirs."""
    try:
        duty()
    except Exception as error:
        log.warning("scheduler.duty_failed duty=%s error=%r", duty.__name__, error)
        connection.close()
        return False
    return True


def wake_due_runs() -> None:
    """Covers timers, expired leases and lost messages. It adds nothing to a queue that workers are not emptying."""
    with across_tenants():
        due = due_runs(database_now())[:MOST_WAKEUPS].count()
    for _ in range(due - wakeups.waiting_wakeups() if due else 0):
        wakeups.wake_worker()
