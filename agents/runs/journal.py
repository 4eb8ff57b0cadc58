"""The one way to write to a run: lock it, fold what is new, append, and update the rows that index the log."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from django.db import transaction

from agents import live
from agents.capsules.versions import spec_of
from agents.engine import chat
from agents.engine import events as e
from agents.engine.state import State, evolve
from agents.engine.steps import Action, Context, Record, Wait
from agents.models import Run
from agents.runs import indexes
from agents.wakeups import wake_worker
from ledger import reading, writing
from ledger.envelope import Draft
from tenants.database import database_now
from tenants.ids import new_id
from tenants.principals import SYSTEM, Principal


def fold(run_id: str, state: State) -> State:
    """`state` with the entries that follow it folded in."""
    for stored in reading.load(reading.of_subject(run_id, after=state.seq)):
        event = e.parse(stored.kind, stored.data)
        state = evolve(state, e.Recorded(event, stored.seq, stored.at, stored.actor, stored.size))
    return state


def lock(run_id: str) -> Run:
    return Run.objects.select_for_update(no_key=True).get(id=run_id)


class Journal:
    """A locked run, inside a transaction. Nothing is stored before `write`."""

    def __init__(self, run: Run, known: State | None = None) -> None:
        known = known or State()
        self.run = run
        self.state = self._before = fold(run.id, known) if run.last_seq > known.seq else known
        self.now = database_now()
        self.context = Context(run.id, spec_of(run.version_id), self.now, new_id, partial(secrets.token_hex, 32))
        self._added: list[tuple[e.Event, Draft]] = []

    def add(self, *events: e.Event, by: Principal | None = None) -> None:
        for event in events:
            draft = event.draft(by.actor, by.via) if by else event.draft(SYSTEM)
            entry = e.Recorded(event, self.state.seq + 1, self.now, draft.actor, len(draft.payload or b""))
            self.state = evolve(self.state, entry)
            self._added.append((event, draft))

    def advance(self, *, may_act: bool) -> Action | None:
        """Record all that follows from the log. Returns the action whose intent was recorded, if any;
        otherwise the run is left unleased, and due when it can next go on.
        """
        while isinstance(step := chat.decide(self.state, self.context), Record):
            self.add(*step.events)
        if may_act and not isinstance(step, Wait):
            self.add(*step.events)
            return step
        self.run.leased = False
        if isinstance(step, Wait):
            self.run.due_at = step.until
        else:
            self.run.due_at = min(self.run.due_at or self.now, self.now)
            transaction.on_commit(wake_worker)
        return None

    def write(self) -> None:
        run, before = self.run, self._before
        writing.append(run.id, [draft for _, draft in self._added], after=before.seq, at=self.now)
        events = [event for event, _ in self._added]
        indexes.update(run, before, self.state, events, self.now)
        lists_changed = indexes.changes_lists(before, self.state, events)
        transaction.on_commit(partial(live.announce, run.id, *([run.tenant_id] if lists_changed else [])))


@contextmanager
def appending(run_id: str) -> Iterator[Journal]:
    """For every writer but the runner. If no worker holds the run, what follows is recorded here too."""
    with transaction.atomic():
        journal = Journal(lock(run_id))
        yield journal
        if not journal.run.leased:
            journal.advance(may_act=False)
        journal.write()
