"""Encodes a format-neutral description of a reply as a stream in each wire format."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any


@dataclass
class MockCall:
    """A tool call. `arguments` is a dict, or a string that is sent unchanged. An empty `id` is generated."""

    name: str
    arguments: Any = "{}"
    id: str = ""

    @property
    def raw(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments, ensure_ascii=False)


@dataclass
class MockReply:
    """A well-formed reply. `stop` is "end", "length" or "refusal"; `chunk_size` is the characters per delta."""

    text: str = ""
    calls: Any = ()
    reasoning: str = ""
    stop: str = "end"
    input_tokens: int = 100
    output_tokens: int = 20
    cost: float | None = None
    chunk_size: int = 8

    def encode_frames(self, protocol, serial=0):
        """Return one bytes object per event. `serial` makes the generated ids unique across replies."""
        calls = [
            MockCall(call.name, call.raw, call.id or f"call_{serial}_{index}") for index, call in enumerate(self.calls)
        ]
        return [encode_event(event) for event in _EVENT_GENERATORS[protocol](self, calls, serial)]

    def split_text(self, text):
        return [text[start : start + self.chunk_size] for start in range(0, len(text), self.chunk_size)]

    def build_usage(self, input_field, output_field):
        cost = {} if self.cost is None else {"cost": self.cost}
        return {input_field: self.input_tokens, output_field: self.output_tokens, **cost}


def encode_event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode(errors="backslashreplace")


def encode_sse(*events):
    return b"".join(map(encode_event, events))


def build_chunk(finish_reason=None, **delta):
    """Return one /chat/completions event."""
    return {
        "object": "chat.completion.chunk",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}],
    }


def sign_reasoning(reasoning):
    """Return a signature that is valid only for this exact `reasoning` text."""
    return "SIGNED" + hashlib.sha256(reasoning.encode(errors="replace")).hexdigest()[:24]


def _generate_chat_completions_events(reply, calls, serial):
    yield build_chunk(role="assistant", content="")
    detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    for chunk in reply.split_text(reply.reasoning):
        yield build_chunk(reasoning=chunk, reasoning_details=[{**detail, "text": chunk}])
    if reply.reasoning:
        yield build_chunk(reasoning_details=[{**detail, "signature": sign_reasoning(reply.reasoning)}])
    for chunk in reply.split_text(reply.text):
        yield build_chunk(content=chunk)
    for index, call in enumerate(calls):
        yield build_chunk(
            tool_calls=[{"index": index, "id": call.id, "type": "function", "function": {"name": call.name}}]
        )
        for chunk in reply.split_text(call.raw):
            yield build_chunk(tool_calls=[{"index": index, "function": {"arguments": chunk}}])
    yield build_chunk(
        {"end": "tool_calls" if calls else "stop", "length": "length", "refusal": "content_filter"}[reply.stop]
    )
    yield {"choices": [], "usage": reply.build_usage("prompt_tokens", "completion_tokens")}
    yield "[DONE]"


def _generate_responses_events(reply, calls, serial):
    items = []
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        item = {"type": "reasoning", "summary": summary, "encrypted_content": sign_reasoning(reply.reasoning)}
        items.append((item, {"summary": [], "encrypted_content": None}, "reasoning_summary_text", reply.reasoning))
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        item = {"type": "message", "role": "assistant", "content": content}
        items.append((item, {"content": []}, "output_text", reply.text))
    for call in calls:
        item = {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.raw}
        items.append((item, {"arguments": ""}, "function_call_arguments", call.raw))
    yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
    for index, (item, initial_fields, channel, text) in enumerate(items):
        item["id"] = f"item_{serial}_{index}"
        yield {"type": "response.output_item.added", "output_index": index, "item": item | initial_fields}
        for chunk in reply.split_text(text):
            yield {"type": f"response.{channel}.delta", "output_index": index, "delta": chunk}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(reply.stop)
    status = "incomplete" if reason else "completed"
    response = {
        "status": status,
        "incomplete_details": reason and {"reason": reason},
        "output": [item for item, *_ in items],
        "usage": reply.build_usage("input_tokens", "output_tokens"),
    }
    yield {"type": f"response.{status}", "response": response}


def _generate_messages_events(reply, calls, serial):
    def build_deltas(kind, field, text):
        return [{"type": kind, field: chunk} for chunk in reply.split_text(text)]

    blocks = []
    if reply.reasoning:
        signature_delta = {"type": "signature_delta", "signature": sign_reasoning(reply.reasoning)}
        thinking = [*build_deltas("thinking_delta", "thinking", reply.reasoning), signature_delta]
        blocks.append(({"type": "thinking", "thinking": ""}, thinking))
    if reply.text:
        blocks.append(({"type": "text", "text": ""}, build_deltas("text_delta", "text", reply.text)))
    for call in calls:
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
        blocks.append((block, build_deltas("input_json_delta", "partial_json", call.raw)))
    stop = {"end": "tool_use" if calls else "end_turn", "length": "max_tokens", "refusal": "refusal"}[reply.stop]
    return generate_block_events(blocks, stop, reply.build_usage("input_tokens", "output_tokens"))


def generate_block_events(blocks, stop="end_turn", usage=None):
    """Yield the /messages events for `blocks`, which are pairs of a start block and its deltas."""
    initial_usage = {"input_tokens": (usage or {}).get("input_tokens", 100), "output_tokens": 1}
    yield {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": initial_usage}}
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage or {}}
    yield {"type": "message_stop"}


_EVENT_GENERATORS = {
    "chat_completions": _generate_chat_completions_events,
    "responses": _generate_responses_events,
    "messages": _generate_messages_events,
}
