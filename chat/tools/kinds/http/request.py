"""Builds an HTTP request from arguments. Each value is encoded for its location and never expanded again."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, cast
from urllib.parse import quote, unquote_plus

import httpx

from chat.core import strict_json
from chat.llm.parts import Json
from chat.tools.authentication import CONTROL_CHARACTER, AuthParameters
from chat.tools.call import ToolError
from chat.tools.definition import Caller, Definition
from chat.tools.kinds.http.config import HttpConfig, Location, Placement
from chat.tools.schema import traversal

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
BODY_METHODS = ("POST", "PUT", "PATCH", "QUERY")
CONTENT_TYPES = {
    "json": "application/json",
    "form": "application/x-www-form-urlencoded",
    "text": "text/plain; charset=utf-8",
}


@dataclass(frozen=True, slots=True)
class RequestValue:
    name: str  # as sent in the request
    value: Any
    placement: Placement
    is_server_value: bool = False  # set by the server, not by an argument


def get_placement(config: HttpConfig, argument: str) -> Placement:
    placements = config.get("arguments", {})
    if argument in placements:
        return {"name": argument, **placements[argument]}
    if f"{{{argument}}}" in config["url"]:
        return {"place": "path", "name": argument}
    has_whole_body = any(placement["place"] == "whole_body" for placement in placements.values())
    in_body = config["method"] in BODY_METHODS and not has_whole_body
    return {"place": "body" if in_body else "query", "name": argument}


def drop_overridden_arguments(config: HttpConfig, arguments: Json) -> Json:
    """Return `arguments` without the values, and the keys of objects, that server values override."""
    reserved_keys = {(server_value["place"], server_value["name"]) for server_value in config.get("filled", ())}
    reserved_keys |= {("query", name) for name in _get_query_names(config["url"])}
    if auth := config.get("auth"):
        reserved_keys |= {(cast(Any, auth["type"]), auth.get("name", ""))}
    reserved_keys |= {(location, name.lower()) for location, name in reserved_keys if location == "header"}

    def is_reserved(location: str, name: str) -> bool:
        if location == "query" or (location == "body" and config.get("body") == "form"):
            return not reserved_keys.isdisjoint({(location, name), (location, name.partition("[")[0])})
        return (location, name.lower() if location == "header" else name) in reserved_keys

    effective_arguments = {}
    for name, value in arguments.items():
        placement = get_placement(config, name)
        location = placement["place"].removeprefix("whole_")
        if isinstance(value, dict) and _is_spread(placement):
            effective_arguments[name] = {key: member for key, member in value.items() if not is_reserved(location, key)}
        elif not is_reserved(placement["place"], placement["name"]):
            effective_arguments[name] = value
    return effective_arguments


def _is_spread(placement: Placement) -> bool:
    """Whether the keys of an object become top-level names."""
    is_exploded = placement.get("explode", True) and not placement.get("brackets") and not is_json(placement)
    return placement["place"] == "whole_body" or (placement["place"] == "query" and is_exploded)


def _get_query_names(url: str) -> list[str]:
    query = url.partition("#")[0].partition("?")[2]
    return [unquote_plus(pair.partition("=")[0]) for pair in query.split("&") if pair]


def build_request(tool: Definition, arguments: Json, caller: Caller, auth_parameters: AuthParameters) -> httpx.Request:
    """Raise `ToolError` for an argument that cannot be encoded in its location."""
    config = cast(HttpConfig, tool.config)
    values_by_location = _group_by_location(tool, arguments, caller)
    auth_values: dict[Location, dict[str, str]] = {
        "query": auth_parameters.query,
        "header": auth_parameters.headers,
        "body": auth_parameters.body,
    }
    for location, values in auth_values.items():
        values_by_location[location] += [
            RequestValue(name, value, {"place": location}, is_server_value=True) for name, value in values.items()
        ]
    body = {}
    if _has_body(tool, values_by_location):
        values_by_location["body"] += _copy_path_values(config, values_by_location)
        body = _build_body(config, values_by_location)
    headers = body.pop("headers", {}) | _build_headers(values_by_location["header"])
    try:
        url = httpx.URL(_build_url(auth_parameters.fill_url(config["url"]), values_by_location))
    except httpx.InvalidURL as error:
        raise ToolError(f"The arguments do not fit in the address: {error}.") from error
    return httpx.Request(config["method"], url, headers=list(headers.values()), **body)


def _group_by_location(tool: Definition, arguments: Json, caller: Caller) -> dict[str, list[RequestValue]]:
    """Within a location, later values take precedence: defaults, then arguments, then server values."""
    config = cast(HttpConfig, tool.config)
    values_by_location: dict[str, list[RequestValue]] = {
        "path": [],
        "query": [],
        "header": [],
        "body": [],
        "whole_body": [],
    }
    # A default that the API applies itself is not among the arguments, but a URL placeholder needs a value.
    defaults = traversal.get_parameter_defaults(tool.parameters).items()
    path_defaults = {name: value for name, value in defaults if get_placement(config, name)["place"] == "path"}
    for name, value in (path_defaults | arguments).items():
        placement = get_placement(config, name)
        values_by_location[placement["place"]].append(RequestValue(placement["name"], value, placement))
    for server_value in config.get("filled", ()):
        value = getattr(caller, server_value["caller"]) if "caller" in server_value else server_value["value"]
        values_by_location[server_value["place"]].append(
            RequestValue(server_value["name"], value, {"place": server_value["place"]}, is_server_value=True)
        )
    return values_by_location


def _build_url(template: str, values_by_location: dict[str, list[RequestValue]]) -> str:
    path, _, query = template.partition("#")[0].partition("?")
    values = {
        request_value.name: request_value
        for request_value in values_by_location["path"]
        if request_value.value is not None
    }
    path = PLACEHOLDER.sub(lambda match: _build_path_segment(match[1], values.get(match[1])), path)
    template_pairs = [pair for pair in query.split("&") if pair]
    pairs = [
        PLACEHOLDER.sub(lambda match: _encode_simple(values[match[1]]), pair)
        for pair in template_pairs
        if all(name in values for name in PLACEHOLDER.findall(pair))
    ]
    pairs += _encode_pairs(values_by_location["query"], reserved_names=_get_query_names(template))
    return f"{path}?{'&'.join(pairs)}" if pairs else path


def _build_path_segment(name: str, value: RequestValue | None) -> str:
    if value is None:
        raise ToolError(f"{name}: a value is needed, because it is part of the address.")
    if (text := _encode_simple(value)) in ("", ".", ".."):
        raise ToolError(f"{name}: a value in the address cannot be empty, '.' or '..'.")
    return text


def _build_headers(values: list[RequestValue]) -> dict[str, tuple[bytes, bytes]]:
    headers = {}
    for request_value in values:
        if request_value.value is not None:
            text = serialize_simple(request_value.value, request_value.placement, str)
            if CONTROL_CHARACTER.search(text):
                raise ToolError(f"{request_value.name}: a header cannot hold line breaks or control characters.")
            headers[request_value.name.lower()] = request_value.name.encode(), text.strip().encode()
    return headers


def _has_body(tool: Definition, values_by_location: dict[str, list[RequestValue]]) -> bool:
    """A tool that has body fields, or nothing but a JSON content type, sends an empty object, as APIs expect."""
    config = cast(HttpConfig, tool.config)
    declared_locations = [
        get_placement(config, name)["place"] for name in traversal.get_declared_parameters(tool.parameters)
    ]
    has_only_content_type = not declared_locations and config.get("content_type") == CONTENT_TYPES["json"]
    sends_empty_object = ("body" in declared_locations or has_only_content_type) and not config.get("optional_body")
    return bool(values_by_location["body"] or values_by_location["whole_body"]) or sends_empty_object


def _copy_path_values(config: HttpConfig, values_by_location: dict[str, list[RequestValue]]) -> list[RequestValue]:
    """Return the omitted body fields that repeat a value from the path."""
    path_values = {value.name: value.value for value in values_by_location["path"]}
    omitted_names = path_values.keys() - {field.name for field in values_by_location["body"]}
    placements = (get_placement(config, argument) for argument in config.get("arguments", {}))
    return [
        RequestValue(placement["name"], path_values[placement["name"]], placement)
        for placement in placements
        if placement.get("default_from_path") and placement["name"] in omitted_names
    ]


def _build_body(config: HttpConfig, values_by_location: dict[str, list[RequestValue]]) -> Json:
    """Return the body's keyword arguments for `httpx.Request`."""
    body_format, fields = config.get("body", "json"), values_by_location["body"]
    whole_body = values_by_location["whole_body"][0].value if values_by_location["whole_body"] else {}
    if isinstance(whole_body, dict):
        fields = [RequestValue(name, value, {"place": "body"}) for name, value in whole_body.items()] + fields
        whole_body = {request_value.name: request_value.value for request_value in fields}
    elif fields or body_format in ("form", "multipart"):
        raise ToolError("The body must be a JSON object.")
    if body_format == "multipart":
        server_value_names = {field.name for field in fields if field.is_server_value}
        parts = [
            (name, (None, text, content_type))
            for field in fields
            for name, text, content_type in serialize_parts(field.name, field.value, field.placement)
            if field.is_server_value or name not in server_value_names
        ]
        return {"files": parts}
    if body_format == "form":
        content = "&".join(_encode_pairs(fields))
    else:
        content = to_text(whole_body) if body_format == "text" else strict_json.dumps(whole_body)
    content_type = config.get("content_type") or CONTENT_TYPES[body_format]
    return {"content": content.encode(), "headers": {"content-type": (b"Content-Type", content_type.encode())}}


