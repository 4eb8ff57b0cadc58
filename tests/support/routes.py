"""Every route in the OpenAPI schema, with a valid request for each. A new route with no example fails its tests."""

import re
from dataclasses import dataclass

from drf_spectacular.generators import SchemaGenerator

from tests.support.client import asks, refund
from tests.support.target import Answer

PREFIX = "/api/v1/tenants/{slug}/"
SCHEMA = SchemaGenerator().get_schema(public=True)

BODIES = {
    "capsules_publish": {"name": "another"},
    "capsules_activate": {"version": 1},
    "runs_start": {"capsule": "refunds", "input": "Hi"},
    "runs_cancel": {},
    "runs_reconcile": {"outcome": "failed", "evidence": "Checked."},
    "approvals_decide": {"decision": "deny"},
    "approvals_make_token": {},
    "members_add": {"email": "new@example.com", "role": "viewer"},
    "members_change_role": {"role": "auditor"},
    "keys_create": {"name": "k", "role": "viewer"},
    "secrets_store": {"name": "s", "value": "v", "hosts": ["shop.example"]},
    "connections_store": {"name": "c", "provider": "openai", "api_key": "k"},
}


@dataclass(frozen=True)
class Route:
    name: str
    method: str
    path: str
    has_body: bool

    def __str__(self):
        return self.name

    @property
    def parameters(self):
        return re.findall(r"\{(\w+)\}", self.path)

    def url(self, things):
        # A run's id and a call's must belong together, and `name` means something else in each collection.
        named = {"name": things.get(self.path.split("/")[0]), **(things["held"] if "call" in self.parameters else {})}
        return self.path.format(**things | named)

    def send(self, api, things, **options):
        options.setdefault("body", BODIES[self.name] if self.has_body else None)
        return api.send(self.method, self.url(things), **options)


OPERATIONS = [(path, method, spec) for path, item in SCHEMA["paths"].items() for method, spec in item.items()]
TENANT_ROUTES = [
    Route(spec["operationId"], method.upper(), path.removeprefix(PREFIX), "requestBody" in spec)
    for path, method, spec in OPERATIONS
    if path.startswith(PREFIX)
]


def furnish(api, target):
    """Give a tenant one of everything, and return the ids and names."""
    api.deploy(target, asks(refund()))
    target.will(Answer(status=500))
    held = api.start()
    api.decide(api.approval(held))
    api.settle(held)
    run = api.start()
    api.post("secrets", {"name": "spare", "value": "v", "hosts": ["shop.example"]})
    api.post("connections", {"name": "spare", "provider": "openai", "api_key": "k"})
    return {
        "capsules": "refunds",
        "secrets": "spare",
        "connections": "spare",
        "number": 1,
        "run": run["id"],
        "held": {"run": held["id"], "call": api.calls(held)[0]["id"]},
        "approval": api.approval(run)["id"],
        "member": api.member("viewer").id,
        "key": api.post("keys", {"name": "spare", "role": "viewer"})["id"],
    }
