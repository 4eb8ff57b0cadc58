"""A new run's row."""

from typing import Any

from agents.engine import events as e
from agents.models import CapsuleVersion, Run
from tenants import encryption, jsontext

_INHERITED = ("tenant", "started_by", "started_via", "by_token")


def create(
    run_id: str,
    created: e.RunCreated,
    version: CapsuleVersion,
    context: dict[str, Any],
    parent: Run | None,
    **more: Any,
) -> Run:
    """Unless `more` names them, it has its parent's tenant and starter."""
    inherited = {name: getattr(parent, name) for name in _INHERITED if parent}
    return Run.objects.create(
        id=run_id,
        root_id=parent.root_id if parent else run_id,
        parent=parent,
        ancestry=parent.ancestry_of_a_child if parent else "",
        thread_id=created.thread,
        turn=created.turn,
        kind=created.run_kind,
        iteration=created.iteration,
        quiet=created.iteration is not None,
        capsule_id=version.capsule_id,
        version=version,
        user=created.user or "",
        title=created.title or "",
        priority=created.priority,
        context=encryption.encrypt(jsontext.dumps(context), context=run_id) if context else "",
        **inherited | more,
    )
