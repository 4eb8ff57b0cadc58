"""What a tenant's admins have set above all capsules. It is read once for each epoch, so a commit pays nothing."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from agents.models import Budget, PolicyVersion, Stop
from agents.spec.budgets import BudgetSpec
from agents.spec.connections import ConnectionOptions
from agents.spec.policy import TenantPolicy, matches
from approvals.models import Channel
from ledger.envelope import NewerFormat
from tenants.models import Connection, Tenant

FORMAT = 1


@dataclass(frozen=True)
class InForce:
    policy: TenantPolicy
    policy_version: int | None
    stops: list[Stop]
    budgets: dict[str, BudgetSpec]
    channels: list[Channel]
    concurrency: dict[str, int | None]

    def budgets_of(self, *capsules: str) -> dict[str, BudgetSpec]:
        return {id: spec for id, spec in self.budgets.items() if any(matches(name, spec.capsule) for name in capsules)}

    def channels_of(self, capsule: str) -> list[Channel]:
        return [channel for channel in self.channels if matches(capsule, tuple(channel.capsules))]


def of(tenant: Tenant) -> InForce:
    """As of when `tenant` was read."""
    return _read(tenant.id, tenant.epoch)


def document_of(row: PolicyVersion | Budget) -> dict[str, Any]:
    if row.format > FORMAT:
        raise NewerFormat(f"The document of {row.id} (format {row.format})")
    return dict(json.loads(row.document))


@lru_cache(maxsize=1024)
def _read(tenant_id: str, epoch: str) -> InForce:
    policy = PolicyVersion.objects.order_by("number").last()
    return InForce(
        policy=TenantPolicy.model_validate(document_of(policy) if policy else {}),
        policy_version=policy.number if policy else None,
        stops=list(Stop.objects.order_by("id")),
        budgets={row.id: BudgetSpec.model_validate(document_of(row)) for row in Budget.objects.order_by("id")},
        channels=list(Channel.objects.order_by("name")),
        concurrency={c.name: ConnectionOptions.stored(c.options).concurrency for c in Connection.objects.all()},
    )
