"""A spreadsheet of the calls that were sent, and who allowed each."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from django.db.models import QuerySet
from pydantic import Field

from agents.capsules.versions import spec_of
from agents.models import Call
from approvals.voting import current_votes
from ledger import reading
from ledger.envelope import Family
from ledger.models import Entry
from ledger.searching import Period
from tenants import jsontext, masking, spreadsheets
from tenants.principals import Principal, actor_names
from tenants.roles import Permission

BATCH = 100
COLUMNS = (
    *("sent_at", "capsule", "version", "tool", "outcome", "verdict", "policy_version", "started_by", "approvers"),
    *("run", "call", "index", "user", "summary", "arguments", "result"),
)
CELL_CHARACTERS = 32_000


class EffectsQuery(Period):
    capsule: str | None = None
    tool: str | None = None
    reads: bool = Field(False, description="Also list the calls that only read.")


def report(query: EffectsQuery, *, by: Principal) -> Iterator[str]:
    by.require(Permission.AUDIT)
    if query.include:
        query.record("ledger.read", by=by, effects=True)
    names = query.model_dump(include={"capsule", "tool"}, exclude_none=True)
    return _chunks(
        Entry.objects.filter(query.during("at"), kind__in=("tool.started", "tool.hosted"), **names).order_by("id"),
        query,
    )


def _cell(value: Any) -> Any:
    return spreadsheets.as_text(value[:CELL_CHARACTERS] if isinstance(value, str) else value)


def _chunks(intents: QuerySet[Entry], query: EffectsQuery) -> Iterator[str]:
    yield spreadsheets.UTF8_MARK + spreadsheets.lines([COLUMNS])
    after = 0
    while batch := reading.load(intents.filter(id__gt=after)[:BATCH], ()):
        yield spreadsheets.lines(_rows([intent for intent in batch if intent.data.get("attempt", 1) == 1], query))
        after = batch[-1].id


def _rows(intents: list[reading.Stored], query: EffectsQuery) -> Iterator[list[Any]]:
    rows = Call.objects.filter(id__in=[intent.data["call"] for intent in intents])
    if Family.TOOL_INPUTS in query.include:
        rows = rows.annotate(asked=reading.payload_at("run", "request_seq"), edit=reading.payload_at("run", "edit_seq"))
    if Family.TOOL_OUTPUTS in query.include:
        rows = rows.annotate(result=reading.payload_at("run", "outcome_seq"))
    calls = {call.id: call for call in rows.select_related("run", "approval").prefetch_related("approval__votes")}
    voters = defaultdict(
        list, {c.id: [v.actor for v in current_votes(c.approval)] for c in calls.values() if c.approval}
    )
    names = actor_names({c.run.started_by for c in calls.values()}.union(*voters.values()))
    places = Entry.objects.filter(id__in=[intent.id for intent in intents])
    indexes = dict(places.values_list("id", "leaf__index"))
    numbers = dict(rows.values_list("id", "run__version__number"))
    for intent in intents:
        call = calls[intent.data["call"]]
        spec = spec_of(call.run.version_id)
        if (tool := spec.tool(call.tool)) and (query.reads or not tool.only_reads):
            content = {name: reading.decode(getattr(call, name, None)) or {} for name in ("asked", "edit", "result")}
            arguments, result = masking.mask(
                [(content["edit"] or content["asked"]).get("arguments"), content["result"].get("output")]
            )
            cells = [
                *(spec.name, numbers[call.id], call.tool, call.state, call.verdict, intent.data.get("policy_version")),
                *(names[call.run.started_by], ", ".join(names[actor] for actor in voters[call.id])),
                *(call.run_id, call.id, indexes[intent.id], call.run.user if Family.METADATA in query.include else ""),
                None if arguments is None else tool.sentence(arguments),
                *(None if value is None else jsontext.as_text(value) for value in (arguments, result)),
            ]
            yield [f"{intent.at:%Y-%m-%d %H:%M:%S}", *map(_cell, cells)]
