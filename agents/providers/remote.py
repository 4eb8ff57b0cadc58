"""One request to a hosted or local model, through pydantic-ai's model layer."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import httpx2
from pydantic_ai import direct
from pydantic_ai.exceptions import ContentFilterError, ModelQuotaExceededError, UserError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.tools import ToolDefinition

from agents.engine.events import ToolUse
from agents.engine.results import Ask, ModelError, ModelReply
from agents.engine.state import State
from agents.providers import service_accounts, transcript
from agents.providers.endpoints import Endpoint
from agents.providers.prices import Price
from agents.spec.capsule import CapsuleSpec
from agents.spec.models import FREE_TOOL_CHOICES, Candidate
from tenants import jsontext, outbound
from tenants.models import Tenant
from tenants.scrubbing import Scrubber
from tenants.validation import plain

MAX_REPLY_CHARACTERS = 2 * 2**20
MAX_CALLS_IN_A_REPLY = 128
BYTES_IN_A_TOKEN = 3
"""Fewer than in most text, so an estimate errs towards refusing."""


@dataclass(frozen=True)
class Question:
    capsule: CapsuleSpec
    state: State
    model: Candidate
    price: Price | None
    on_text: Callable[[str], None] | None


async def request(tenant: Tenant, endpoint: Endpoint, question: Question, seconds: float) -> ModelReply | ModelError:
    seconds = min(seconds, endpoint.options.timeout_seconds or seconds)
    scrub = _scrubber(endpoint.api_key or "")
    if too_long := _too_long(question, endpoint.options.context_window):
        return too_long
    try:
        async with asyncio.timeout(seconds), outbound.client(tenant) as http:
            changes = {}
            if endpoint.provider == "google-vertex" and endpoint.api_key:
                token = await service_accounts.token(endpoint.api_key, tenant.id, http)
                changes = {"api_key": token, "project": json.loads(endpoint.api_key)["project_id"]}
                scrub = _scrubber(token)
            response = await _ask(endpoint.build(question.model.name, http, seconds, **changes), http, question, scrub)
        reply = transcript.from_response(response, endpoint.provider, scrub)
        if refusal := _refusal(response, question.model.stream) or _oversize(reply):
            return replace(refusal, may_have_cost=True)
        cached = min(max(response.usage.cache_read_tokens, 0), reply.input_tokens)
        cost = plain(question.price(reply.input_tokens, reply.output_tokens, cached)) if question.price else None
        return replace(reply, cost=cost)
    except TimeoutError:
        return ModelError("model_timeout", f"The model did not finish within {seconds:g} s.", True, may_have_cost=True)
    except Exception as error:
        return _classify(error, scrub)


def _scrubber(api_key: str) -> Scrubber:
    """Local servers are given stand-in keys such as "x" or "ollama", which are words in real replies too."""
    return Scrubber(part for part in (api_key, *api_key.split(":")) if len(part) >= 12)


def _too_long(question: Question, window: int | None) -> ModelError | None:
    """Some servers would cut the prompt and say nothing."""
    if window is None:
        return None
    state = question.state
    said = [
        [part.text for part in turn.reply.parts if not isinstance(part, ToolUse)] for turn in state.turns if turn.reply
    ]
    given = [[m.content for m in state.input], said, [[call.arguments, call.result] for call in state.calls]]
    tokens = len(jsontext.dumps([question.capsule.offer, given]).encode()) // BYTES_IN_A_TOKEN
    if tokens + (reply := question.model.max_tokens or 0) <= window:
        return None
    needs = f"The prompt is about {tokens:,} tokens" + f" and the reply may take {reply:,}" * bool(reply)
    return ModelError("context_window", f"{needs}; the connection's `context_window` is {window:,}. It was not sent.")


async def _preview(stream: StreamedResponse, on_text: Callable[[str], None], scrub: Scrubber) -> None:
    """Hand on the reply's text as it grows; and once a second anyway, for a reader who has just arrived."""
    shown = None
    for tick in count():
        await asyncio.sleep(0.1)
        if (text := stream.get().text) and (text != shown or tick % 10 == 0):
            on_text(scrub.text(shown := text))


