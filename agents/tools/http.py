"""Making an HTTP tool's call, and saying honestly what is known of its effect."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

import httpx2

from agents.engine.policy import argument_at
from agents.engine.results import ToolResult
from agents.engine.steps import Context, Send
from agents.spec.tools import HttpTool, StatusMeaning
from agents.tools import http_request
from tenants import jsontext, outbound, vault
from tenants.errors import Invalid
from tenants.models import Tenant
from tenants.scrubbing import Scrubber

ToolCall = Callable[[float], Awaitable[ToolResult]]

_CREDENTIAL = re.compile("auth|token|key|secret|cookie|session", re.IGNORECASE)


class _TooLate(Exception):
    pass


def prepare(
    tenant: Tenant, context: Context, tool: HttpTool, send: Send, may_send: Callable[[], bool]
) -> ToolCall | ToolResult:
    """A function to call with the seconds allowed, or the outcome when nothing can be sent."""
    try:
        secrets = {name: vault.reveal(name, tool.url, context.capsule.name) for name in tool.secrets}
    except vault.SecretUnavailable as error:
        return ToolResult("failed", str(error), "secret_unavailable")
    values, private = {}, list(secrets.values())
    for header, path in tool.context_headers:
        if (value := argument_at(context.standing.run_context, path)) is None:
            return ToolResult("failed", f"The header {header} needs '{path}' in the run's context.", "context_missing")
        values[path] = jsontext.as_text(value)
        private += [values[path]] if _CREDENTIAL.search(header) else []
    request = http_request.build(tool, send, secrets, values)
    return partial(_send, tenant, tool, request, Scrubber(private), may_send)


async def _send(
    tenant: Tenant,
    tool: HttpTool,
    request: dict[str, Any],
    scrub: Scrubber,
    may_send: Callable[[], bool],
    seconds: float,
) -> ToolResult:
    sent = False

    async def before_sending(event: str, info: dict[str, Any]) -> None:
        nonlocal sent
        if event.endswith("send_request_headers.started"):
            if not may_send():
                raise _TooLate("the worker was held up past the intent's deadline or its lease")
            sent = True

    try:
        async with (
            asyncio.timeout(seconds),
            outbound.client(tenant) as http,
            http.stream(**request, extensions={"trace": before_sending}) as response,
        ):
            return await _read(response, tool, scrub)
    except outbound.DestinationRefused as error:
        return ToolResult("failed", str(error), "destination_refused")
    except (httpx2.InvalidURL, httpx2.LocalProtocolError):
        # These errors quote the URL or header, secret included, in forms that scrubbing could miss.
        return ToolResult("failed", "The URL is too long, or a header holds a line break.", "invalid_request")
    except TimeoutError:
        code, cause = "timeout", f"there was no full answer within {seconds:g} s"
    except Exception as error:
        code, cause = "connection_lost", scrub.text(str(error) or type(error).__name__).rstrip(".")
    if sent:
        return ToolResult("unknown", f"The request was sent, and then: {cause}.", code)
    return ToolResult("retry", f"The request was not sent: {cause}.", "not_sent")


async def _read(response: httpx2.Response, tool: HttpTool, scrub: Scrubber) -> ToolResult:
    body, truncated = await _body(response, tool.max_response_bytes, scrub)
    status = response.status_code
    meaning = tool.on_status.get(str(status)) or tool.on_status.get(f"{status // 100}xx") or _meaning(status, tool)
    if meaning == "succeeded":
        return ToolResult(meaning, {"status": status} if body == "" else body, "", status, None, truncated, body)
    output = {"status": status, "body": body}
    if response.has_redirect_location:
        output["location"] = scrub.text(response.headers["location"])
    retry_after = response.headers.get("retry-after", "")
    wait = float(retry_after) if retry_after.isdecimal() else None
    return ToolResult(meaning, output, "http_status", status, wait, truncated, body)


def _meaning(status: int, tool: HttpTool) -> StatusMeaning:
    if 200 <= status < 300:
        return "succeeded"
    if status == 429:
        return "retry"
    if status >= 500:
        return "retry" if tool.only_reads else "unknown"
    # Servers answer a write that they have carried out with these redirects.
    return "unknown" if status in (302, 303) and not tool.only_reads else "failed"


async def _body(response: httpx2.Response, limit: int, scrub: Scrubber) -> tuple[Any, bool]:
    """The body as JSON if it is that, and as text otherwise; and whether it was cut."""
    raw = bytearray()
    async with aclosing(response.aiter_bytes()) as chunks:
        async for chunk in chunks:
            raw += chunk
            if len(raw) > limit + scrub.longest:
                break
    text = raw.decode(response.encoding or "utf-8", "replace").removeprefix("\ufeff")
    if len(raw) > limit:
        return scrub.start(text, limit) + f"\n[cut: the response is longer than {limit:,} bytes]", True
    text = scrub.text(text)
    try:
        return scrub.document(jsontext.loads(text)), False
    except Invalid:
        return text, False
