"""For protocols with no idempotency key: a repeated request joins the run that the first one started."""

import json
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.db.models import Q, QuerySet

from agents.engine.calls import CallState
from agents.models import Call, Run
from agents.runs import access
from ledger.writing import recording
from tenants import encryption, jsontext
from tenants.database import database_now, hold_lock
from tenants.principals import Principal

WINDOW = timedelta(minutes=10)


def start(request: Any, create: Callable[[], Run], *, window: timedelta | None, by: Principal) -> tuple[Run, bool]:
    """The run, and whether this call made it. With no `window`, it is joined however long ago it was collected."""
    digests = _digests(request, by)
    with recording():
        hold_lock(digests[0])
        earlier = _started_by(digests, by)
        if window is not None:
            earlier = earlier.filter(Q(collected_at=None) | Q(collected_at__gt=database_now() - window))
        if run := earlier.order_by("id").last():
            return run, False
        return start_anew(request, lambda: (create(), True), by=by)


def start_anew(request: Any, create: Callable[[], tuple[Run, bool]], *, by: Principal) -> tuple[Run, bool]:
    """It joins nothing, and later requests can join it. `create` may find a run by an idempotency key."""
    digest, *_ = _digests(request, by)
    with recording():
        hold_lock(digest)
        run, created = create()
        if created:
            Run.objects.filter(id=run.id).update(joined_by=digest)
    return run, created


def has_started(request: Any, *, by: Principal) -> bool:
    return _started_by(_digests(request, by), by).exists()


def collect(run_id: str, *, by: Principal) -> None:
    """Its starter has been told how it ended. An outcome that nobody knows is no result, so that stays joined."""
    if not Call.objects.filter(access.with_descendants(run_id, "run__"), state=CallState.UNKNOWN).exists():
        own = Run.objects.filter(id=run_id, started_via=by.via, collected_at=None).exclude(joined_by="")
        own.exclude(finished_at=None).update(collected_at=database_now())


def _digests(request: Any, by: Principal) -> list[str]:
    """One for each encryption key, the current one first."""
    imposed = by.token and [by.token.context, by.token.metadata]
    asked = jsontext.map_scalars([by.tenant.id, by.via, by.end_user, imposed, request], jsontext.whole)
    return encryption.signatures(json.dumps(asked, sort_keys=True))


def _started_by(digests: list[str], by: Principal) -> QuerySet[Run]:
    return access.visible_runs(by=by).exclude(joined_by="").filter(joined_by__in=digests)
