"""Memories: facts about one end user, kept for one capsule. These rows are the truth, whatever searches them."""

from datetime import datetime

from django.db.models import QuerySet
from pydantic import BaseModel, Field

from agents.models import Memory, Run
from agents.spec.builtins import SaveMemory
from tenants.database import hold_lock
from tenants.errors import Conflict, NotFound
from tenants.ids import new_id

MOST = 2000


class MemoryRecord(BaseModel):
    id: str
    user: str
    key: str
    text: str
    run: str | None = Field(description="The run that saved it.")
    created_at: datetime


def describe(memory: Memory) -> MemoryRecord:
    return MemoryRecord.model_validate(vars(memory) | {"run": memory.run_id})


def of(capsule_id: str, user: str) -> QuerySet[Memory]:
    return Memory.objects.filter(capsule=capsule_id, user=user).defer("embedding")


def lock(capsule_id: str, user: str) -> None:
    hold_lock(f"{capsule_id} memories {user}")


def save(capsule_id: str, user: str, request: SaveMemory, run: Run | None = None) -> Memory:
    lock(capsule_id, user)
    memory_id, text = new_id("mem"), request.text.replace("\0", "\ufffd")
    own = of(capsule_id, user)
    replaced = own.filter(key=request.key) if request.key else own.filter(text=text)
    key = request.key or replaced.values_list("key", flat=True).first() or memory_id
    if not own.filter(key=key).delete()[0] and own.count() >= MOST:
        raise Conflict(f"There are {MOST:,} memories of this user, which is the most. Forget some.", code="memory_full")
    return Memory.objects.create(id=memory_id, capsule_id=capsule_id, user=user, key=key, text=text, run=run)


def forget(capsule_id: str, user: str, key: str) -> None:
    lock(capsule_id, user)
    if not of(capsule_id, user).filter(key=key).delete()[0]:
        raise NotFound(f"There is no memory '{key}'.")
