"""The URL, headers and body of a request to a model. Pure functions, so that a logged request can be rebuilt."""

from chat.core.strict_json import to_bytes
from chat.llm.dialect import Dialect
from chat.llm.formats import FORMATS
from chat.llm.history_converter import prepare_request, simplify_tool
from chat.llm.parts import Json
from chat.llm.request import Model, Request, ToolSpec
from chat.llm.request_body import RequestBody

# Extra request fields cannot replace these: replay and the loop depend on them.
RESERVED_FIELDS = frozenset(("model", "stream", "messages", "input", "n"))


def encode_request(model: Model, request: Request) -> RequestBody:
    """Return the request body. Equal arguments give equal bytes."""
    body = {"model": model.name, "stream": True, **FORMATS[model.protocol].build_body(prepare_request(model, request))}
    if request.session and model.dialect.session_field != "none":
        body[model.dialect.session_field] = request.session
    for extra_body in (model.extra_body, request.extra_body):
        allowed_fields = {name: value for name, value in extra_body.items() if name not in RESERVED_FIELDS}
        if isinstance(allowed_fields.get("tools"), list):  # provider-side tools are appended to the declared tools
            allowed_fields["tools"] = [*body.get("tools", ()), *allowed_fields["tools"]]
        body = _apply_merge_patch(body, allowed_fields)
    return RequestBody.from_template(to_bytes(body), request.turns)


def preview_tool(tool: ToolSpec, protocol: str, dialect: Dialect | None = None) -> Json:
    """Return `tool` exactly as `encode_request` declares it."""
    return FORMATS[protocol].declare_tool(simplify_tool(tool, protocol, dialect or Dialect()))


def build_url(model: Model, path: str = "") -> str:
    """Return the URL of the model's endpoint, or of `path` at its provider. A query in the base URL is kept."""
    base, separator, query = model.base_url.partition("?")
    return f"{base.rstrip('/')}/{path or FORMATS[model.protocol].path}{separator}{query}"


def build_headers(model: Model) -> dict[str, str]:
    # A compressing proxy would buffer deltas.
    common_headers = {"content-type": "application/json", "accept-encoding": "identity"}
    return common_headers | FORMATS[model.protocol].build_headers(model)


def _apply_merge_patch(target: Json, patch: Json) -> Json:
    """Objects merge, null removes, and anything else replaces."""
    merged = dict(target)
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, dict) and isinstance(merged.get(name), dict):
            merged[name] = _apply_merge_patch(merged[name], value)
        else:
            merged[name] = value
    return merged
