"""A request to a model, and the model's connection settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from chat.llm.dialect import Dialect
from chat.llm.parts import Json, Turn

PROTOCOLS = ("chat_completions", "responses", "messages")
# Extra request fields with which a provider would search, run code or call MCP servers by itself.
PROVIDER_TOOL_FIELDS = frozenset(
    ("tools", "mcp_servers", "container", "plugins", "web_search_options", "search_parameters", "enable_search")
)

# "auto", "none", "required", or {"type": "function", "name": …}
type ToolChoice = str | Json


@dataclass(frozen=True, slots=True)
class Model:
    """One model at one provider."""

    provider_id: int
    protocol: str
    base_url: str
    name: str
    api_key: str = field(default="", repr=False)
    dialect: Dialect = field(default_factory=Dialect)
    extra_body: Json = field(default_factory=dict)
    context_tokens: int | None = None
    max_output_tokens: int | None = None

    @property
    def origin(self) -> str:
        """The key that identifies where native output can be replayed."""
        return f"{self.provider_id}:{self.protocol}:{self.name}"


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: Json


@dataclass(frozen=True, slots=True)
class Request:
    turns: Sequence[Turn]
    system: str = ""
    tools: Sequence[ToolSpec] = ()
    tool_choice: ToolChoice = "auto"
    parallel_tool_calls: bool = True
    effort: str = ""  # blank selects the provider's default
    max_output_tokens: int | None = None
    web_search: bool = False
    extra_body: Json = field(default_factory=dict)  # overrides `Model.extra_body`
    session: str = ""  # the same throughout a conversation, for prompt caches
    reasoning_from: int = 0  # turns before this index are sent without their reasoning

    @property
    def is_choice_forced(self) -> bool:
        return self.tool_choice not in ("auto", "none") and bool(self.tools)


def remove_provider_tools(model: Model, request: Request) -> tuple[Model, Request]:
    """Return copies with which the provider runs no tool of its own, for a call that must have no side effects."""

    def filter_fields(extra_body: Json) -> Json:
        return {name: value for name, value in extra_body.items() if name not in PROVIDER_TOOL_FIELDS}

    return (
        replace(model, extra_body=filter_fields(model.extra_body)),
        replace(request, web_search=False, extra_body=filter_fields(request.extra_body)),
    )
