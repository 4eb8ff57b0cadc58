"""Setting up the demo tenant, through the same services as any other."""

import json
import os
import threading
from dataclasses import dataclass
from importlib.resources import files
from string import Template
from typing import Any

from django.conf import settings

from agents.administration import connections, keys, secrets, tenancy
from agents.capsules.publishing import publish
from agents.spec import yamltext
from agents.watching import steering
from controlplane.demo.shop import Shop
from tenants import principals, signin
from tenants.destinations import origin_of
from tenants.errors import Problem
from tenants.models import Connection, Tenant, User
from tenants.roles import Role
from tenants.scope import tenant_scope
from tenants.validation import validate

SLUG = "demo"
OWNER = "owner@example.com"

_FILES = files("controlplane.demo")
# Each capsule's connection, and that one's script.
_CAPSULES = {"refunds": ("main", "script.yaml"), "on-call": ("on-call", "on-call-script.yaml")}
_GUIDE = """
Controlplane is running at {url}, with its data in {data}

  Sign in     {link}
  API key     {key}
  Model       {model}
  The shop    http://{shop}/refunds
  API docs    {url}/api/docs

Open the sign-in link, then start a run and watch its request arrive:

  curl '{url}/api/v1/tenants/demo/runs?wait=30' -H 'Authorization: Bearer {key}' -d '{body}'

Orders 1001 and 1003 need your approval. Policy allows 1002 and denies 1004.

An on-call agent watches the shop. Press "Break the shop" on its page, and it asks to restart it:

  {url}/t/demo/capsules/on-call/agent

Ctrl-C stops the demo.
"""


@dataclass(frozen=True)
class DemoModel:
    name: str
    fields: dict[str, Any]
    description: str

    def connection(self, name: str, script: str) -> connections.NewConnection:
        scripted = self.fields["provider"] == "scripted"
        more = {"script": yamltext.load((_FILES / script).read_bytes()).data} if scripted else {}
        return validate(connections.NewConnection, {"name": name, **self.fields, **more})


def choose_model(model: str | None, base_url: str | None, api_key: str | None) -> DemoModel:
    fields: dict[str, Any]
    if model is None:
        if base_url or api_key:
            raise Problem("Name the model too, with --model.")
        name, fields = "scripted", {"provider": "scripted"}
        description = "scripted: no real model is called. For a real one, see `controlplane demo --help`."
    else:
        provider, _, name = model.partition(":")
        if provider not in ("openai", "anthropic") or not name:
            guess = "anthropic" if model.startswith("claude") else "openai"
            provider, name = "openai-compatible" if base_url else guess, model
        variable = f"{provider.upper()}_API_KEY"
        api_key = api_key or os.environ.get(variable)
        if not (api_key or base_url):
            raise Problem(f"{model} needs a key. Set {variable}, or give --api-key or --base-url.")
        fields = {"provider": provider, "base_url": base_url, "api_key": api_key}
        description = f"{name}, through {base_url or provider}"
    chosen = DemoModel(name, fields, description)
    chosen.connection(*_CAPSULES["refunds"])  # It raises before anything is set up.
    return chosen


def start(model: DemoModel, *, near_port: int) -> str:
    """Open the shop and set the tenant up, or bring it up to date. Returns what to tell the user."""
    shop = _open_shop(near_port + 1)
    if not Tenant.objects.filter(slug=SLUG).exists():
        tenancy.create_tenant(tenancy.NewTenant(slug=SLUG, owner=OWNER))
        tenancy.set_operator(OWNER, is_operator=True)
    for place in [shop.address, *map(origin_of, filter(None, [model.fields.get("base_url")]))]:
        tenancy.set_allowed(SLUG, place, allowed=True)
    by = principals.operator(SLUG)
    with tenant_scope(by.tenant.id):
        secrets.put_secret(secrets.NewSecret(name="shop_token", value=shop.token, hosts=["127.0.0.1"]), by=by)
        for name, (connection, script) in _CAPSULES.items():
            if Connection.objects.filter(name=connection).exists():
                connections.delete_connection(connection, by=by)
            connections.put_connection(model.connection(connection, script), by=by)
            capsule = Template((_FILES / f"{name}.yaml").read_text())
            publish(
                capsule.safe_substitute(model=json.dumps(model.name), shop=f"http://{shop.address}").encode(), by=by
            )
        steering.start("on-call", by=principals.for_user(User.objects.get(email=OWNER).id, SLUG))
        key = keys.create_key_for(OWNER, keys.NewKey(name="demo", role=Role.OWNER), by=by)
    return _GUIDE.format(
        url=settings.PUBLIC_URL,
        data=settings.DATA_DIR,
        link=signin.make_link(OWNER),
        key=key,
        model=model.description,
        shop=shop.address,
        body=json.dumps({"capsule": "refunds", "input": "Order 1001 arrived broken. Please refund it."}),
    )


def _open_shop(port: int) -> Shop:
    """On the same port as last time if it can, so that runs left waiting then still reach it."""
    try:
        shop = Shop(port)
    except (OSError, OverflowError):
        shop = Shop(0)
    threading.Thread(target=shop.serve_forever, name="shop", daemon=True).start()
    return shop
