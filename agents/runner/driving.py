"""Driving one leased run until it waits, ends or has used its time slice."""

import logging
import math
import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection, transaction

from agents import eventloop
from agents.engine import events as e
from agents.engine import outcomes
from agents.engine.results import Aborted, Outcome
from agents.engine.state import State
from agents.engine.steps import Action, AskModel, Context, Send
from agents.models import Run
from agents.providers import calling
from agents.runner import leases
from agents.runner.leases import Lease
from agents.runner.narrating import Narrator
from agents.runs.journal import Journal, lock
from agents.spec.tools import HttpTool
from agents.stores import tools as stores
from agents.tools import http
from tenants.database import release_connection
from tenants.scope import tenant_scope

log = logging.getLogger(__name__)

SLICE_SECONDS = 60

draining = threading.Event()
"""Set at shutdown: calls in flight finish, no new intent is recorded, and leases are handed back."""


@dataclass(frozen=True)
class Intent:
    """An action whose intent is committed."""

    action: Action
    state: State
    context: Context
    deadline: float


@dataclass(frozen=True)
class Performed:
    intent: Intent
    outcome: Outcome
    duration_ms: int


def work() -> None:
    """Drive due runs, one after another, until none is left."""
    while not draining.is_set() and (lease := leases.claim()):
        with tenant_scope(lease.tenant.id), leases.keeper.holding(lease):
            try:
                drive(lease)
            except Exception:
                # The lease runs out, and the bound on recoveries ends a run that does this every time.
                log.exception("run.abandoned run=%s tenant=%s", lease.run_id, lease.tenant.id)
                connection.close()


def drive(lease: Lease) -> None:
    slice_ends = time.monotonic() + SLICE_SECONDS
    performed = None
    while intent := _commit_patiently(lease, performed, slice_ends):
        performed = _perform(lease, intent)


def _commit_patiently(lease: Lease, performed: Performed | None, slice_ends: float) -> Intent | None:
    """An outcome in hand is worth waiting for the database: without it the call would be unknown."""
    give_up = time.monotonic() + 2 * settings.LEASE_SECONDS
    while True:
        try:
            return commit(lease, performed, may_act=time.monotonic() < slice_ends and not draining.is_set())
        except (OperationalError, InterfaceError) as error:
            if time.monotonic() > give_up:
                raise
            log.warning("run.commit_failed run=%s error=%r", lease.run_id, error)
            connection.close()
            time.sleep(0.5)


@transaction.atomic
def commit(lease: Lease, performed: Performed | None, *, may_act: bool) -> Intent | None:
    """Record the outcome in hand, all that follows from it, and the next intent, together."""
    asked_at = time.monotonic()
    run = lock(lease.run_id)
    if run.fence != lease.fence or not run.leased:
        log.warning("run.lease_lost run=%s", run.id)
        return None
    journal = Journal(run, performed.intent.state if performed else None)
    if performed is None and lease.recoveries:
        journal.add(e.RunRecovered(count=lease.recoveries))
    # The intent is already closed if an earlier try committed and only its acknowledgement was lost.
    if performed and journal.state.intent == performed.intent.state.intent:
        journal.add(*outcomes.entries_for(performed.outcome, performed.duration_ms, journal.state, journal.context))
        run.recoveries = 0
    run.due_at = leases.expiry(journal.now)
    action = journal.advance(may_act=may_act)
    journal.write()
    transaction.on_commit(lambda: setattr(lease, "renewed_at", asked_at))
    return Intent(action, journal.state, journal.context, asked_at + action.seconds) if action else None


def _perform(lease: Lease, intent: Intent) -> Performed:
    action, began = intent.action, time.monotonic()
    narrator = Narrator(intent.state, intent.context)
    prepared = _prepare(lease, intent, narrator)
    if not callable(prepared):
        searched = isinstance(action, Send) and not isinstance(action.tool, HttpTool)
        return Performed(intent, prepared, _since(began) if searched else 0)
    release_connection()
    began = time.monotonic()
    call: Future[Any] = eventloop.submit(narrator.tell_of(prepared(action.seconds)))
    if isinstance(action, AskModel) or action.abortable:
        wait([call, lease.interrupted], return_when=FIRST_COMPLETED)
        call.cancel()
    return Performed(intent, Aborted() if call.cancelled() else call.result(), _since(began))


def _prepare(lease: Lease, intent: Intent, narrator: Narrator) -> Any:
    """A function to call with the seconds allowed, or the outcome."""
    action, context = intent.action, intent.context
    if isinstance(action, AskModel):
        return calling.prepare(lease.tenant, context.capsule.name, intent.state, action.model, action.prompt, narrator)
    if isinstance(action.tool, HttpTool):
        return http.prepare(
            lease.tenant, context, action.tool, action, lambda: lease.is_good() and time.monotonic() < intent.deadline
        )
    return stores.search(Run.objects.select_related("tenant").get(id=lease.run_id), context, action.call)


def _since(began: float) -> int:
    return math.ceil((time.monotonic() - began) * 1000)
