"""Preparing one model call: the database work here, the request in the coroutine that is returned."""

import json
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from agents.engine.results import ModelError, ModelReply
from agents.engine.state import State
from agents.providers import catalogue, prices, scripted
from agents.providers.endpoints import Endpoint
from agents.spec.capsule import CapsuleSpec
from agents.spec.models import Candidate
from tenants import vault
from tenants.models import Connection, Tenant

ModelCall = Callable[[float], Coroutine[Any, Any, ModelReply | ModelError]]


def prepare(
    tenant: Tenant, capsule: CapsuleSpec, state: State, model: Candidate, on_text: Callable[[str], None] | None = None
) -> ModelCall | ModelReply | ModelError:
    """A function to call with the seconds allowed, or the outcome when no request is needed.

    `on_text` is given the reply's text so far, now and then while it streams.
    """
    connection = Connection.objects.select_related("secret").filter(name=model.connection).first()
    if connection is None:
        return ModelError("connection_missing", f"There is no connection '{model.connection}'.")
    if connection.provider == "scripted":
        return scripted.reply(json.loads(connection.options)["script"], state)
    if missing := catalogue.missing_sdk(connection.provider):
        return ModelError("sdk_missing", missing)
    endpoint = Endpoint.of(connection)
    try:
        api_key = vault.reveal(connection.secret.name, endpoint.base_url, capsule.name) if connection.secret else None
    except vault.SecretUnavailable as error:
        return ModelError("secret_unavailable", str(error))
    endpoint.load_sdk()
    remote = import_module("agents.providers.remote")
    question = remote.Question(capsule, state, model, prices.find(connection, model.name), on_text)
    return partial(remote.request, tenant, replace(endpoint, api_key=api_key), question)
