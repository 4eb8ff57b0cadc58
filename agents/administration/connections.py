import time
from collections.abc import Iterator

from django.db.models import QuerySet
from django.utils import timezone
from pydantic import BaseModel, Field

from agents import eventloop
from agents.administration.secrets import SecretValue
from agents.engine.events import Message
from agents.engine.results import ModelError
from agents.engine.state import State
from agents.providers import calling, scripted
from agents.providers.catalogue import DEFAULT_BASE_URLS, Provider
from agents.providers.prices import Rates
from agents.spec.capsule import CapsuleSpec, ModelChoice
from agents.spec.script import Script
from ledger.writing import administering, record
from tenants import vault
from tenants.database import release_connection
from tenants.destinations import Url, origin_of
from tenants.errors import Fault, Invalid, NotFound
from tenants.ids import new_id
from tenants.models import Connection
from tenants.principals import Principal
from tenants.roles import Permission
from tenants.validation import Document, Label, Name

TEST_SECONDS = 30


class NewConnection(Document):
    name: Name
    provider: Provider
    base_url: Url | None = None
    api_key: SecretValue | None = Field(None, repr=False, description="Needed again whenever `base_url` changes.")
    script: Script = Field((), max_length=1000, description="For `scripted`: what it answers at each step.")
    prices: dict[Label, Rates] = Field({}, max_length=1000, description="By model name, in place of published prices.")


class TestRequest(Document):
    model: Label


class TestResult(BaseModel):
    ok: bool
    detail: str
    duration_ms: int


def visible_connections(*, by: Principal) -> QuerySet[Connection]:
    by.require(Permission.PUBLISH)
    return Connection.objects.all()


def put_connection(request: NewConnection, *, by: Principal) -> Connection:
    """Make a connection, or replace the one of that name. Runs under way use it from their next model call."""
    by.require(Permission.ADMINISTER)
    with administering():
        connection = Connection.objects.filter(name=request.name).first() or Connection(id=new_id("con"))
        if faults := list(_faults(request, connection)):
            raise Invalid(*faults)
        dropped = connection.secret if request.provider == "scripted" else None
        connection.name, connection.provider = request.name, request.provider
        connection.base_url, connection.updated_at = request.base_url or "", timezone.now()
        connection.options = request.model_dump_json(include={"script", "prices"}, exclude_defaults=True)
        if request.api_key:
            # A capsule cannot name this secret, because its references have no dots.
            hosts = [origin_of(_address(request.provider, request.base_url))]
            connection.secret = vault.store(f"connection.{request.name}", request.api_key, hosts)
        elif dropped:
            connection.secret = None
        connection.save()
        if dropped:
            dropped.delete()
        config = request.model_dump(mode="json", exclude={"api_key"}, exclude_defaults=True)
        record("connection.stored", connection.id, by=by, config=config, key_changed=bool(request.api_key))
    return connection


def delete_connection(name: str, *, by: Principal) -> None:
    by.require(Permission.ADMINISTER)
    with administering():
        connection = _named(name)
        record("connection.deleted", connection.id, by=by, config={"name": name})
        connection.delete()
        if connection.secret:
            connection.secret.delete()


def try_connection(name: str, request: TestRequest, *, by: Principal) -> TestResult:
    """One short model call, outside any run or budget."""
    by.require(Permission.ADMINISTER)
    with administering():
        record("connection.tested", _named(name).id, by=by, config={"name": name, "model": request.model})
    capsule = CapsuleSpec(name="test", model=ModelChoice(connection=name, name=request.model))
    began = time.monotonic()
    outcome = calling.prepare(by.tenant, capsule, State(input=(Message(role="user", content="Say OK."),)), 16)
    if callable(outcome):
        release_connection()
        began = time.monotonic()
        outcome = eventloop.submit(outcome(TEST_SECONDS)).result()
    failed = outcome.detail if isinstance(outcome, ModelError) else None
    took = round((time.monotonic() - began) * 1000)
    return TestResult(ok=not failed, detail=failed or f"{request.model} answered.", duration_ms=took)


def _named(name: str) -> Connection:
    connection = Connection.objects.filter(name=name).first()
    if connection is None:
        raise NotFound(f"There is no connection '{name}'.")
    return connection


def _address(provider: str, base_url: str | None) -> str:
    return base_url or DEFAULT_BASE_URLS.get(provider, "")


def _faults(request: NewConnection, current: Connection) -> Iterator[Fault]:
    if request.provider == "scripted":
        yield from scripted.faults(request.script)
        if not request.script:
            yield Fault("/script", 'A scripted connection needs a script, such as [{"text": "Hello"}].')
        for field in (field for field in ("base_url", "api_key") if getattr(request, field)):
            yield Fault(f"/{field}", "A scripted connection calls nothing, so it has no use for this.")
        return
    if request.script:
        yield Fault("/script", "Only the provider `scripted` takes a script.")
    address = _address(request.provider, request.base_url)
    if not address:
        yield Fault("/base_url", "This provider needs a base URL, such as https://llm.example.com/v1.")
    elif request.api_key:
        if not (request.api_key.isascii() and request.api_key.isprintable()):
            yield Fault("/api_key", "The key holds a line break or an invisible character. Copy it again.")
    elif current.secret_id and address != _address(current.provider, current.base_url):
        yield Fault("/api_key", "Give the key again: a stored key is never sent to a new address.")
    elif not (current.secret_id or request.base_url):
        yield Fault("/api_key", f"{request.provider} needs an API key.")