def _encode_pairs(values: list[RequestValue], reserved_names: Iterable[str] = ()) -> list[str]:
    """No argument can supply a name that the server sets, not even through the keys of an object."""
    reserved = {*reserved_names, *(request_value.name for request_value in values if request_value.is_server_value)}
    return [
        f"{encode_component(name)}={text}"
        for request_value in values
        for name, text in serialize_pairs(
            request_value.name, request_value.value, request_value.placement, get_encoder(request_value.placement)
        )
        if request_value.is_server_value or not {name, name.partition("[")[0]} & reserved
    ]


def _encode_simple(value: RequestValue) -> str:
    return serialize_simple(value.value, value.placement, encode_component)


type Encoder = Callable[[str], str]

# RFC 3986's reserved characters, less those that would end or alter a query value: # [ ] & = +
RESERVED_IN_QUERY = ":/?@!$'()*,;"
PERCENT_ESCAPE = re.compile("(%[0-9A-Fa-f]{2})")

encode_component = partial(quote, safe="")


def serialize_simple(value: Any, placement: Placement, encode: Encoder) -> str:
    """Serialize for a path or a header: `a,b`, and an object as `x,1,y,2` or, exploded, `x=1,y=2`."""
    if isinstance(value, dict):
        pairs = [(encode(key), encode(to_text(member))) for key, member in value.items()]
        is_exploded = placement.get("explode", False)
        items = ["=".join(pair) for pair in pairs] if is_exploded else [item for pair in pairs for item in pair]
    else:
        items = [encode(to_text(item)) for item in _to_list(value)]
    delimiter = placement.get("delimiter", ",")
    # These characters stay unencoded in a delimiter, which distinguishes them from the same ones in an item.
    safe_characters = ",;=" if placement["place"] == "path" else ","
    return "".join(char if char in safe_characters else encode(char) for char in delimiter).join(items)


