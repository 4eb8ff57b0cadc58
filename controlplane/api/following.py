"""Following a run as it goes: `?wait=` and server-sent events. Neither holds a database connection while idle."""

import time
from collections.abc import AsyncIterator, Callable

from asgiref.sync import async_to_sync
from channels.db import database_sync_to_async
from django.http import StreamingHttpResponse

from agents import live
from agents.engine.state import FINAL, NEEDS_A_PERSON
from agents.models import Run
from agents.runs import access, records
from agents.runs.records import EventRecord
from tenants.errors import Problem
from tenants.principals import Principal
from tenants.scope import current_tenant_id, tenant_scope

# How long a reader trusts the signals before it looks for itself.
WAIT_POLL_SECONDS = 2
STREAM_POLL_SECONDS = 10
STREAM_BATCH = 100


def wait_for_rest(run_id: str, seconds: float) -> None:
    """Return when the run has ended or needs a person, or after that long."""
    wait_until(run_id, Run.objects.filter(id=run_id, status__in=FINAL | NEEDS_A_PERSON).exists, seconds)


def wait_until(topic: str, check: Callable[[], bool], seconds: float) -> None:
    if seconds:
        async_to_sync(_wait)(topic, check, time.monotonic() + seconds)


async def _wait(topic: str, check: Callable[[], bool], until: float) -> None:
    async with live.subscribe(topic) as subscription:
        while not await database_sync_to_async(check)() and (left := until - time.monotonic()) > 0:
            await subscription.wait(min(left, WAIT_POLL_SECONDS))


def event_stream(run_id: str, after: int, authenticate: Callable[[], Principal]) -> StreamingHttpResponse:
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingHttpResponse(
        _stream(run_id, current_tenant_id(), after, authenticate), "text/event-stream", headers=headers
    )


async def _stream(run_id: str, tenant_id: str, after: int, authenticate: Callable[[], Principal]) -> AsyncIterator[str]:
    async with live.subscribe(run_id, live.rights_topic(tenant_id)) as subscription:
        yield ": open\n\n"
        while True:
            events, finished = await _catch_up(run_id, after, authenticate)
            for event in events:
                yield f"id: {event.seq}\nevent: {event.kind}\ndata: {event.model_dump_json()}\n\n"
                after = event.seq
            if finished:
                return
            if len(events) < STREAM_BATCH and not await subscription.wait(STREAM_POLL_SECONDS):
                yield ": waiting\n\n"


@database_sync_to_async
def _catch_up(run_id: str, after: int, authenticate: Callable[[], Principal]) -> tuple[list[EventRecord], bool]:
    """The key is checked at every read, so revoking it ends the stream."""
    try:
        by = authenticate()
        with tenant_scope(by.tenant.id):
            run = access.get_run(run_id, by=by)
            events = records.events(run, after=after, limit=STREAM_BATCH, by=by)
    except Problem:
        return [], True
    return events, run.status in FINAL and len(events) < STREAM_BATCH
