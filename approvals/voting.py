"""Opening, voting on and closing requests. The caller holds the subject's lock and records the entry."""

from collections.abc import Collection, Sequence
from datetime import datetime

from approvals.models import Approval, ApprovalStatus, Vote
from approvals.quorum import Decision, Requirement, obstacle, satisfied
from tenants.errors import Conflict, Forbidden
from tenants.ids import new_id
from tenants.principals import Principal
from tenants.roles import Permission


def open_request(id: str, *, subject: str, digest: str, requirements: Sequence[Requirement], at: datetime) -> None:
    needs = [requirement.model_dump(mode="json") for requirement in requirements]
    Approval.objects.create(id=id, subject=subject, digest=digest, requirements=needs, created_at=at)


def close_request(id: str, status: ApprovalStatus, *, at: datetime) -> None:
    Approval.objects.filter(id=id, status=ApprovalStatus.PENDING).update(status=status, closed_at=at)


def check_voter(approval: Approval, *, by: Principal, involved: Collection[str]) -> list[int]:
    """The requirements that this principal's vote would count for. Raises if they cannot vote.

    `involved` are the actors on whose behalf the request was made, whom `four_eyes` shuts out.
    """
    by.require(Permission.DECIDE)
    if approval.status != ApprovalStatus.PENDING:
        raise Conflict(f"This request is already {approval.status}.", code="already_decided")
    obstacles = [obstacle(n, by.actor, is_person=by.is_person, involved=involved) for n in approval.needs]
    counts_for = [index for index, found in enumerate(obstacles) if found is None]
    if not counts_for:
        raise Forbidden(str(obstacles[0]), code="not_eligible")
    if any(vote.actor == by.actor for vote in current_votes(approval)):
        raise Conflict("You have already voted on this request.", code="already_voted")
    return counts_for


def check_revision(approval: Approval, seen: int | None) -> None:
    if seen not in (None, approval.revision):
        raise Conflict(f"The request is at revision {approval.revision}. Read it again.", code="stale_revision")


def cast(approval: Approval, decision: Decision, *, actor: str, counts_for: list[int], seq: int, at: datetime) -> bool:
    """Store one vote, and say whether it settles the request: one denial does, or a quorum."""
    earlier = [vote.counts_for for vote in current_votes(approval)]
    Vote.objects.create(
        id=new_id("vote"),
        approval=approval,
        revision=approval.revision,
        actor=actor,
        decision=decision,
        counts_for=counts_for,
        seq=seq,
        created_at=at,
    )
    return decision == "deny" or satisfied(approval.needs, [*earlier, counts_for])


def current_votes(approval: Approval) -> list[Vote]:
    return [vote for vote in approval.votes.all() if vote.revision == approval.revision]
