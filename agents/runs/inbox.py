"""Approvals as the API and the dashboard show them."""

from datetime import datetime
from typing import Any

from django.db.models import Prefetch, QuerySet
from pydantic import BaseModel, Field

from agents.capsules.versions import spec_of
from agents.engine.state import CallState
from agents.models import Call
from agents.runs import access, records
from agents.spec.tools import Risk
from approvals.models import Approval, ApprovalStatus, Vote
from approvals.quorum import Decision
from approvals.voting import current_votes
from ledger import reading
from tenants.principals import Principal, actor_names


class VoteRecord(BaseModel):
    actor: str
    actor_name: str | None
    decision: Decision
    note: str | None
    at: datetime


class ApprovalRecord(BaseModel):
    id: str
    run: str
    call: str
    capsule: str
    step: int
    tool: str
    approval_version: str
    summary: str | None = Field(description="The call as a sentence.")
    arguments: dict[str, Any] | None
    risk: Risk
    reason: str | None = Field(description="Why policy asks for a review.")
    requested_by: str | None = Field(description="Who started the run.")
    status: ApprovalStatus
    quorum: int
    four_eyes: bool
    votes: list[VoteRecord]
    revision: int
    created_at: datetime
    expires_at: datetime | None
    closed_at: datetime | None


def pending(*, by: Principal) -> QuerySet[Approval]:
    return access.visible_approvals(by=by).filter(status=ApprovalStatus.PENDING).order_by("id")


def unknown(*, by: Principal) -> QuerySet[Call]:
    return access.visible_calls(by=by).filter(state=CallState.UNKNOWN).order_by("id")


def count_waiting(*, by: Principal) -> int:
    return pending(by=by).count() + unknown(by=by).count()


def approvals(rows: QuerySet[Approval], *, by: Principal) -> list[ApprovalRecord]:
    votes = Vote.objects.annotate(body=reading.payload_at("approval__subject", "seq")).order_by("seq")
    found = list(rows.select_related("call__run").prefetch_related(Prefetch("votes", votes)))
    calls = {call.approval: call for call in records.calls(Call.objects.filter(approval__in=found), by=by)}
    names = actor_names(
        {approval.call.run.started_by for approval in found}
        | {vote.actor for approval in found for vote in approval.votes.all()}
    )
    return [_approval(a, calls[a.id], names if access.may_read(a.call.run, by=by) else None) for a in found]


def approval(approval_id: str, *, by: Principal) -> ApprovalRecord:
    return approvals(Approval.objects.filter(id=access.get_approval(approval_id, by=by).id), by=by)[0]


def _approval(approval: Approval, call: records.CallRecord, names: dict[str, str] | None) -> ApprovalRecord:
    """`names` is None for a principal who may not read the run's content."""
    spec = spec_of(approval.call.run.version_id)
    tool = spec.tool(call.tool)
    assert tool is not None
    return ApprovalRecord(
        **call.model_dump(include={"run", "step", "tool", "summary", "arguments", "reason"}),
        id=approval.id,
        call=call.id,
        capsule=spec.name,
        approval_version=tool.approval_version,
        risk=tool.risk,
        requested_by=names[approval.call.run.started_by] if names else None,
        status=ApprovalStatus(approval.status),
        quorum=approval.quorum,
        four_eyes=any(requirement.four_eyes for requirement in approval.needs),
        votes=[_vote(vote, names) for vote in current_votes(approval)],
        revision=approval.revision,
        created_at=approval.created_at,
        expires_at=approval.expires_at,
        closed_at=approval.closed_at,
    )


def _vote(vote: Any, names: dict[str, str] | None) -> VoteRecord:
    note = (reading.decode(vote.body) or {}).get("note") if names else None
    name = names[vote.actor] if names else None
    return VoteRecord(actor=vote.actor, actor_name=name, decision=vote.decision, note=note, at=vote.created_at)
