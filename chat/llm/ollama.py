"""Ollama's context size. Its `/v1` API does not list it, and silently truncates a prompt that exceeds it."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import httpx

from chat.core import strict_json
from chat.core.limits import limits
from chat.llm.encoding import build_headers
from chat.llm.errors import ProviderError, ProviderErrorKind
from chat.llm.request import Model, Request
from chat.llm.response_stream import open_response, read_limited_body
from chat.llm.token_estimate import estimate_input_tokens

DEFAULT_CONTEXT_TOKENS = 4096  # of the versions whose `/api/ps` has no `context_length`
CACHE_SECONDS = 60
MAX_RESPONSE_BYTES = 2**20

_context_sizes: dict[tuple[str, str], tuple[float, int | None]] = {}  # (base URL, model name) -> (expiry, size)


async def load_context_size(http: httpx.AsyncClient, model: Model) -> Model:
    """Return `model` with `context_tokens` limited to what Ollama allocated. Other servers' models are unchanged."""
    if model.dialect.context_source != "ollama":
        return model
    expires_at, size = _context_sizes.get((model.base_url, model.name), (0, None))
    if expires_at < time.monotonic():
        # If Ollama is down or lacks the model, the model call itself reports that.
        with suppress(ProviderError, TimeoutError, ValueError):
            async with asyncio.timeout(limits.provider_silence_seconds):
                size = await _fetch_context_size(http, model)
        _context_sizes[model.base_url, model.name] = time.monotonic() + CACHE_SECONDS, size
    return replace(model, context_tokens=min(size, model.context_tokens or size)) if size else model


def check_request_size(model: Model, request: Request) -> None:
    """Raise the error that other servers return for a prompt that exceeds the context."""
    if model.context_tokens and (token_count := estimate_input_tokens(request)) > model.context_tokens:
        detail = f"The prompt has about {token_count} tokens; the context size is {model.context_tokens}."
        raise ProviderError(ProviderErrorKind.TOO_LONG, f"{detail} OLLAMA_CONTEXT_LENGTH sets it.")


async def _fetch_context_size(http: httpx.AsyncClient, model: Model) -> int | None:
    """The size depends on the server's memory and settings, so only a loaded model has one."""
    if size := _find_context_size(await _call_api(http, model, "GET", "ps"), model.name):
        return size
    # A request with no prompt only loads the model, which the model call would wait for anyway.
    await _call_api(http, model, "POST", "generate", strict_json.to_bytes({"model": model.name, "stream": False}))
    return _find_context_size(await _call_api(http, model, "GET", "ps"), model.name)


def _find_context_size(listing: Any, model_name: str) -> int | None:
    names = (model_name.lower(), f"{model_name.lower()}:latest")
    match listing:
        case {"models": list(entries)}:
            for entry in entries:
                if isinstance(entry, dict) and str(entry.get("name")).lower() in names:
                    size = entry.get("context_length")
                    return size if isinstance(size, int) and size > 0 else DEFAULT_CONTEXT_TOKENS
    return None


async def _call_api(http: httpx.AsyncClient, model: Model, method: str, path: str, body: bytes = b"") -> Any:
    root_url = model.base_url.partition("?")[0].rstrip("/").removesuffix("/v1")
    async with open_response(
        http, method, f"{root_url}/api/{path}", build_headers(model), body, key=model.api_key
    ) as response:
        content = await read_limited_body(response, MAX_RESPONSE_BYTES)
    return strict_json.loads(content, strict=False)
