"""Appending entries, always in the transaction of the change that they record."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Max

from ledger import envelope
from ledger.envelope import Draft, Family
from ledger.models import Entry, Leaf, Payload
from tenants import jsontext
from tenants.database import database_now, hold_lock
from tenants.ids import new_id
from tenants.models import Tenant
from tenants.principals import Principal
from tenants.scope import current_tenant_id


class Addition(NamedTuple):
    """Drafts that are to follow a subject's entry `after`."""

    subject: str
    drafts: Sequence[Draft]
    after: int
    capsule: str = ""


def append(*additions: Addition, at: datetime) -> None:
    """The caller holds each subject's lock."""
    tenant = current_tenant_id()
    entries, payloads = [], []
    for subject, drafts, after, capsule in additions:
        for seq, draft in enumerate(drafts, after + 1):
            salt = os.urandom(envelope.SALT_BYTES)
            text = envelope.write(draft, tenant=tenant, subject=subject, seq=seq, at=at, salt=salt)
            entry = Entry(subject=subject, seq=seq, kind=draft.kind, at=at, actor=draft.actor, envelope=text)
            entry.capsule, entry.tool = capsule, draft.facts.get("tool") or ""
            entries.append(entry)
            if draft.payload is not None:
                payloads.append(Payload(entry=entry, family=str(draft.family), salt=salt, body=draft.payload))
    Entry.objects.bulk_create(entries)
    Payload.objects.bulk_create(payloads)
    Leaf.objects.bulk_create(Leaf(entry=entry) for entry in entries)


@contextmanager
def administering() -> Iterator[Tenant]:
    """The transaction of an administrative act. It waits for the commits of runs that are under way, and those
    that come after it see it: so once a stop, a policy or a revocation has answered, no intent can miss it.
    """
    with transaction.atomic():
        hold_lock(current_tenant_id())
        Tenant.objects.filter(id=current_tenant_id()).update(epoch=new_id("epo"))
        yield Tenant.objects.get(id=current_tenant_id())


def hold_administration() -> None:
    """Keep administrative acts out until this transaction ends. It is the first lock to take."""
    hold_lock(current_tenant_id(), shared=True)


@contextmanager
def recording() -> Iterator[None]:
    """The transaction of an act that changes nothing that is in force. Its entry takes a subject of its own."""
    with transaction.atomic():
        hold_administration()
        yield


def record(kind: str, subject: str, *, by: Principal, config: dict[str, Any] | None = None, **facts: Any) -> None:
    """Record an act, inside `administering` or `recording`. Names and addresses belong in `config`."""
    record_with(Family.CONFIG, config, kind, subject, by, facts)


def record_with(
    family: Family, content: dict[str, Any] | None, kind: str, subject: str, by: Principal, facts: dict[str, Any]
) -> None:
    payload = None if content is None else jsontext.dumps(content).encode()
    last = Entry.objects.filter(subject=subject).aggregate(last=Max("seq", default=0))["last"]
    draft = Draft(kind, by.actor, by.via, facts, family, payload)
    append(Addition(subject, [draft], last, facts.get("capsule") or ""), at=database_now())
