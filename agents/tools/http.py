"""Making an HTTP tool's call, and saying honestly what is known of its effect."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import httpx2

from agents.engine.policy import argument_at
from agents.engine.results import ToolResult
from agents.engine.steps import Context, Send
from agents.spec.tools import CREDENTIAL, HttpTool
from agents.tools import http_request
from agents.tools.exchange import Exchange
from tenants import credentials, jsontext, outbound, vault
from tenants.models import Tenant
from tenants.scrubbing import Scrubber

ToolCall = Callable[[float], Awaitable[ToolResult]]

_SECRET_HEADER = re.compile("auth|token|key|secret|cookie|session", re.IGNORECASE)


def prepare(
    tenant: Tenant, context: Context, tool: HttpTool, send: Send, may_send: Callable[[], bool]
) -> ToolCall | ToolResult:
    """A function to call with the seconds allowed, or the outcome when nothing can be sent."""
    try:
        secrets = {name: vault.reveal(name, tool.url, context.capsule.name) for name in tool.secrets}
    except vault.SecretUnavailable as error:
        return ToolResult("failed", str(error), "secret_unavailable")
    credential = credentials.stored(secrets.pop(CREDENTIAL + tool.credential)) if tool.credential else None
    values, private = {}, [*secrets.values(), *(credential.private if credential else ())]
    for header, path in tool.context_headers:
        if (value := argument_at(context.run_context, path)) is None:
            return ToolResult("failed", f"The header {header} needs '{path}' in the run's context.", "context_missing")
        values[path] = jsontext.as_text(value)
        private += [values[path]] if _SECRET_HEADER.search(header) else []
    exchange = Exchange(tool, http_request.build(tool, send, secrets, values), Scrubber(private), may_send)
    return partial(_send, tenant, exchange, credential, private)


async def _send(
    tenant: Tenant, exchange: Exchange, credential: credentials.Credential | None, private: list[str], seconds: float
) -> ToolResult:
    try:
        async with asyncio.timeout(seconds), outbound.client(tenant) as http:
            if credential is None:
                return await exchange.result(http)
            grant = await credentials.grant(credential, tenant.id, http)
            exchange.request["headers"]["authorization"] = grant.header.encode()
            exchange.scrub = Scrubber([*private, grant.token])
            result = await exchange.result(http)
        # A token can be revoked before its time. A 401 says that nothing was done, so a new one is worth a try.
        stale = result.status == 401 and result.meaning == "failed" and credentials.forget(credential, tenant.id, grant)
        return replace(result, meaning="retry") if stale else result
    except credentials.Refused as error:
        return ToolResult("retry" if error.passing else "failed", exchange.scrub.text(str(error)), "credential_refused")
    except outbound.DestinationRefused as error:
        return ToolResult("failed", str(error), "destination_refused")
    except (httpx2.InvalidURL, httpx2.LocalProtocolError):
        # These errors quote the URL or header, secret included, in forms that scrubbing could miss.
        return ToolResult("failed", "The URL is too long, or a header holds a line break.", "invalid_request")
    except TimeoutError:
        code, cause = "timeout", f"there was no full answer within {seconds:g} s"
    except Exception as error:
        code, cause = "connection_lost", exchange.scrub.text(str(error) or type(error).__name__).rstrip(".")
    if exchange.sent:
        return ToolResult("unknown", f"The request was sent, and then: {cause}.", code)
    return ToolResult("retry", f"The request was not sent: {cause}.", "not_sent")
