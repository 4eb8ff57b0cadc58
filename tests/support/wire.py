"""A stand-in for hosted models that speaks Chat Completions, Responses and Anthropic's Messages.

A reply is a list of parts: text, `Use(name, arguments)` or `Think(text, signature)`.
"""

import json
from typing import NamedTuple

from tests.support.target import Answer, Target


class Use(NamedTuple):
    name: str
    arguments: dict | str
    id: str = "wire_1"

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


class Think(NamedTuple):
    text: str
    signature: str


class ModelServer(Target):
    """Gives `replies[n]` to a request whose transcript holds n earlier replies."""

    def __init__(self):
        super().__init__()
        self.replies = [["Hello."]]

    def usual(self, request):
        body = request.json
        if "input" in body:
            step = sum(item.get("type") == "function_call_output" for item in body["input"])
        else:
            step = sum(message["role"] == "assistant" for message in body["messages"])
        whole, events = FORMATS[request.path.split("?")[0].rpartition("/")[2]](self.replies[step])
        return stream(events) if body.get("stream") else Answer(whole)


def stream(events):
    lines = [(f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events]
    return Answer("".join(lines).encode(), headers={"Content-Type": "text/event-stream"})


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def chunk(delta, finish=None, **extra):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice], **extra}


def chat(parts, finish=None):
    text = "".join(part for part in parts if isinstance(part, str))
    uses = [part for part in parts if isinstance(part, Use)]
    finish = finish or ("tool_calls" if uses else "stop")
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    calls = [{"id": u.id, "type": "function", "function": {"name": u.name, "arguments": u.text}} for u in uses]
    message = {"role": "assistant", "content": text or None, **({"tool_calls": calls} if calls else {})}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    whole = {"id": "c1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}
    events = [chunk({"role": "assistant", "content": half}) for half in halves(text) if text]
    for index, (use, call) in enumerate(zip(uses, calls, strict=True)):
        events.append(
            chunk({"tool_calls": [{**call, "index": index, "function": {"name": use.name, "arguments": ""}}]})
        )
        events += [chunk({"tool_calls": [{"index": index, "function": {"arguments": h}}]}) for h in halves(use.text)]
    return whole, [*events, chunk({}, finish, usage=usage)]


def responses(parts):
    items, events = [], []
    for index, part in enumerate(parts):
        place = {"output_index": index, "item_id": f"item_{index}"}
        item = {"id": f"item_{index}", "status": "completed"}
        if isinstance(part, Use):
            item |= {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": part.text}
            start = item | {"arguments": ""}
            deltas = [{"type": "response.function_call_arguments.delta", "delta": h} for h in halves(part.text)]
        elif isinstance(part, Think):
            item |= {"type": "reasoning", "summary": [], "encrypted_content": part.signature}
            start, deltas = item, []
        else:
            content = [{"type": "output_text", "text": part, "annotations": []}]
            item |= {"type": "message", "role": "assistant", "content": content}
            start = item | {"content": []}
            deltas = [{"type": "response.output_text.delta", "content_index": 0, "delta": h} for h in halves(part)]
        items.append(item)
        events.append({"type": "response.output_item.added", "output_index": index, "item": start})
        events += [delta | place for delta in deltas]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    base = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "tools": [], "tool_choice": "auto"}
    whole = base | {"status": "completed", "output": items, "usage": usage, "parallel_tool_calls": True}
    opening = {"type": "response.created", "response": base | {"status": "in_progress", "output": []}}
    events = [opening, *events, {"type": "response.completed", "response": whole}]
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


def messages(parts):
    blocks, events = [], []
    for index, part in enumerate(parts):
        if isinstance(part, Use):
            block = {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
            start = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(part.text)]
        elif isinstance(part, Think):
            block = {"type": "thinking", "thinking": part.text, "signature": part.signature}
            start = block | {"thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": part.text}]
            deltas.append({"type": "signature_delta", "signature": part.signature})
        else:
            block, start = {"type": "text", "text": part}, {"type": "text", "text": ""}
            deltas = [{"type": "text_delta", "text": half} for half in halves(part)]
        blocks.append(block)
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": "tool_use" if any(isinstance(p, Use) for p in parts) else "end_turn", "stop_sequence": None}
    base = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m"}
    opening = base | {"content": [], "stop_reason": None, "usage": {"input_tokens": 10, "output_tokens": 1}}
    whole = base | stop | {"content": blocks, "usage": {"input_tokens": 10, "output_tokens": 5}}
    closing = [{"type": "message_delta", "delta": stop, "usage": {"output_tokens": 5}}, {"type": "message_stop"}]
    return whole, [{"type": "message_start", "message": opening}, *events, *closing]


FORMATS = {"completions": chat, "responses": responses, "messages": messages}
