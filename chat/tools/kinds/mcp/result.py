"""Converts the result of an MCP tool call into text for the model."""

import binascii
from base64 import b64decode
from contextlib import suppress
from email.message import Message
from typing import Any

from chat.core.exact_json import format_exact_json, parse_exact_json
from chat.core.unicode import decode_text
from chat.llm.parts import Json
from chat.tools.results import BINARY_OMITTED_MESSAGE, unescape_json

DESCRIPTIVE_FIELDS = ("name", "uri", "mimeType", "description")


def format_result(result: Json) -> str:
    """Return the content blocks, then `structuredContent` unless the blocks already contain its values."""
    texts = [_format_block(block) for block in result.get("content") or ()]
    structured_content = result.get("structuredContent")
    if structured_content is not None and not _is_serialized_in(texts, structured_content):
        texts.append(format_exact_json(structured_content))
    return "\n".join(texts) or "{}"


def _is_serialized_in(texts: list[str], structured_content: Any) -> bool:
    """The SDKs wrap a scalar or a list as {"result": …}, and send a list as one block per item."""
    values = [_parse_if_json(text) for text in texts]
    if structured_content in values:
        return True
    is_wrapped = isinstance(structured_content, dict) and list(structured_content) == ["result"]
    return is_wrapped and bool(texts) and structured_content["result"] in (texts, values, *texts, *values)


def _parse_if_json(text: str) -> Any:
    try:
        return parse_exact_json(text)
    except ValueError:
        return text


def _format_block(block: Json) -> str:
    block_type, content = block.get("type"), block.get("resource") or block
    description = ", ".join(str(content[key]) for key in DESCRIPTIVE_FIELDS if content.get(key))
    if block_type == "resource_link":
        return f"[link to a resource: {description}]"
    text = content.get("text")
    if text is None and content.get("blob"):
        text = _decode_blob(content)
    if text is None:
        return f"[{block_type}: {description}. {BINARY_OMITTED_MESSAGE}]"
    return unescape_json(text) if block_type == "text" else f"[resource: {description}]\n{unescape_json(text)}"


def _decode_blob(resource: Json) -> str | None:
    header = Message()
    header["Content-Type"] = resource.get("mimeType") or ""
    with suppress(binascii.Error):
        return decode_text(b64decode(resource["blob"]), header.get_content_charset())
    return None
