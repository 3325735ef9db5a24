"""Lists a provider's models from its /models endpoint. Most providers report only the names."""

import asyncio
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import httpx

from chat.core import strict_json
from chat.llm.dialect import EFFORTS
from chat.llm.encoding import build_headers, build_url
from chat.llm.errors import ProviderError, ProviderErrorKind
from chat.llm.parts import Json
from chat.llm.reply_builder import parse_amount
from chat.llm.request import Model
from chat.llm.response_stream import open_response, read_limited_body

TIMEOUT_SECONDS = 30
MAX_PAGES = 50
MAX_PAGE_BYTES = 20 * 2**20

_MODALITIES_PATH = "architecture.input_modalities"
_VISION_FLAG_PATHS = ("capabilities.vision", "capabilities.image_input.supported", "supports_vision")
_CONTEXT_SIZE_PATHS = (
    "context_length",
    "max_input_tokens",
    "context_window",
    "max_context_length",
    "max_model_len",
    "meta.n_ctx",
)
_OUTPUT_SIZE_PATHS = ("top_provider.max_completion_tokens", "max_completion_tokens", "max_output_tokens", "max_tokens")


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """None means that the provider did not report the value. Prices are per million tokens, in its own unit."""

    id: str
    label: str
    tools: bool | None = None
    images: bool | None = None
    pdfs: bool | None = None
    context_tokens: int | None = None
    max_output_tokens: int | None = None
    input_price: Decimal | None = None
    output_price: Decimal | None = None
    cached_price: Decimal | None = None
    cache_write_price: Decimal | None = None
    # As in Dialect:
    thinking: str | None = None
    efforts: list[str] | None = None
    context_source: str | None = None

    @property
    def dialect(self) -> Json:
        """The fields of `Dialect` that the listing determines."""
        fields = {name: getattr(self, name) for name in ("images", "pdfs", "thinking", "efforts", "context_source")}
        if self.efforts == []:
            fields |= {"efforts": None, "effort_field": "none"}
        return {name: value for name, value in fields.items() if value is not None}


async def list_models(client: httpx.AsyncClient, model: Model) -> list[ModelInfo]:
    """Return all models of `model`'s provider, sorted by id. Ignore `model.name`. Raise only ProviderError."""
    models_by_id: dict[str, ModelInfo] = {}
    query: dict[str, str] = {}
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            for _ in range(MAX_PAGES):
                page = await _fetch_page(client, model, query)
                entries = [entry for entry in page["data"] if isinstance(_get_at_path(entry, "id"), str)]
                previous_count = len(models_by_id)
                models_by_id |= {entry["id"]: _parse_model_info(entry) for entry in entries}
                if not page.get("has_more") or len(models_by_id) == previous_count:
                    break
                query = {"after_id": page.get("last_id") or entries[-1]["id"]}
    except TimeoutError:
        raise ProviderError(
            ProviderErrorKind.SILENT, f"The list of models took over {TIMEOUT_SECONDS} seconds."
        ) from None
    return sorted(models_by_id.values(), key=lambda info: info.id)


async def _fetch_page(client: httpx.AsyncClient, model: Model, query: dict[str, str]) -> Json:
    url = build_url(model, "models")
    if query:
        url = str(httpx.URL(url).copy_merge_params(query))
    async with open_response(client, "GET", url, build_headers(model), key=model.api_key) as response:
        body = await read_limited_body(response, MAX_PAGE_BYTES)
    try:
        page = strict_json.loads(body, strict=False)
    except ValueError:
        page = None
    match page:
        case list():
            return {"data": page}
        case {"data": list()}:
            return dict(page)
        case {"data": None}:  # Ollama, before any model is pulled
            return {"data": []}
    raise ProviderError(ProviderErrorKind.REFUSED, "The answer was not a list of models.")


def _parse_model_info(entry: Json) -> ModelInfo:
    return ModelInfo(
        id=entry["id"],
        label=_get_first_value(entry, str, "display_name", "name", "id"),
        tools=_has_feature(entry, "supported_parameters", "tools", "capabilities.function_calling"),
        images=_has_feature(entry, _MODALITIES_PATH, "image", *_VISION_FLAG_PATHS),
        # A gateway that lists modalities converts a PDF for a model without "file".
        pdfs=_has_feature(entry, _MODALITIES_PATH, "file")
        or _get_first_value(entry, bool, "capabilities.pdf_input.supported"),
        context_tokens=_get_first_value(entry, int, *_CONTEXT_SIZE_PATHS) or None,
        max_output_tokens=_get_first_value(entry, int, *_OUTPUT_SIZE_PATHS) or None,
        input_price=_get_price(entry, "prompt"),
        output_price=_get_price(entry, "completion"),
        cached_price=_get_price(entry, "input_cache_read"),
        cache_write_price=_get_price(entry, "input_cache_write"),
        thinking=_get_thinking_mode(entry),
        efforts=_get_efforts(entry),
        context_source="ollama" if entry.get("owned_by") == "library" else None,
    )


def _get_at_path(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _get_first_value(entry: Json, value_type: type, *paths: str) -> Any:
    return next((value for path in paths if type(value := _get_at_path(entry, path)) is value_type), None)


def _has_feature(entry: Json, list_path: str, feature: str, *flag_paths: str) -> bool | None:
    """Providers give either a list of features or a flag for each."""
    features = _get_first_value(entry, list, list_path)
    return _get_first_value(entry, bool, *flag_paths) if features is None else feature in features


def _get_price(entry: Json, name: str) -> Decimal | None:
    price_per_token = parse_amount(_get_at_path(entry, f"pricing.{name}"))
    return None if price_per_token is None else Decimal(f"{(price_per_token * 10**6).normalize():f}")


def _get_efforts(entry: Json) -> list[str] | None:
    if listed_efforts := _get_first_value(entry, list, "reasoning.supported_efforts"):
        optional_efforts = [] if _get_at_path(entry, "reasoning.mandatory") else ["none"]
        return [effort for effort in EFFORTS if effort in listed_efforts + optional_efforts]
    flag_paths = ("capabilities.thinking.supported", "supports_thinking")
    is_supported = _has_feature(entry, "supported_parameters", "reasoning", *flag_paths)
    return [] if is_supported is False and not _has_feature(entry, "supported_parameters", "reasoning_effort") else None


def _get_thinking_mode(entry: Json) -> str | None:
    modes = {"adaptive": "adaptive", "enabled": "budget"}
    return next(
        (mode for name, mode in modes.items() if _get_at_path(entry, f"capabilities.thinking.types.{name}.supported")),
        None,
    )
