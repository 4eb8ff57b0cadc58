from datetime import datetime
from functools import partial

from django.db.models import Q
from pydantic import BaseModel, Field

from agents.runs import access, deciding, inbox
from agents.runs.inbox import ApprovalRecord
from approvals import tokens
from approvals.models import ApprovalStatus
from controlplane.api.base import END_USER, ApiView, NoFields, TenantView, operation
from controlplane.api.paging import Page, PageQuery, page, page_of
from tenants.scope import tenant_scope


class ApprovalsQuery(PageQuery):
    status: ApprovalStatus | None = None
    run: str | None = Field(None, description="This run's approvals, and its descendants'.")


class TokenBallot(deciding.Ballot):
    token: str = Field(max_length=200, repr=False)


class NewToken(BaseModel):
    id: str
    token: str = Field(description="Shown once. It casts one vote, as you.")
    url: str = Field(description="A page that shows the request and takes the decision.")
    expires_at: datetime


class Approvals(TenantView):
    @operation("approvals_list", {200: page_of(ApprovalRecord)}, headers=[END_USER])
    def get(self, query: ApprovalsQuery) -> Page:
        """List approvals, newest first."""
        rows = access.visible_approvals(by=self.by).filter(**query.filters(status="status"))
        if query.run:
            rows = rows.filter(Q(call__run=query.run) | Q(call__run__root=query.run))
        return page(self.request, query, rows, partial(inbox.approvals, by=self.by))


class OneApproval(TenantView):
    @operation("approvals_read", {200: ApprovalRecord}, headers=[END_USER])
    def get(self, approval: str) -> ApprovalRecord:
        """Read an approval."""
        return inbox.approval(approval, by=self.by)


class ApprovalDecision(TenantView):
    @operation("approvals_decide", {200: ApprovalRecord}, headers=[END_USER])
    def post(self, approval: str, body: deciding.Ballot) -> ApprovalRecord:
        """Approve or deny a call."""
        deciding.decide(approval, body, by=self.by)
        return inbox.approval(approval, by=self.by)


class ApprovalTokens(TenantView):
    @operation("approvals_make_token", {201: NewToken}, headers=[END_USER])
    def post(self, approval: str, body: NoFields) -> NewToken:
        """Make a single-use token that decides this approval as you."""
        token, secret = deciding.issue_token(approval, by=self.by)
        return NewToken(id=token.id, token=secret, url=tokens.url(secret), expires_at=token.expires_at)


class TokenDecision(ApiView):
    @operation("approvals_decide_with_token", {200: ApprovalRecord}, needs_key=False)
    def post(self, body: TokenBallot) -> ApprovalRecord:
        """Approve or deny with a token, and no key."""
        token = tokens.find(body.token)
        with tenant_scope(token.tenant_id):
            return inbox.approval(token.approval_id, by=deciding.decide_with_token(token, body))