def serialize_pairs(name: str, value: Any, placement: Placement, encode: Encoder) -> Iterator[tuple[str, str]]:
    """Serialize for a query or a form, as unencoded names with encoded values."""
    if value is None:
        return
    if is_json(placement):
        yield name, encode(strict_json.dumps(value))
    elif uses_brackets(value, placement):
        yield from _serialize_bracketed(name, value, encode)
    elif placement.get("explode", True):
        for key, member in (value if isinstance(value, dict) else {name: value}).items():
            yield from ((key, encode(to_text(item))) for item in _to_list(member) if item is not None)
    elif value not in ([], {}):
        yield name, serialize_simple(value, placement, encode)


def serialize_parts(name: str, value: Any, placement: Placement) -> Iterator[tuple[str, str, str | None]]:
    """Serialize for a multipart body, as the name, the text and the content type of each part."""
    if placement.keys() & {"explode", "brackets"}:
        yield from ((key, text, None) for key, text in serialize_pairs(name, value, placement, str))
        return
    for item in [value] if is_json(placement) else _to_list(value):
        if item is not None:
            default_type = "application/json" if isinstance(item, dict | list) else None
            text = strict_json.dumps(item) if is_json(placement) else to_text(item)
            yield name, text, placement.get("content_type", default_type)


def get_encoder(placement: Placement) -> Encoder:
    return _encode_keeping_reserved if placement.get("allow_reserved") else encode_component


def is_json(placement: Placement) -> bool:
    return placement.get("content_type", "").partition(";")[0].strip().lower().endswith(("/json", "+json"))


def uses_brackets(value: Any, placement: Placement) -> bool:
    has_object = any(isinstance(item, dict) for item in _to_list(value))
    return placement.get("brackets", placement["place"] == "body" and placement.get("explode", True) and has_object)


def to_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))  # 7.0 is a valid integer in JSON Schema, but not in /rooms/7.0
    return value if isinstance(value, str) else strict_json.dumps(value)


def _serialize_bracketed(name: str, value: Any, encode: Encoder) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _serialize_bracketed(f"{name}[{key}]", member, encode)
    elif value is not None:
        yield name, encode(to_text(value))


def _encode_keeping_reserved(text: str) -> str:
    segments = PERCENT_ESCAPE.split(text)
    return "".join(part if index % 2 else quote(part, safe=RESERVED_IN_QUERY) for index, part in enumerate(segments))


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
