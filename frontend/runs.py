"""The list of runs, and one run's page."""

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from agents.engine.state import FINAL, RunStatus
from agents.runs import access, inbox, records, steering
from frontend import timeline
from frontend.pages import problem_page, reporting, show, tenant_page
from tenants import principals
from tenants.errors import NotFound
from tenants.principals import Principal
from tenants.roles import Permission, Role

PAGE_SIZE = 50


@login_required
def home(request: HttpRequest) -> HttpResponse:
    for slug, member in principals.memberships(str(request.user.pk)).items():
        return redirect("inbox" if Permission.DECIDE in Role(member.role).permissions else "runs", slug)
    return problem_page(request, NotFound("You are not a member of any tenant. Ask an admin to add you."))


@tenant_page
def runs(request: HttpRequest, by: Principal) -> HttpResponse:
    rows = access.visible_runs(by=by).order_by("-id")
    status, before = request.GET.get("status", ""), request.GET.get("before", "")
    if status in set(RunStatus):
        rows = rows.filter(status=status)
    if before.isidentifier():
        rows = rows.filter(id__lt=before)
    found = records.runs(rows[: PAGE_SIZE + 1], by=by)
    older = found[PAGE_SIZE - 1].id if len(found) > PAGE_SIZE else None
    filters = ["running", "waiting_approval", "needs_reconciliation", "completed", "failed"]
    return show(request, by, "runs", runs=found[:PAGE_SIZE], older=older, status=status, filters=filters)


@tenant_page
def run(request: HttpRequest, by: Principal, run_id: str) -> HttpResponse:
    row = access.get_run(run_id, by=by)
    calls = records.calls(row.calls.order_by("request_seq"), by=by)
    return show(
        request,
        by,
        "run",
        run=records.run(run_id, by=by),
        timeline=timeline.items(records.events(row, by=by), calls),
        approvals=inbox.approvals(inbox.pending(by=by).filter(subject=run_id), by=by),
        unknown=[call for call in calls if call.state == "unknown"],
        may_cancel=row.status not in FINAL and access.may_cancel(row, by=by),
    )


@require_POST
@tenant_page
def cancel(request: HttpRequest, by: Principal, run_id: str) -> HttpResponse:
    with reporting(request, "Cancel requested."):
        steering.cancel_run(run_id, by=by)
    return redirect("run", by.tenant.slug, run_id)
