"""Deciding an approval: the vote, its entry and the run's becoming due are one transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from django.db.models import Q
from pydantic import Field, StringConstraints

from agents.engine import events as e
from agents.models import Run
from agents.runs import access
from agents.runs.journal import Journal, appending
from approvals import tokens, voting
from approvals.models import Approval, Token
from approvals.quorum import Decision
from tenants.models import Member
from tenants.principals import Principal
from tenants.roles import Permission
from tenants.validation import Document, Whole


class Ballot(Document):
    decision: Decision
    note: Annotated[str, StringConstraints(max_length=4000)] | None = Field(
        None, description="Kept in the ledger. With a denial, the model reads it too."
    )
    revision: Whole | None = Field(None, description="The revision that you saw.")


def decide(approval_id: str, ballot: Ballot, *, by: Principal) -> None:
    with _locked(approval_id, by) as (journal, approval):
        _vote(journal, approval, ballot, by)


def decide_with_token(token: Token, ballot: Ballot) -> Principal:
    """Returns who it voted as."""
    by = tokens.holder(token)
    with _locked(token.approval_id, by) as (journal, approval):
        tokens.spend(token, at=journal.now)
        voting.check_revision(approval, token.revision)
        _vote(journal, approval, ballot, by)
    return by


def issue_token(approval_id: str, *, by: Principal) -> tuple[Token, str]:
    with _locked(approval_id, by) as (journal, approval):
        voting.check_voter(approval, by=by, involved=involved(journal.run))
        token, secret = tokens.issue(approval, by=by, at=journal.now)
        journal.add(e.TokenIssued(**_about(approval), token=token.id), by=by)
    return token, secret


def involved(run: Run) -> set[str]:
    """Whoever started the run, and the member that its `user` names by address or by id."""
    named = Q(user__email=run.user.strip().lower()) | Q(user=run.user) | Q(id=run.user)
    return {run.started_by, *(Member.objects.filter(named).values_list("user", flat=True) if run.user else ())}


@contextmanager
def _locked(approval_id: str, by: Principal) -> Iterator[tuple[Journal, Approval]]:
    """Every change to an approval is made under its run's lock, so it is read again once that is held."""
    run_id = access.get_approval(approval_id, by=by).subject
    by.require(Permission.DECIDE)
    with appending(run_id) as journal:
        yield journal, Approval.objects.select_related("call").get(id=approval_id)


def _vote(journal: Journal, approval: Approval, ballot: Ballot, by: Principal) -> None:
    counts_for = voting.check_voter(approval, by=by, involved=involved(journal.run))
    voting.check_revision(approval, ballot.revision)
    seq = journal.state.seq + 1
    settled = voting.cast(approval, ballot.decision, actor=by.actor, counts_for=counts_for, seq=seq, at=journal.now)
    entry = e.ApprovalDecided if settled else e.ApprovalVoted
    vote: dict[str, Any] = {"decision": ballot.decision, "revision": approval.revision, "note": ballot.note or None}
    journal.add(entry(**_about(approval), **vote, digest=approval.digest), by=by)


def _about(approval: Approval) -> dict[str, Any]:
    return {"approval": approval.id, "call": approval.call.id, "tool": approval.call.tool}
