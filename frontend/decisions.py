"""The inbox, and the page that an approval's link opens."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from agents.runs import deciding, inbox, records, steering
from approvals import tokens
from approvals.models import Token
from frontend.pages import problem_page, read_form, reporting, show, tenant_page
from tenants.errors import Problem
from tenants.principals import Principal, actor_names
from tenants.scope import tenant_scope

SHOWN = 100


@tenant_page
def inbox_page(request: HttpRequest, by: Principal) -> HttpResponse:
    # Oldest first, so that a new request never pushes down the one being read.
    approvals = inbox.approvals(inbox.pending(by=by)[:SHOWN], by=by)
    return show(request, by, "inbox", approvals=approvals, unknown=records.calls(inbox.unknown(by=by)[:SHOWN], by=by))


@tenant_page
def approval_page(request: HttpRequest, by: Principal, approval_id: str) -> HttpResponse:
    return show(request, by, "approval", approval=inbox.approval(approval_id, by=by))


@require_POST
@tenant_page
def decide(request: HttpRequest, by: Principal, approval_id: str) -> HttpResponse:
    with reporting(request, _thanks(request)):
        editing = request.POST.get("decision") == "approve"
        ballot = (
            read_form(deciding.EditingBallot, request, "arguments") if editing else read_form(deciding.Ballot, request)
        )
        deciding.decide(approval_id, deciding.EditingBallot(**dict(ballot)), by=by)
    return _back(request, by)


@require_POST
@tenant_page
def reconcile(request: HttpRequest, by: Principal, run_id: str, call_id: str) -> HttpResponse:
    with reporting(request, "The outcome is recorded."):
        steering.reconcile_call(run_id, call_id, read_form(steering.Reconcile, request), by=by)
    return _back(request, by)


@never_cache
def by_token(request: HttpRequest, secret: str) -> HttpResponse:
    """A GET only shows, so a mail scanner that opens the link decides nothing."""
    try:
        token = tokens.find(secret)
        with tenant_scope(token.tenant_id):
            if request.method == "POST":
                with reporting(request, _thanks(request)):
                    deciding.decide_with_token(token, read_form(deciding.Ballot, request))
                return redirect(request.path)
            return render(request, "frontend/token.html", _seen_through(token))
    except Problem as problem:
        return problem_page(request, problem)


def _seen_through(token: Token) -> dict[str, Any]:
    """A link that can no longer decide shows no content, only what became of the request."""
    context = {"slug": token.tenant.slug, "outcome": token.approval}
    try:
        tokens.check_usable(token, at=timezone.now())
        by = tokens.holder(token)
        approval = inbox.approval(token.approval_id, by=by)
    except Problem as problem:
        return context | {"why_not": problem.detail}
    usable = {"approval": approval, "voter": actor_names([by.actor])[by.actor]}
    return context | (usable if approval.status == "pending" else {})


def _thanks(request: HttpRequest) -> str:
    return "Your approval is recorded." if request.POST.get("decision") == "approve" else "Your denial is recorded."


def _back(request: HttpRequest, by: Principal) -> HttpResponse:
    back = request.POST.get("back", "")
    is_ours = back.startswith("/") and url_has_allowed_host_and_scheme(back, None)
    return redirect(back) if is_ours else redirect("inbox", by.tenant.slug)
