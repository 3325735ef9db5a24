"""The JSON schema of an exported conversation. Messages are oldest first and refer to each other by index."""

import json
from typing import Any

lazy from django.utils.crypto import salted_hmac

from chat.llm.parts import Call, Json, Reasoning, ServerCall, Text
from chat.tools.definition import Status

NAME = "toolchat-conversation"
VERSION = 1
DOCUMENT_NAME = "conversation.json"  # in a ZIP
ENDINGS = ["complete", "length", "paused", "refusal", "stopped", "failed"]
CUT_ENDINGS = ["length", "stopped"]


def sign_native_output(origin: str, output: str, parts: list[Json]) -> str:
    """Return an HMAC that proves that this server stored the provider's `output` together with `parts`."""
    return salted_hmac(NAME, json.dumps([origin, output, parts], sort_keys=True), algorithm="sha256").hexdigest()


def _build_object_schema(required: Json, optional: Json | None = None) -> Json:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


_STRING_SCHEMA: Any = {"type": "string"}
_INDEX_SCHEMA: Any = {"type": ["integer", "null"], "minimum": 0}
_CITATIONS_SCHEMA = {
    "type": "array",
    "items": _build_object_schema({"url": _STRING_SCHEMA, "title": _STRING_SCHEMA}) | {"additionalProperties": False},
}

DOCUMENT_SCHEMA = _build_object_schema(
    {"title": _STRING_SCHEMA, "leaf": _INDEX_SCHEMA, "messages": {"type": "array"}},
    {"assistant": _STRING_SCHEMA, "attachments": {"type": "array"}},
)
ATTACHMENT_SCHEMA = _build_object_schema({"name": _STRING_SCHEMA, "base64": _STRING_SCHEMA})
ZIP_ATTACHMENT_SCHEMA = _build_object_schema({"name": _STRING_SCHEMA, "path": _STRING_SCHEMA})
MESSAGE_SCHEMA = _build_object_schema(
    {"parent": _INDEX_SCHEMA, "role": {"enum": ["user", "assistant"]}, "parts": {"type": "array"}},
    {
        "created_at": _STRING_SCHEMA,
        "model": _STRING_SCHEMA,
        "ending": {"enum": ENDINGS},
        "attachments": {"type": "array"},
        "native": _build_object_schema(
            {"origin": _STRING_SCHEMA, "output": _STRING_SCHEMA, "signature": _STRING_SCHEMA}
        ),
    },
)
PART_SCHEMAS = {
    Text.kind: _build_object_schema({"text": _STRING_SCHEMA}, {"citations": _CITATIONS_SCHEMA}),
    Reasoning.kind: _build_object_schema({"text": _STRING_SCHEMA}),
    ServerCall.kind: _build_object_schema({"name": _STRING_SCHEMA, "arguments": _STRING_SCHEMA}),
    # A call includes its result, so that an export cannot contain a call without one.
    Call.kind: _build_object_schema(
        {
            "id": _STRING_SCHEMA,
            "name": _STRING_SCHEMA,
            "arguments": _STRING_SCHEMA,
            "status": {"enum": list(Status)},
            "result": _STRING_SCHEMA,
        },
        {"sent_arguments": _STRING_SCHEMA},  # where validation changed the model's `arguments`
    ),
}
