"""Labels of fields and dialect settings, for forms and diffs."""

from django.utils.translation import gettext_lazy as _

from chat.core.field_errors import FieldPath, format_path

LABELS = {
    "name": _("Name"),
    "description": _("Description"),
    "groups": _("Groups"),
    "parameters": _("Parameters"),
    "kind": _("Kind"),
    "config": _("Settings"),
    "read_only": _("Read-only"),
    "needs_approval": _("Needs approval"),
    "timeout_seconds": _("Deadline in seconds"),
    "system_prompt": _("System prompt"),
    "provider": _("Provider"),
    "model": _("Model"),
    "fallbacks": _("Fallbacks"),
    "route_by_reliability": _("Order the models by measured reliability"),
    "tools": _("Tools"),
    "tool_choice": _("Tool choice"),
    "parallel_tool_calls": _("Run several calls at once"),
    "max_steps": _("Most rounds of calls in one answer"),
    "effort": _("Reasoning effort"),
    "max_output_tokens": _("Most tokens in one reply"),
    "web_search": _("Let the provider search the web"),
    "extra_body": _("Extra request fields"),
    "starters": _("Conversation starters"),
    "preset": _("Preset"),
    "protocol": _("Wire format"),
    "base_url": _("Address"),
    "api_key": _("API key"),
    "currency": _("Currency"),
    "context_tokens": _("Context size in tokens"),
    "input_price": _("Input"),
    "cached_input_price": _("Cached input"),
    "cache_write_price": _("Cache writes"),
    "output_price": _("Output"),
    "assistant": _("Assistant"),
    "assistants": _("Assistants"),
    "dialect": _("Dialect"),
    "document": _("Document"),
    "origin": _("Sent only to"),
    "secret": _("Secret"),
    "secret_value": _("Secret"),
    "value": _("Value"),
    "url": _("Address"),
    "method": _("Method"),
    "auth": _("Authentication"),
    "token_url": _("Token URL"),
    "select": _("Trim the response"),
    "database": _("Database"),
    "query": _("SQL query"),
    "arguments": _("Arguments"),
    "server": _("Server"),
    "handler": _("Handler"),
}

# By the wire format that they apply to, then by field of `Dialect`.
DIALECT_LABELS = {
    _("All formats"): {
        "images": _("Takes images"),
        "pdfs": _("Takes PDF files"),
        "forced_choice": _("Takes a forced tool choice"),
        "parallel_switch": _("Can be asked for one call at a time"),
        "history_needs_tools": _("Earlier calls need a declared tool"),
        "short_call_ids": _("Call ids have nine characters"),
        "schema_rules": _("Schema keywords that it takes"),
        "cache_marks": _("Where prompt cache marks go"),
        "session_field": _("Field that names the conversation"),
        "search_tool": _("Web search tool"),
        "efforts": _("Levels of reasoning effort that it takes"),
        "default_effort": _("Reasoning effort when none is chosen"),
        "reasoning_summary": _("When to ask for readable reasoning"),
        "context_source": _("Source of the context size"),
    },
    "/chat/completions": {
        "max_tokens_field": _("Field for the length of a reply"),
        "effort_field": _("Field for reasoning effort"),
        "reasoning_replay": _("Send earlier reasoning back"),
        "stream_usage": _("Ask for usage in the stream"),
        "alternate_roles": _("Roles must alternate"),
        "signed_calls": _("Calls need a thought signature"),
        "pdf_part": _("Content type for a PDF file"),
    },
    "/responses": {
        "encrypted_reasoning": _("Ask for encrypted reasoning"),
        "calls_last": _("Results must follow calls directly"),
    },
    "/messages": {
        "bearer_auth": _("Send the key as a Bearer token"),
        "thinking": _("Style of thinking"),
    },
}


FIELD_LABELS = LABELS | {name: label for labels in DIALECT_LABELS.values() for name, label in labels.items()}


def get_path_label(path: FieldPath) -> str:
    """Return a label such as "Fallbacks, 2, Provider". A path inside a JSON Schema is shown as it is written."""
    if path[0] == "parameters" and path[1:]:
        return f"{LABELS['parameters']}, {format_path(path[1:])}"
    return ", ".join(
        str(segment + 1 if isinstance(segment, int) else FIELD_LABELS.get(segment, segment)) for segment in path
    )
