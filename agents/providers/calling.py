"""Preparing one model call: the database work here, the request in the coroutine that is returned."""

import json
from collections.abc import Callable, Coroutine
from functools import partial
from importlib import import_module
from typing import Any

from agents.engine.results import ModelError, ModelReply
from agents.engine.state import State
from agents.providers import prices, scripted
from agents.providers.catalogue import DEFAULT_BASE_URLS
from agents.spec.capsule import CapsuleSpec
from tenants import vault
from tenants.models import Connection, Tenant

ModelCall = Callable[[float], Coroutine[Any, Any, ModelReply | ModelError]]


def prepare(
    tenant: Tenant,
    capsule: CapsuleSpec,
    state: State,
    max_tokens: int | None,
    on_text: Callable[[str], None] | None = None,
) -> ModelCall | ModelReply | ModelError:
    """A function to call with the seconds allowed, or the outcome when no request is needed.

    `on_text` is given the reply's text so far, now and then while it streams.
    """
    assert capsule.model is not None
    connection = Connection.objects.select_related("secret").filter(name=capsule.model.connection).first()
    if connection is None:
        return ModelError("connection_missing", f"There is no connection '{capsule.model.connection}'.")
    if connection.provider == "scripted":
        return scripted.reply(json.loads(connection.options)["script"], state)
    base_url = connection.base_url or DEFAULT_BASE_URLS[connection.provider]
    try:
        api_key = vault.reveal(connection.secret.name, base_url, capsule.name) if connection.secret else None
    except vault.SecretUnavailable as error:
        return ModelError("secret_unavailable", str(error))
    # The SDKs take seconds to import, which only a process that calls a model should pay.
    remote = import_module("agents.providers.remote")
    price = prices.find(connection, capsule.model.name)
    endpoint = remote.Endpoint(tenant, connection.provider, base_url, api_key, price, on_text)
    settings = {"temperature": capsule.model.temperature, "max_tokens": max_tokens}
    return partial(remote.request, endpoint, capsule, state, {k: v for k, v in settings.items() if v is not None})
