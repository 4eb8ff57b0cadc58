"""One request to a hosted or local model, through pydantic-ai's model layer."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import httpx2
from pydantic_ai import direct
from pydantic_ai.exceptions import ContentFilterError, ModelQuotaExceededError, UserError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.tools import ToolDefinition

from agents.engine.results import Ask, ModelError, ModelReply
from agents.engine.state import State
from agents.providers import clients, transcript
from agents.providers.prices import Price
from agents.spec.capsule import CapsuleSpec
from tenants import outbound
from tenants.models import Tenant
from tenants.scrubbing import Scrubber
from tenants.validation import plain

MAX_REPLY_CHARACTERS = 2 * 2**20
MAX_CALLS_IN_A_REPLY = 128


@dataclass(frozen=True)
class Endpoint:
    tenant: Tenant
    provider: str
    base_url: str
    api_key: str | None = field(repr=False)
    price: Price | None
    on_text: Callable[[str], None] | None


async def request(
    endpoint: Endpoint, capsule: CapsuleSpec, state: State, settings: dict[str, Any], seconds: float
) -> ModelReply | ModelError:
    assert capsule.model is not None
    # Local servers are given stand-in keys such as "x" or "ollama", which are words in real replies too.
    scrub = Scrubber([endpoint.api_key] if endpoint.api_key and len(endpoint.api_key) >= 12 else [])
    try:
        async with asyncio.timeout(seconds), outbound.client(endpoint.tenant) as http:
            model = clients.build(
                endpoint.provider, capsule.model.name, endpoint.base_url, endpoint.api_key, http, seconds
            )
            response = await _ask(model, capsule, state, settings, endpoint.on_text, scrub)
        reply = transcript.from_response(response, endpoint.provider, scrub)
        if refusal := _refusal(response) or _oversize(reply):
            return replace(refusal, may_have_cost=True)
        cached = min(max(response.usage.cache_read_tokens, 0), reply.input_tokens)
        cost = plain(endpoint.price(reply.input_tokens, reply.output_tokens, cached)) if endpoint.price else None
        return replace(reply, cost=cost)
    except TimeoutError:
        return ModelError("model_timeout", f"The model did not finish within {seconds:g} s.", True, may_have_cost=True)
    except Exception as error:
        return _classify(error, scrub)


async def _preview(stream: StreamedResponse, on_text: Callable[[str], None], scrub: Scrubber) -> None:
    """Hand on the reply's text as it grows; and once a second anyway, for a reader who has just arrived."""
    shown = None
    for tick in count():
        await asyncio.sleep(0.1)
        if (text := stream.get().text) and (text != shown or tick % 10 == 0):
            on_text(scrub.text(shown := text))


async def _ask(
    model: Model,
    capsule: CapsuleSpec,
    state: State,
    settings: dict[str, Any],
    on_text: Callable[[str], None] | None,
    scrub: Scrubber,
) -> ModelResponse:
    assert capsule.model is not None
    # Strict mode would rewrite the author's schemas; the gate checks arguments anyway.
    tools = [
        ToolDefinition(name=t.name, description=t.description, parameters_json_schema=t.input_schema, strict=False)
        for t in capsule.offered
    ]
    messages = transcript.to_messages(capsule.instructions, state)
    if model.system == "anthropic" and "temperature" in settings:
        # Later versions of Anthropic's API have no temperature, and the library would drop it.
        settings["extra_headers"] = {"anthropic-version": "2023-06-01"}
    options: dict[str, Any] = {
        "model_settings": settings,
        "model_request_parameters": ModelRequestParameters(function_tools=tools),
    }
    if not capsule.model.stream:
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


def _refusal(response: ModelResponse) -> ModelError | None:
    if response.finish_reason == "content_filter":
        return ModelError("model_refused", "The provider's content filter stopped the reply.")
    if response.state != "complete" or response.finish_reason == "error":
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
    final = isinstance(error, ModelQuotaExceededError | ContentFilterError | UserError)
    retryable = not final and (status is None or status in (408, 409, 429) or status >= 500)
    retry_after = getattr(error, "retry_after", None)
    return ModelError(
        "model_error", scrub.text(detail)[:2000], retryable, status, retry_after, connected and status is None
    )
