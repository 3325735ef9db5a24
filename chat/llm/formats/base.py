"""What a package under `chat.llm.formats` provides."""

from collections.abc import Callable
from dataclasses import dataclass

from chat.llm.history_converter import PreparedRequest
from chat.llm.parts import File, Json
from chat.llm.reply import OnDelta
from chat.llm.reply_builder import Reader
from chat.llm.request import Model, ToolSpec
from chat.llm.request_body import get_placeholder

CACHE_CONTROL = {"cache_control": {"type": "ephemeral"}}


@dataclass(frozen=True, slots=True)
class WireFormat:
    path: str  # relative to the provider's base URL
    build_headers: Callable[[Model], dict[str, str]]
    build_body: Callable[[PreparedRequest], Json]
    declare_tool: Callable[[ToolSpec], Json]
    create_reader: Callable[[OnDelta], Reader]


def build_bearer_headers(model: Model) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if (key := model.api_key.strip()) else {}


def build_data_url(file: File) -> str:
    return f"data:{file.media_type};base64,{get_placeholder(file)}"


def build_declaration(tool: ToolSpec, schema_field: str = "parameters") -> Json:
    description = {"description": tool.description} if tool.description else {}
    return {"name": tool.name, **description, schema_field: tool.parameters}


def build_tool_options(prepared: PreparedRequest, named_choice: Json) -> Json:
    """Return the tool options of both OpenAI formats. Defaults are omitted, since some servers reject the fields."""
    options: Json = {}
    if (choice := prepared.tool_choice) != "auto":
        options["tool_choice"] = choice if isinstance(choice, str) else {"type": "function", **named_choice}
    if prepared.disables_parallel_calls:
        options["parallel_tool_calls"] = False
    return options


def add_cache_control(content: str | list[Json]) -> list[Json]:
    """Return `content` as blocks, with a cache breakpoint on the last."""
    blocks: list[Json] = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [*blocks[:-1], blocks[-1] | CACHE_CONTROL]
