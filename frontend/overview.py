"""What needs a person now, and how the last two weeks went."""

from collections import Counter
from datetime import date, datetime, time, timedelta
from decimal import Decimal

from django.core.cache.backends.locmem import LocMemCache
from django.utils import timezone

from agents.administration import channels
from agents.capsules import versions
from agents.governance import usage
from agents.history import trends
from agents.runs import access, inbox, records
from approvals.models import DeliveryStatus
from frontend import charts
from frontend.forms import Values
from frontend.pages import TenantPage
from frontend.templatetags.display import dollars, duration
from tenants.models import Connection

DAYS = 14
SHOWN = 5
MOST_RUNS_COUNTED_LIVE = 10_000
_kept = LocMemCache("overview", {"TIMEOUT": 300})
_OUTCOMES = {"completed": "Completed", "failed": "Failed", "timed_out": "Failed", "cancelled": "Cancelled"}
_TONES = {"Completed": "good", "Failed": "bad", "Cancelled": "quiet", "Unfinished": "warn"}


class Overview(TenantPage):
    template, section = "overview", "Overview"

    def context(self) -> Values:
        by, days = self.by, [timezone.localdate() - timedelta(days=back) for back in reversed(range(DAYS))]
        since = timezone.make_aware(datetime.combine(days[0], time()))
        failed = (
            channels.visible_deliveries(by=by).filter(status=DeliveryStatus.FAILED) if self.may["administer"] else None
        )
        return {
            "approvals": inbox.approvals(inbox.pending(by=by)[:SHOWN], by=by),
            "unknown": records.calls(inbox.unknown(by=by)[:SHOWN], by=by),
            "undelivered": failed.filter(created_at__gte=since).count() if failed is not None else 0,
            "first_steps": self._first_steps(),
            **self._charts(days, since),
        }

    def _charts(self, days: list[date], since: datetime) -> Values:
        """A busy tenant's take seconds to count, and each change to a run refreshes this page."""
        by = self.by
        key = f"{by.tenant.id}/{by.tenant.epoch}/{by.actor}/{by.via}/{since.isoformat()}"
        kept: Values | None = _kept.get(key)
        if kept:
            return kept
        counts = trends.runs_by_status(since, by=by)
        spend = [self._spend(days)] if self.may["read_governance"] else []
        drawn: Values = {"charts": [self._runs(days, counts), *spend, self._waits(days, since)]}
        if counts.total() > MOST_RUNS_COUNTED_LIVE:
            _kept.set(key, drawn | {"counted_at": timezone.now()})
        return drawn

    def _first_steps(self) -> Values | None:
        if not self.may["publish"] or access.visible_runs(by=self.by).exists():
            return None
        return {"connected": Connection.objects.exists(), "capsule": versions.visible_capsules(by=self.by).first()}

    def _runs(self, days: list[date], counts: Counter[tuple[date, str]]) -> charts.Chart:
        outcomes: dict[str, Counter[date]] = {name: Counter() for name in _TONES}
        for (day, status), count in counts.items():
            outcomes[_OUTCOMES.get(status, "Unfinished")][day] += count
        series: list[charts.Series] = [(name, tone, outcomes[name]) for name, tone in _TONES.items()]
        return charts.stacked("Runs", f"{counts.total():,}", days, series, "{:,.0f}".format, "No runs yet.")

    def _spend(self, days: list[date]) -> charts.Chart:
        rows = usage.report(usage.UsageQuery(since=days[0], until=days[-1]), by=self.by)
        series: list[charts.Series] = [("Spent", "busy", {row.day: float(row.cost) for row in rows if row.day})]
        total = dollars(sum((Decimal(row.cost) for row in rows), Decimal()))
        return charts.stacked(
            "Model spend, by UTC day", total, days, series, dollars, "Nothing spent on priced models."
        )

    def _waits(self, days: list[date], since: datetime) -> charts.Chart:
        def written(seconds: float) -> str:
            return duration(round(seconds * 1000))

        medians, overall = trends.seconds_to_decide(since, by=self.by)
        headline = "None" if overall is None else written(overall)
        series: list[charts.Series] = [("Median", "busy", medians)]
        return charts.stacked("Median time to approval", headline, days, series, written, "No decisions yet.")
