"""Compatible servers leave out or repeat the `index` and `id` of streamed calls, which would merge them."""

import json
from collections.abc import AsyncIterator
from typing import Any

from openai.types.chat import ChatCompletionChunk
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse


class RenumberingModel(OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _RenumberedStream


class _RenumberedStream(OpenAIStreamedResponse):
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
