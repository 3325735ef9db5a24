"""Translates OpenAPI's serialization rules, such as `style` and `explode`, into placements."""

from chat.llm.parts import Json
from chat.tools.kinds.http.config import Placement
from tooladmin.tools.importers.document_parser import to_dict, to_string

DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
SCALAR_TYPES = ("string", "integer", "number", "boolean")
STYLE_KEYWORDS = {"style", "explode", "allowReserved"}


def build_path_placement(name: str, parameter: Json, schema: Json) -> tuple[str, Placement]:
    """Return the URL template that replaces `{name}`, and the placement that fills it."""
    placeholder, placement = f"{{{name}}}", build_simple_placement({"place": "path"}, parameter, schema)
    is_exploded = placement.get("explode", False)
    match parameter.get("style"):
        case "label":
            return f".{placeholder}", {**placement, "delimiter": "."} if is_exploded else placement
        case "matrix" if is_exploded and _is_object(schema):
            return f";{placeholder}", {**placement, "delimiter": ";"}
        case "matrix":
            return f";{name}={placeholder}", {**placement, "delimiter": f";{name}="} if is_exploded else placement
    return placeholder, placement


def build_simple_placement(placement: Placement, parameter: Json, schema: Json) -> Placement:
    """Return the placement of a path or header parameter."""
    if schema.get("type") in SCALAR_TYPES:
        return placement
    if delimiter := DELIMITERS.get(to_string(parameter.get("style"))):  # Swagger's collectionFormat
        return {**placement, "delimiter": delimiter}
    return {**placement, "explode": True} if parameter.get("explode") is True else placement


def build_form_placement(placement: Placement, serialization: Json, schema: Json) -> Placement:
    """Return the placement of a query parameter, or of a body field whose encoding has a style."""
    if serialization.get("allowReserved") is True:
        placement = {**placement, "allow_reserved": True}
    style = to_string(serialization.get("style")) or "form"
    if style == "deepObject":
        return {**placement, "brackets": True}
    if schema.get("type") in SCALAR_TYPES:
        return placement
    if serialization.get("explode", style == "form"):
        # In a body, an object would otherwise get brackets or a part of its own.
        return {**placement, "brackets": False} if placement["place"] == "body" and _is_object(schema) else placement
    placement = {**placement, "explode": False}
    return {**placement, "delimiter": DELIMITERS[style]} if style in DELIMITERS else placement


def build_field_placement(body_format: str, encoding: Json, schema: Json) -> Placement:
    """Return the placement of a body field. A style takes precedence over `contentType`."""
    placement: Placement = {"place": "body"}
    if body_format == "json":
        return placement
    if encoding.keys() & STYLE_KEYWORDS:
        return build_form_placement(placement, encoding, schema)
    content_type = to_string(encoding.get("contentType")).partition(",")[0].strip()
    if content_type and "*" not in content_type:
        return {**placement, "content_type": content_type}
    if body_format == "form" and schema.get("type") == "object":
        return {**placement, "content_type": "application/json"}
    return placement


def drop_multipart_styles(content: Json) -> Json:
    """Return a request body's `content` as OpenAPI 3.0 reads it: styles apply only to URL-encoded forms."""
    return {
        media_type: _drop_styles(to_dict(media_object)) if media_type.startswith("multipart/") else media_object
        for media_type, media_object in content.items()
    }


def _drop_styles(media_object: Json) -> Json:
    encodings = to_dict(media_object.get("encoding")).items()
    return media_object | {
        "encoding": {
            name: {"contentType": to_dict(serialization).get("contentType")} for name, serialization in encodings
        }
    }


def _is_object(schema: Json) -> bool:
    return "object" in schema.get("type", ()) or any(map(_is_object, schema.get("anyOf", ())))
