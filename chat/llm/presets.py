"""The base URLs, protocols and dialects of known providers."""

import re
from dataclasses import dataclass, field

from chat.llm.dialect import EFFORTS
from chat.llm.parts import Json
from chat.llm.request import PROTOCOLS


@dataclass(frozen=True, slots=True)
class Preset:
    key: str
    label: str
    protocols: tuple[str, ...]  # the first is the best choice
    base_url: str  # blank when the admin has to supply it
    currency: str = "USD"  # the unit of reported costs and of prices
    needs_key: bool = True
    default_path: str = ""  # appended to a base URL that has no path
    dialect: Json = field(default_factory=dict)  # fields of Dialect
    model_dialects: dict[str, Json] = field(default_factory=dict)  # overrides, by model name pattern

    def get_dialect_fields(self, model_name: str) -> Json:
        """Return the `Dialect` fields that differ from their defaults for `model_name`."""
        matching_fields = (fields for pattern, fields in self.model_dialects.items() if re.search(pattern, model_name))
        return self.dialect | {name: value for fields in matching_fields for name, value in fields.items()}


_CHAT_ONLY = ("chat_completions",)
_GATEWAY_DIALECT = {
    "effort_field": "reasoning",
    "session_field": "session_id",
    "search_tool": "openrouter:web_search",
    "history_needs_tools": True,
}
_CLAUDE_EFFORTS = ["low", "medium", "high", "xhigh", "max"]
# Where several patterns match a name, the later one wins.
_CLAUDE_MODELS: dict[str, Json] = {
    r"claude-(opus|sonnet|haiku)-[4-9]": {"efforts": ["none", *_CLAUDE_EFFORTS]},
    r"claude-(opus|sonnet)-4[-.]6": {"efforts": ["none", "low", "medium", "high", "max"]},
    r"claude-(3|(opus|sonnet|haiku)-4([-.][015](?!\d)|-20|$)|4[-.][015](?!\d))": {
        "thinking": "budget",
        "efforts": list(EFFORTS),
    },
    r"claude-3(?![-.]7)": {"efforts": []},
    r"claude-(fable|mythos|(opus|sonnet|haiku)-[5-9])": {"reasoning_summary": "always"},
    r"claude-(fable|mythos|opus-5[-.]5)": {"efforts": _CLAUDE_EFFORTS},
    r"claude-(opus-5[-.]5|fable-5[-.]1)": {"forced_choice": False},
}
_OPENAI_DIALECT = {"max_tokens_field": "max_completion_tokens", "session_field": "prompt_cache_key"}
_OPENAI_MODELS: dict[str, Json] = {
    r"^(ft:)?(chat)?gpt-[34]": {"encrypted_reasoning": False, "efforts": []},
    r"^o[134]\b": {"efforts": ["low", "medium", "high"]},
    r"^gpt-5(-mini|-nano)?(-20|$)": {"efforts": ["minimal", "low", "medium", "high"]},
    r"^gpt-5\.1(-20|$)": {"efforts": ["none", "low", "medium", "high"]},
    r"^gpt-5\.[2-5](-mini|-nano)?(-20|$)": {"efforts": ["none", "low", "medium", "high", "xhigh"]},
}
_GATEWAY_MODELS: dict[str, Json] = {
    "claude": {"cache_marks": "blocks"},
    "gemini": {"schema_rules": "basic"},
    **_CLAUDE_MODELS,
}
# Local servers apply the model's own chat template, and many templates require alternating roles.
_LOCAL_DIALECT = {"pdfs": False, "search_tool": "none", "alternate_roles": True}

