from datetime import datetime
from typing import Any, Literal

from django.db.models import QuerySet
from pydantic import BaseModel, Field

from controlplane.api.base import TenantView, operation
from controlplane.api.paging import Page, PageQuery, page, page_of
from ledger import reading
from ledger.envelope import Family
from ledger.models import Entry
from tenants.errors import Fault, Invalid, suggestion
from tenants.principals import actor_names


class EntriesQuery(PageQuery):
    run: str | None = None
    subject: str | None = Field(None, description="The id of a run, capsule, key, member, secret or connection.")
    kind: str | None = None
    actor: str | None = None
    include: str = Field("", description=f"Payload families to show, by commas: {', '.join(Family)}; or all.")
    order: Literal["oldest", "newest"] = "oldest"

    def families(self) -> frozenset[Family]:
        names = {name.strip() for name in self.include.split(",")} - {""}
        for name in names - {"all", *Family}:
            raise Invalid(Fault("/include", f"There is no family '{name}'.{suggestion(name, Family)}"))
        return frozenset(Family if "all" in names else map(Family, names))


class EntryRecord(BaseModel):
    kind: str
    subject: str
    seq: int
    at: datetime
    actor: str
    actor_name: str = Field(description="Who the actor is now. It is looked up, and is no part of the entry.")
    via: str | None = Field(None, description="The key or token that was used, or `session`.")
    facts: dict[str, Any]
    family: Family | None = None
    commitment: str | None = Field(description="SHA-256 of the payload's salt and bytes.")
    payload: dict[str, Any] | None = Field(description="Null unless `include` names its family.")


class Entries(TenantView):
    @operation("ledger_entries", {200: page_of(EntryRecord)})
    def get(self, query: EntriesQuery) -> Page:
        """List the ledger's entries.

        Payloads are withheld unless `include` names their family, and such a read is itself an entry.
        """
        families = query.families()
        filters = query.filters(subject="subject", subject__exact="run", kind="kind", actor="actor")

        def present(rows: QuerySet[Entry]) -> list[EntryRecord]:
            entries = reading.load(rows, families)
            names = actor_names({entry.actor for entry in entries})
            return [EntryRecord(**e.envelope, actor_name=names[e.actor], payload=e.payload) for e in entries]

        rows = reading.audit(by=self.by, families=families, **filters)
        return page(self.request, query, rows, present, "id" if query.order == "oldest" else "-id")
