"""Building a pydantic-ai model for a connection, on our outbound client and the tenant's key alone."""

import json
import os
from collections.abc import AsyncIterator
from typing import Any

from anthropic import AsyncAnthropic
from httpx2 import AsyncClient
from openai import AsyncOpenAI
from openai.types.chat import ChatCompletionChunk
from pydantic_ai.models import Model
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIStreamedResponse
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

# The SDKs insist on a key, and local servers ignore it.
_NO_KEY = "none"


def build(provider: str, name: str, base_url: str, api_key: str | None, http: AsyncClient, seconds: float) -> Model:
    # The SDKs add keys, headers and organisations from these to every request, with no way to say no.
    for variable in [variable for variable in os.environ if variable.startswith(("OPENAI_", "ANTHROPIC_"))]:
        os.environ.pop(variable, None)
    options: dict[str, Any] = {"base_url": base_url, "api_key": api_key or _NO_KEY, "http_client": http}
    options |= {"max_retries": 0, "timeout": seconds + 1}
    if provider == "anthropic":
        return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=AsyncAnthropic(**options)))
    client = AsyncOpenAI(**options)
    if provider == "openai":
        # The transcript is ours to keep, so the provider is asked to store nothing.
        stateless: Any = {"openai_store": False}
        return OpenAIResponsesModel(name, provider=OpenAIProvider(openai_client=client), settings=stateless)
    profile = OpenAIModelProfile(
        openai_chat_streaming_requires_finish_reason=True, openai_chat_supports_max_completion_tokens=False
    )
    return _ChatModel(name, provider=OpenAICompatibleProvider(provider, openai_client=client, profile=profile))


class _ChatModel(OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _RenumberedStream


class _RenumberedStream(OpenAIStreamedResponse):
    """Compatible servers leave out or repeat the `index` and `id` of calls, which would merge them."""

    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        calls: list[_StreamedCall] = []
        async for chunk in super().validate_chunks():
            for choice in chunk.choices or ():
                for delta in (choice.delta and choice.delta.tool_calls) or ():
                    delta.index = _place(delta, calls)
            yield chunk


class _StreamedCall:
    def __init__(self, index: int | None, id: str | None) -> None:
        self.index, self.id, self.name, self.arguments = index, id, "", ""


def _place(delta: Any, calls: list[_StreamedCall]) -> int:
    """The position of the call that this delta belongs to; a new one if it starts a call."""
    name, arguments = (delta.function.name, delta.function.arguments or "") if delta.function else (None, "")
    call = next((c for c in reversed(calls) if delta.index in (None, c.index) and delta.id in (None, "", c.id)), None)
    # Some servers repeat the name in every delta. It starts a new call only after whole arguments.
    if call is None or (name and call.name and _starts_another(call, name)):
        calls.append(call := _StreamedCall(delta.index, delta.id))
    elif name and call.name:
        delta.function.name = None
    call.name = call.name or name or ""
    call.arguments += arguments if isinstance(arguments, str) else "{}"
    return calls.index(call)


def _starts_another(call: _StreamedCall, name: str) -> bool:
    if name != call.name:
        return True
    try:
        json.loads(call.arguments)
    except ValueError:
        return False
    return True
