"""Appending entries, always in the transaction of the change that they record."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import Max

from ledger import envelope
from ledger.envelope import Draft, Family
from ledger.models import Entry, Leaf, Payload
from tenants import jsontext
from tenants.database import database_now
from tenants.models import Tenant
from tenants.principals import Principal
from tenants.scope import current_tenant_id


def append(subject: str, drafts: Sequence[Draft], *, after: int, at: datetime) -> None:
    """Write `drafts` as the entries that follow `after`. The caller holds the subject's lock."""
    tenant = current_tenant_id()
    entries, payloads = [], []
    for seq, draft in enumerate(drafts, after + 1):
        salt = os.urandom(envelope.SALT_BYTES)
        text = envelope.write(draft, tenant=tenant, subject=subject, seq=seq, at=at, salt=salt)
        entry = Entry(subject=subject, seq=seq, kind=draft.kind, at=at, actor=draft.actor, envelope=text)
        entries.append(entry)
        if draft.payload is not None:
            payloads.append(Payload(entry=entry, family=str(draft.family), salt=salt, body=draft.payload))
    Entry.objects.bulk_create(entries)
    Payload.objects.bulk_create(payloads)
    Leaf.objects.bulk_create(Leaf(entry=entry) for entry in entries)


@contextmanager
def administering() -> Iterator[Tenant]:
    """The transaction of an administrative act. A tenant's acts take turns, and runs do not wait for them."""
    with transaction.atomic():
        yield Tenant.objects.select_for_update(no_key=True).get(id=current_tenant_id())


def record(kind: str, subject: str, *, by: Principal, config: dict[str, Any] | None = None, **facts: Any) -> None:
    """Record an administrative act, inside `administering`. Names and addresses belong in `config`."""
    payload = None if config is None else jsontext.dumps(config).encode()
    last = Entry.objects.filter(subject=subject).aggregate(last=Max("seq", default=0))["last"]
    append(subject, [Draft(kind, by.actor, by.via, facts, Family.CONFIG, payload)], after=last, at=database_now())
