"""Which runs a principal can see, and whose content they can read."""

from django.db.models import Q, QuerySet

from agents.capsules import rights
from agents.models import Call, Run
from approvals.models import Approval
from tenants.errors import NotFound
from tenants.principals import Principal
from tenants.roles import Permission


def visible_runs(*, by: Principal) -> QuerySet[Run]:
    return Run.objects.filter(_visible(by))


def visible_calls(*, by: Principal) -> QuerySet[Call]:
    return Call.objects.filter(_visible(by, "run__"))


def visible_approvals(*, by: Principal) -> QuerySet[Approval]:
    return Approval.objects.filter(_visible(by, "call__run__"))


def search_runs(text: str, *, by: Principal) -> QuerySet[Run]:
    """By id; and by title or user where the principal may read those."""
    content = Q(title__icontains=text) | Q(user__icontains=text)
    readable = rights.reach(by).where("capsule", Permission.READ_RUNS) | Q(**_own(by))
    return visible_runs(by=by).filter(Q(id__startswith=text) | (content & readable))


def get_run(run_id: str, *, by: Principal) -> Run:
    run = visible_runs(by=by).filter(id=run_id).first()
    if run is None:
        raise NotFound(f"There is no run '{run_id}'.")
    return run


def get_approval(approval_id: str, *, by: Principal) -> Approval:
    approval = visible_approvals(by=by).select_related("call__run").filter(id=approval_id).first()
    if approval is None:
        raise NotFound(f"There is no approval '{approval_id}'.")
    return approval


def owns(run: Run, *, by: Principal) -> bool:
    return _may(run, by, Permission.START_RUNS) and all(getattr(run, f) == value for f, value in _own(by).items())


def may_cancel(run: Run, *, by: Principal) -> bool:
    return _may(run, by, Permission.CANCEL_RUNS) or owns(run, by=by)


def may_decide(run: Run, *, by: Principal) -> bool:
    return _may(run, by, Permission.DECIDE)


def may_read(run: Run, *, by: Principal) -> bool:
    """Whether they see the run's content, or only its status and facts."""
    return _may(run, by, Permission.READ_RUNS) or owns(run, by=by) or (run.reviewed and may_decide(run, by=by))


def require_reading(run: Run, *, by: Principal) -> None:
    if not may_read(run, by=by):
        rights.on(run.capsule_id, by).require(Permission.READ_RUNS)


def _may(run: Run, by: Principal, permission: Permission) -> bool:
    return permission in rights.reach(by).on(run.capsule_id)


def _own(by: Principal) -> dict[str, str | None]:
    return {"started_by": by.actor} | ({"started_via": by.via} if by.narrowed else {})


def _visible(by: Principal, prefix: str = "") -> Q:
    reach, capsule = rights.reach(by), f"{prefix}capsule"
    seen = reach.where(capsule, Permission.VIEW)
    if any(Permission.VIEW not in held for held in (reach.usual, *reach.exceptions.values())):
        seen |= reach.where(capsule, Permission.START_RUNS) & Q(**{prefix + f: value for f, value in _own(by).items()})
    return seen & Q(**{f"{prefix}user": by.end_user}) if by.end_user else seen
