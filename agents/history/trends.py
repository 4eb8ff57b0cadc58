"""Figures for each recent day, in the current time zone."""

from collections import Counter, defaultdict
from datetime import date, datetime
from statistics import median

from django.db.models import Count
from django.db.models.functions import TruncDate
from django.utils import timezone

from agents.models import unlisted
from agents.runs import access
from approvals.models import ApprovalStatus
from tenants.ids import first_id_at
from tenants.principals import Principal

MOST_DECISIONS = 10_000


def runs_by_status(since: datetime, *, by: Principal) -> Counter[tuple[date, str]]:
    runs = access.visible_runs(by=by).filter(id__gte=first_id_at("run", since)).exclude(unlisted())
    counts = runs.values_list(TruncDate("created_at"), "status").annotate(count=Count("id")).order_by()
    return Counter({(day, status): count for day, status, count in counts})


def seconds_to_decide(since: datetime, *, by: Principal) -> tuple[dict[date, float], float | None]:
    """The median for each day on which requests were made, and for all of them."""
    decided = access.visible_approvals(by=by).filter(
        id__gte=first_id_at("apr", since), status__in=(ApprovalStatus.APPROVED, ApprovalStatus.DENIED)
    )
    waits = defaultdict(list)
    for opened, closed in decided.order_by("-id").values_list("created_at", "closed_at")[:MOST_DECISIONS]:
        waits[timezone.localdate(opened)].append(((closed or opened) - opened).total_seconds())
    every = [wait for of_a_day in waits.values() for wait in of_a_day]
    return {day: median(of_a_day) for day, of_a_day in waits.items()}, median(every) if every else None
