"""Keeping the run, call and approval rows in step with the log, in the transaction that appends to it."""

from dataclasses import asdict
from datetime import datetime

from agents.engine import events as e
from agents.engine.state import NEEDS_A_PERSON, CallState, State
from agents.models import Call, Run
from approvals import voting
from approvals.models import ApprovalStatus

_CALL_FIELDS = ["state", "verdict", "approval", "verdict_seq", "outcome_seq"]
_RUN_FIELDS = [
    *("status", "revision", "last_seq", "end_seq", "error_code", "usage", "reviewed", "started_at", "finished_at"),
    *("due_at", "leased", "recoveries"),
]


def update(run: Run, before: State, after: State, events: list[e.Event], now: datetime) -> None:
    for event in events:
        _update_approval(run, event, now)
    _update_calls(run, after, {event.call for event in events if isinstance(event, e.CallEvent)}, now)
    run.revision += before.status != after.status
    run.status, run.last_seq, run.started_at = after.status, after.seq, after.started_at
    run.usage = asdict(after.usage)
    run.reviewed |= after.status in NEEDS_A_PERSON or any(call.state == CallState.UNKNOWN for call in after.batch)
    if after.end:
        run.end_seq, run.finished_at = after.end.seq, after.end.at
        run.error_code = after.end.event.code if isinstance(after.end.event, e.RunFailed) else ""
    run.save(update_fields=_RUN_FIELDS)


def changes_lists(before: State, after: State, events: list[e.Event]) -> bool:
    """Whether the tenant's list of runs or its inbox now reads differently."""
    inbox = e.RunCreated | e.ApprovalEvent | e.ToolUnresolved | e.ToolReconciled
    return before.status != after.status or any(isinstance(event, inbox) for event in events)


def _update_approval(run: Run, event: e.Event, now: datetime) -> None:
    match event:
        case e.ApprovalRequested():
            voting.open_request(
                event.approval, subject=run.id, digest=event.digest, requirements=event.requirements, at=now
            )
        case e.ApprovalDecided():
            status = ApprovalStatus.APPROVED if event.decision == "approve" else ApprovalStatus.DENIED
            voting.close_request(event.approval, status, at=now)
        case e.ApprovalCancelled():
            voting.close_request(event.approval, ApprovalStatus.CANCELLED, at=now)


def _update_calls(run: Run, state: State, changed: set[str], now: datetime) -> None:
    rows = [
        Call(
            id=call.id,
            run=run,
            created_at=now,
            step=call.request.step,
            tool=call.tool or "",
            state=call.state,
            verdict=call.verdict.effect if call.verdict else "",
            approval_id=call.approval.approval if call.approval else None,
            request_seq=call.request_seq,
            verdict_seq=call.verdict_seq,
            outcome_seq=call.outcome_seq,
        )
        for call in state.batch
        if call.id in changed
    ]
    Call.objects.bulk_create(rows, update_conflicts=True, unique_fields=["id"], update_fields=_CALL_FIELDS)
