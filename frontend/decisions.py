"""The inbox, and the page that an approval's link opens."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from agents.runs import deciding, inbox, records, steering
from approvals import tokens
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


@require_POST
@tenant_page
def decide(request: HttpRequest, by: Principal, approval_id: str) -> HttpResponse:
    with reporting(request, _thanks(request)):
        deciding.decide(approval_id, read_form(deciding.Ballot, request), by=by)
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
            by = tokens.holder(token)
            approval = inbox.approval(token.approval_id, by=by)
            context = {"approval": approval, "voter": actor_names([by.actor])[by.actor], "slug": by.tenant.slug}
    except Problem as problem:
        return problem_page(request, problem)
    usable = approval.status == "pending" and not token.used_at and token.expires_at > timezone.now()
    return render(request, "frontend/token.html", context | {"usable": usable, "used": token.used_at})


def _thanks(request: HttpRequest) -> str:
    return "Your approval is recorded." if request.POST.get("decision") == "approve" else "Your denial is recorded."


def _back(request: HttpRequest, by: Principal) -> HttpResponse:
    back = request.POST.get("back", "")
    is_ours = back.startswith("/") and url_has_allowed_host_and_scheme(back, None)
    return redirect(back) if is_ours else redirect("inbox", by.tenant.slug)
