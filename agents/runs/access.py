"""Which runs a principal can see, and whose content they can read."""

from django.db.models import Q, QuerySet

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


def get_run(run_id: str, *, by: Principal) -> Run:
    run = visible_runs(by=by).filter(id=run_id).first()
    if run is None:
        raise NotFound(f"There is no run '{run_id}'.")
    return run


def get_approval(approval_id: str, *, by: Principal) -> Approval:
    approval = visible_approvals(by=by).filter(id=approval_id).first()
    if approval is None:
        raise NotFound(f"There is no approval '{approval_id}'.")
    return approval


def owns(run: Run, *, by: Principal) -> bool:
    return by.may(Permission.START_RUNS) and all(getattr(run, field) == value for field, value in _own(by).items())


def may_cancel(run: Run, *, by: Principal) -> bool:
    return by.may(Permission.CANCEL_RUNS) or owns(run, by=by)


def may_read(run: Run, *, by: Principal) -> bool:
    """Whether they see the run's content, or only its status and facts."""
    return by.may(Permission.READ_RUNS) or owns(run, by=by) or (run.reviewed and by.may(Permission.DECIDE))


def _own(by: Principal) -> dict[str, str | None]:
    return {"started_by": by.actor} | ({"started_via": by.via} if by.narrowed else {})


def _visible(by: Principal, prefix: str = "") -> Q:
    by.require(Permission.VIEW, Permission.START_RUNS)
    limits = {} if by.may(Permission.VIEW) else _own(by)
    limits |= {"user": by.end_user} if by.end_user else {}
    return Q(**{prefix + field: value for field, value in limits.items()})