async def _ask(model: Model, http: httpx2.AsyncClient, question: Question, scrub: Scrubber) -> ModelResponse:
    capsule, on_text, settings = question.capsule, question.on_text, _settings(question)
    if capsule.offered and not model.profile.get("supports_tools", True):
        raise UserError(f"{question.model.name} cannot call tools, and the capsule has some")
    # Strict mode would rewrite the author's schemas; the gate checks arguments anyway.
    tools = [
        ToolDefinition(name=t.name, description=t.description, parameters_json_schema=t.input_schema, strict=False)
        for t in capsule.offered
    ]
    messages = transcript.to_messages(capsule.instructions, question.state)
    if model.system == "anthropic" and "temperature" in settings:
        # Later versions of Anthropic's API have no temperature, and the library would drop it.
        settings["extra_headers"] = {"anthropic-version": "2023-06-01"} | question.model.headers
    if "extra_headers" in model.unsupported_settings:
        http.headers.update(settings.pop("extra_headers", {}))
    options: dict[str, Any] = {
        "model_settings": settings,
        "model_request_parameters": ModelRequestParameters(function_tools=tools),
    }
    if not question.model.stream:
        return await direct.model_request(model, messages, **options)
    async with direct.model_request_stream(model, messages, **options) as stream:
        previewing = asyncio.create_task(_preview(stream, on_text, scrub)) if on_text else None
        try:
            async for _ in stream:
                pass
        finally:
            if previewing:
                previewing.cancel()
        return stream.get()


def _settings(question: Question) -> dict[str, Any]:
    model = question.model
    # A call that was forced at every step would never let the run end.
    choice = model.tool_choice if model.tool_choice == "none" or not question.state.turns else "auto"
    settings = {
        "temperature": model.temperature,
        "max_tokens": model.max_tokens,
        "thinking": False if model.reasoning == "off" else model.reasoning,
        "tool_choice": None if choice == "auto" else choice if choice in FREE_TOOL_CHOICES else [choice],
        "extra_headers": dict(model.headers) or None,
    }
    return {name: value for name, value in settings.items() if value is not None}


def _refusal(response: ModelResponse, streamed: bool) -> ModelError | None:
    if response.finish_reason == "content_filter":
        return ModelError("model_refused", "The provider's content filter stopped the reply.")
    signalled = response.finish_reason or (response.provider_details or {}).get("finish_reason")
    unfinished = not signalled and (streamed or not response.parts)
    if response.state != "complete" or response.finish_reason == "error" or unfinished:
        return ModelError("model_error", "The reply ended before the provider said it was finished.", retryable=True)
    return None


def _oversize(reply: ModelReply) -> ModelError | None:
    calls = sum(isinstance(part, Ask) for part in reply.parts)
    size = sum(len(part.arguments if isinstance(part, Ask) else part.text) for part in reply.parts)
    if size <= MAX_REPLY_CHARACTERS and calls <= MAX_CALLS_IN_A_REPLY:
        return None
    limit = f"{MAX_REPLY_CHARACTERS:,} characters and {MAX_CALLS_IN_A_REPLY} calls"
    return ModelError(
        "model_reply_too_large", f"The reply holds {size:,} characters and {calls} calls; the most is {limit}."
    )


def _classify(error: Exception, scrub: Scrubber) -> ModelError:
    cause: BaseException | None = error
    connected = True
    while cause:
        connected &= not isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
        if isinstance(cause, outbound.DestinationRefused):
            return ModelError("destination_refused", str(cause))
        if isinstance(cause, outbound.ResponseTooLarge):
            return ModelError("model_reply_too_large", str(cause), may_have_cost=True)
        root, cause = cause, cause.__cause__
    status = getattr(error, "status_code", None)
    if status is None:
        detail = f"The model call failed: {error}" + (f" ({root})" if root is not error and str(root) else "")
    else:
        detail = f"The provider answered {status}: {getattr(error, 'body', None)}"
    if isinstance(error, ContentFilterError):
        return ModelError("model_refused", scrub.text(detail)[:2000], status=status)
    final = isinstance(error, ModelQuotaExceededError | UserError)
    retryable = not final and (status is None or status in (408, 409, 429) or status >= 500)
    retry_after = getattr(error, "retry_after", None)
    return ModelError(
        "model_error", scrub.text(detail)[:2000], retryable, status, retry_after, connected and status is None
    )