_ALL_PRESETS = (
    Preset(
        "openai",
        "OpenAI",
        ("responses", "chat_completions"),
        "https://api.openai.com/v1",
        dialect=_OPENAI_DIALECT,
        model_dialects=_OPENAI_MODELS,
    ),
    # Each resource has its own host, and a model's name is that of its deployment.
    Preset(
        "azure",
        "Azure OpenAI",
        ("responses", "chat_completions"),
        "",
        default_path="/openai/v1",
        dialect={"max_tokens_field": "max_completion_tokens"},
        model_dialects=_OPENAI_MODELS,
    ),
    Preset(
        "anthropic",
        "Anthropic",
        ("messages",),
        "https://api.anthropic.com/v1",
        dialect={"history_needs_tools": True},
        model_dialects=_CLAUDE_MODELS,
    ),
    Preset(
        "openrouter",
        "OpenRouter",
        PROTOCOLS,
        "https://openrouter.ai/api/v1",
        dialect=_GATEWAY_DIALECT | {"bearer_auth": True},
        model_dialects=_GATEWAY_MODELS,
    ),
    Preset(
        "gemini",
        "Gemini",
        _CHAT_ONLY,
        "https://generativelanguage.googleapis.com/v1beta/openai",
        dialect={
            "schema_rules": "basic",
            "signed_calls": True,
            "alternate_roles": True,
            "parallel_switch": False,
            "pdfs": False,
            "search_tool": "none",
        },
    ),
    Preset(
        "deepseek",
        "DeepSeek",
        ("chat_completions", "responses"),
        "https://api.deepseek.com/v1",
        dialect={
            "effort_field": "thinking",
            "reasoning_replay": "always",
            "forced_choice": False,
            "calls_last": True,
            "images": False,
            "pdfs": False,
            "search_tool": "none",
        },
    ),
    Preset(
        "mistral",
        "Mistral",
        _CHAT_ONLY,
        "https://api.mistral.ai/v1",
        dialect={
            "short_call_ids": True,
            "reasoning_replay": "never",
            "alternate_roles": True,
            "stream_usage": False,
            "pdf_part": "document_url",
            "efforts": ["none", "high"],
            "search_tool": "none",
        },
    ),
    Preset(
        "groq",
        "Groq",
        _CHAT_ONLY,
        "https://api.groq.com/openai/v1",
        dialect={
            "max_tokens_field": "max_completion_tokens",
            "reasoning_replay": "never",
            "pdfs": False,
            "search_tool": "none",
        },
    ),
    Preset(
        "ollama",
        "Ollama",
        _CHAT_ONLY,
        "http://localhost:11434/v1",
        needs_key=False,
        dialect=_LOCAL_DIALECT | {"forced_choice": False, "context_source": "ollama"},
    ),
    Preset(
        "llamacpp",
        "llama.cpp",
        PROTOCOLS,
        "http://localhost:8080/v1",
        needs_key=False,
        dialect=_LOCAL_DIALECT | {"schema_rules": "grammar"},
    ),
    # vLLM's usual port is also this server's, so no address is suggested.
    Preset("vllm", "vLLM", ("chat_completions", "responses"), "", needs_key=False, dialect=_LOCAL_DIALECT),
    Preset(
        "aitunnel",
        "AITUNNEL",
        PROTOCOLS,
        "https://api.aitunnel.ru/v1",
        currency="RUB",
        dialect=_GATEWAY_DIALECT | {"search_tool": "aitunnel:web_search", "bearer_auth": True},
        model_dialects=_GATEWAY_MODELS,
    ),
    Preset(
        "caicaini",
        "Caicaini",
        ("messages",),
        "https://caicaini.com/v1",
        currency="credits",
        dialect={"bearer_auth": True, "cache_marks": "blocks", "history_needs_tools": True, "thinking": "budget"},
        model_dialects={"^caicaini/haiku": {"efforts": []}},
    ),
    Preset(
        "llmstore",
        "LLMSTORE",
        _CHAT_ONLY,
        "",
        currency="credits",
        dialect=_GATEWAY_DIALECT,
        model_dialects=_GATEWAY_MODELS,
    ),
    Preset("generic", "Other", PROTOCOLS, "", needs_key=False, model_dialects=_CLAUDE_MODELS),
)

PRESETS = {preset.key: preset for preset in _ALL_PRESETS}
GENERIC = PRESETS["generic"]
