"""Adding a turn to a thread."""

from agents.capsules import ownership
from agents.engine import events as e
from agents.engine.state import RunStatus
from agents.models import Thread
from agents.runs import access, turns
from agents.runs.journal import appending
from tenants.database import database_now
from tenants.errors import Conflict, Fault, Invalid
from tenants.principals import Principal
from tenants.roles import Permission

MOST_QUEUED = 20


def user_of(thread_id: str, capsule: str, user: str | None, *, by: Principal) -> str | None:
    """The thread's end user, once it is known that this request may speak in it."""
    thread = access.get_thread(thread_id, by=by)
    ownership.require(thread, by, Permission.START_RUNS, Permission.READ_RUNS)
    if thread.capsule.name != capsule:
        raise Invalid(Fault("/capsule", f"The thread is with '{thread.capsule.name}'."))
    if thread.erased_at:
        raise _closed("erased")
    if user not in (None, thread.user):
        raise Invalid(Fault("/user", "The thread is for another user, or for none. Leave `user` out."))
    return thread.user or None


def next_turn(thread_id: str, if_busy: str, *, by: Principal) -> Thread:
    """Inside the transaction that makes the run. The thread, locked, with that run's number as its last turn."""
    thread = turns.lock_thread(thread_id)
    if thread.erased_at or thread.archived_at:
        raise _closed("erased" if thread.erased_at else "archived")
    ahead = list(turns.unfinished(thread_id).select_for_update(no_key=True))
    if ahead and ahead[0].status == RunStatus.WAITING_INPUT:
        # The user has moved on.
        with appending(ahead.pop(0).id) as journal:
            journal.add(e.CancelRequested(), by=by)
    if ahead and if_busy == "refuse":
        raise Conflict(f"The thread's run {ahead[0].id} is {ahead[0].status}.", code="thread_busy")
    if len(ahead) > MOST_QUEUED:
        raise Conflict(f"The thread already has {MOST_QUEUED} turns waiting.", code="thread_busy")
    thread.last_turn, thread.active_at = thread.last_turn + 1, database_now()
    thread.save(update_fields=["last_turn", "active_at"])
    return thread


def _closed(state: str) -> Conflict:
    return Conflict(f"The thread is {state}, so it takes no more turns.", code=f"thread_{state}")
