"""How a provider or model deviates from its wire format. Presets and admins set this; code never names a vendor."""

from dataclasses import dataclass
from typing import Literal, get_args

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
EFFORTS: tuple[Effort, ...] = get_args(Effort)


@dataclass(frozen=True, slots=True)
class Dialect:
    """Flat, JSON-compatible fields, so that `Dialect(**stored)` and `asdict` round-trip.

    Each is a bool, a Literal or a tuple of one, so that a form can be generated.
    "usual" means what the wire format itself does.
    """

    images: bool = True
    pdfs: bool = True
    forced_choice: bool = True  # False: a forced tool_choice is sent as "auto"
    parallel_switch: bool = True  # False: the model is never asked for one call at a time
    history_needs_tools: bool = False  # calls in the history are rejected unless some tool is declared
    short_call_ids: bool = False  # exactly nine letters and digits
    schema_rules: Literal["usual", "basic", "grammar"] = "usual"
    cache_marks: Literal["usual", "request", "blocks", "none"] = "usual"  # where `cache_control` goes
    session_field: Literal["none", "prompt_cache_key", "session_id"] = "none"
    search_tool: Literal["usual", "openrouter:web_search", "aitunnel:web_search", "none"] = "usual"
    efforts: tuple[Effort, ...] = EFFORTS  # the accepted levels; any other becomes the nearest of them
    default_effort: Literal["usual", "none"] = "usual"  # sent if no level was chosen
    # When readable reasoning is requested. "usual" is "always" on /responses and "with_effort" on /messages.
    reasoning_summary: Literal["usual", "always", "with_effort", "never"] = "usual"
    context_source: Literal["profile", "ollama"] = "profile"  # where the context size is read

    # /chat/completions
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    effort_field: Literal["reasoning_effort", "reasoning", "thinking", "none"] = "reasoning_effort"
    reasoning_replay: Literal["as_received", "always", "never"] = "as_received"  # plain reasoning text in history
    stream_usage: bool = True  # False: `stream_options` is left out
    alternate_roles: bool = False  # a user message may follow neither another nor a tool result
    signed_calls: bool = False  # a turn's first call needs a thought signature
    pdf_part: Literal["file", "document_url"] = "file"  # the type of the content part that holds a PDF

    # /responses
    encrypted_reasoning: bool = True  # False: it is not asked for
    calls_last: bool = False  # nothing may come between calls and their results

    # /messages
    bearer_auth: bool = False  # instead of `x-api-key`
    thinking: Literal["adaptive", "budget"] = "adaptive"

    def __post_init__(self) -> None:
        if not isinstance(self.efforts, tuple):  # a list, if read from JSON
            object.__setattr__(self, "efforts", tuple(effort for effort in EFFORTS if effort in self.efforts))

    @property
    def supported_efforts(self) -> tuple[Effort, ...]:
        return () if self.effort_field == "none" else self.efforts
