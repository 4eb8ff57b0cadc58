"""Attaching a run's plugins, and telling their observers once its entries are committed."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import partial

from django.db import connection, transaction

from agents.engine import events as e
from agents.engine import schemas
from agents.engine.state import State
from agents.engine.steps import Plugged
from agents.models import TEST_KINDS, Run
from agents.plugins import installed, observing
from agents.plugins.attaching import Attached, Hook
from agents.plugins.values import Observation, RunInfo
from agents.runs.standing import Standing
from agents.spec.capsule import CapsuleSpec
from tenants.scope import tenant_scope

log = logging.getLogger(__name__)

# One thread for each plugin: its observers hear of things in order, and a slow one holds up nobody else.
_observers: dict[str, ThreadPoolExecutor] = defaultdict(partial(ThreadPoolExecutor, 1, "observer"))


def attach(
    run: Run, created: e.RunCreated | None, capsule: CapsuleSpec, ancestors: Sequence[CapsuleSpec], standing: Standing
) -> Plugged:
    if not any(spec.plugins for spec in (capsule, *ancestors)):
        return Plugged()
    info = RunInfo(
        id=run.id,
        tenant=run.tenant.slug,
        capsule=capsule.name,
        user=run.user or None,
        context=deepcopy(schemas.with_defaults(capsule.context_schema, standing.run_context)),
        metadata=deepcopy(created.metadata) if created else {},
        options=None,
        trial=run.kind in TEST_KINDS,
    )
    return Attached(capsule, ancestors, installed.among(run.tenant.plugins), info)


def announce(
    plugged: Plugged, run: Run, entries: Sequence[e.Recorded], state: State, report: Callable[[e.Event], None]
) -> None:
    for hook, observation in observing.due(plugged, entries, state) if isinstance(plugged, Attached) else ():
        transaction.on_commit(partial(_observers[hook.plugin].submit, _tell, run.tenant_id, hook, observation, report))


def finish() -> None:
    """Before plugins are cleaned up."""
    while _observers:
        _observers.popitem()[1].shutdown()


def _tell(tenant_id: str, hook: Hook, observation: Observation, report: Callable[[e.Event], None]) -> None:
    try:
        with tenant_scope(tenant_id):
            if failure := observing.tell(hook, observation):
                report(failure)
    except Exception as error:
        log.warning("plugin.report_failed hook=%s error=%r", hook.name, error)
    finally:
        connection.close()
