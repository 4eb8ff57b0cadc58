"""Starting a run, at most once for each idempotency key."""

import hashlib
import json
import secrets
from typing import Annotated, Any

from django.db import IntegrityError, transaction
from pydantic import BeforeValidator, Field, StringConstraints, field_validator

from agents.capsules.versions import get_capsule, get_version, spec_of
from agents.engine import events as e
from agents.models import CapsuleVersion, Run
from agents.runs.access import visible_runs
from agents.runs.journal import Journal
from tenants import jsontext
from tenants.errors import Conflict, Fault, Forbidden, Invalid, KeyReused
from tenants.ids import new_id
from tenants.models import Connection
from tenants.principals import Principal
from tenants.roles import Permission
from tenants.validation import Document, Label, Name, Whole

MAX_METADATA_BYTES = 16 * 1024


class InputMessage(Document, e.Message):
    content: Annotated[str, StringConstraints(min_length=1)]


def _as_messages(given: Any) -> Any:
    if isinstance(given, str) and given.strip():
        return [{"role": "user", "content": given}]
    if isinstance(given, list) and given:
        return given
    raise ValueError("Give some text, or a list of {role, content} messages.")


class NewRun(Document):
    capsule: Name
    input: Annotated[
        tuple[InputMessage, ...], BeforeValidator(_as_messages, json_schema_input_type=str | list[InputMessage])
    ]
    version: Whole | None = Field(None, ge=1, lt=2**31, description="The active version by default.")
    user: Label | None = Field(None, description="The end user that the run is for.")
    title: Label | None = None
    source: Label | None = Field(None, description="Where the request came from, in your own words.")
    priority: Whole = Field(0, ge=-100, le=100, description="Of the runs that are due, higher goes first.")
    metadata: dict[str, Any] = Field({}, description="Yours to use; policy can read it, and the model cannot.")

    @field_validator("metadata")
    @classmethod
    def _bounded(cls, metadata: dict[str, Any]) -> dict[str, Any]:
        if len(jsontext.dumps(metadata).encode()) > MAX_METADATA_BYTES:
            raise ValueError(f"Metadata can be {MAX_METADATA_BYTES:,} bytes at most.")
        return metadata


def start_run(request: NewRun, *, idempotency_key: str = "", by: Principal) -> tuple[Run, bool]:
    """The run, and whether this call made it."""
    by.require(Permission.START_RUNS)
    if by.end_user:
        if request.user not in (None, by.end_user):
            raise Forbidden("This request is limited to one end user, and `user` names another.")
        request = request.model_copy(update={"user": by.end_user})
    if earlier := _earlier_run(request, idempotency_key, by):
        return earlier, False
    version = _runnable_version(request, by)
    try:
        return _create(request, version, idempotency_key, by), True
    except IntegrityError:
        if earlier := _earlier_run(request, idempotency_key, by):
            return earlier, False
        raise


def _earlier_run(request: NewRun, key: str, by: Principal) -> Run | None:
    run = Run.objects.filter(user=request.user or "", idempotency_key=key).first() if key else None
    if run is None:
        return None
    salt = run.request_digest.partition(":")[0]
    if run.request_digest != _digest(request, salt) or not visible_runs(by=by).filter(id=run.id).exists():
        raise KeyReused("This Idempotency-Key was already used for a different request. Use a new key.")
    return run


def _digest(request: NewRun, salt: str) -> str:
    text = json.dumps(request.model_dump(mode="json", exclude_defaults=True), sort_keys=True)
    return f"{salt}:{hashlib.sha256((salt + text).encode()).hexdigest()}"


def _runnable_version(request: NewRun, by: Principal) -> CapsuleVersion:
    capsule = get_capsule(request.capsule, by=by)
    version = get_version(capsule, request.version) if request.version else capsule.active
    if version is None:
        raise Conflict(f"'{capsule.name}' has no active version. Activate one, or name one.", code="no_active_version")
    model = spec_of(version.id).model
    if model is None:
        raise Invalid(Fault("/capsule", f"'{capsule.name}' has no `model`, so it cannot chat."))
    if not Connection.objects.filter(name=model.connection).exists():
        detail = (
            f"'{capsule.name}' uses the connection '{model.connection}', which does not exist. An admin can add it."
        )
        raise Conflict(detail, code="connection_missing")
    return version


@transaction.atomic
def _create(request: NewRun, version: CapsuleVersion, key: str, by: Principal) -> Run:
    run_id = new_id("run")
    run = Run.objects.create(
        id=run_id,
        root_id=run_id,
        capsule_id=version.capsule_id,
        version=version,
        user=request.user or "",
        title=request.title or "",
        priority=request.priority,
        started_by=by.actor,
        started_via=by.via or "",
        idempotency_key=key,
        request_digest=_digest(request, secrets.token_hex(16)) if key else "",
    )
    details = request.model_dump(include={"capsule", "user", "title", "source", "priority", "metadata"})
    journal = Journal(run)
    journal.add(e.RunCreated(version=version.number, fingerprint=version.fingerprint, **details), by=by)
    journal.add(e.InputReceived(messages=request.input), by=by)
    journal.advance(may_act=False)
    journal.write()
    return run
