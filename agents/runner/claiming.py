"""Which run a free thread takes: tenants take turns, and within a tenant higher priority goes first."""

import time
from datetime import datetime

from django.db import transaction
from django.db.models import Count, QuerySet

from agents.models import Run
from agents.runner.leases import Lease, expiry
from tenants import limits
from tenants.database import database_now, hold_lock
from tenants.models import Tenant
from tenants.scope import across_tenants, tenant_scope

_served_at: dict[str, float] = {}
"""By tenant, in this process. It only settles ties, so processes need not agree."""
last_tried_at = 0.0


def claim() -> Lease | None:
    global last_tried_at
    last_tried_at = time.monotonic()
    for tenant in _in_turn(database_now()):
        with tenant_scope(tenant.id):
            if lease := _claim_for(tenant):
                _served_at[tenant.id] = time.monotonic()
                return lease
    return None


def claimable(most: int) -> int:
    """How many runs could be claimed now, up to `most`."""
    tenants = _in_turn(now := database_now())
    with across_tenants():
        return _due(now).filter(tenant__in=tenants)[:most].count()


def _in_turn(now: datetime) -> list[Tenant]:
    """Those with a due run and room for it. The one with the fewest at work is first."""
    with across_tenants():
        tenants = list(Tenant.objects.filter(id__in=_due(now).values("tenant")))
        if len(tenants) < 2 and not any(map(limits.runs_at_once, tenants)):
            return tenants
        busy = dict(_at_work(now).values_list("tenant").annotate(Count("id")))
    with_room = (tenant for tenant in tenants if not 0 < limits.runs_at_once(tenant) <= busy.get(tenant.id, 0))
    return sorted(with_room, key=lambda tenant: (busy.get(tenant.id, 0), _served_at.get(tenant.id, 0)))


@transaction.atomic
def _claim_for(tenant: Tenant) -> Lease | None:
    asked_at = time.monotonic()
    if most := limits.runs_at_once(tenant):
        hold_lock(f"{tenant.id} claims")
    now = database_now()
    if most and _at_work(now).count() >= most:
        return None
    run = _due(now).select_for_update(skip_locked=True, no_key=True).order_by("-priority", "due_at").first()
    if run is None:
        return None
    recoveries = run.recoveries + 1 if run.leased else 0
    run.fence, run.leased, run.due_at, run.recoveries = run.fence + 1, True, expiry(now), recoveries
    run.save(update_fields=["fence", "leased", "due_at", "recoveries"])
    return Lease(run.id, tenant, run.fence, recoveries, asked_at)


def _due(now: datetime) -> QuerySet[Run]:
    """Those whose lease has expired are among them: claiming one is its recovery."""
    return Run.objects.filter(due_at__lte=now)


def _at_work(now: datetime) -> QuerySet[Run]:
    return Run.objects.filter(leased=True, due_at__gt=now)
