"""Converts a curl command to a tool. Query and body fields become arguments, typed from their example values."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, unquote

from django.utils.translation import gettext as _

from chat.core import strict_json
from chat.llm.parts import Json
from chat.tools.authentication import RESERVED_HEADERS
from chat.tools.kinds.http.config import Placement
from chat.tools.kinds.http.request import PLACEHOLDER
from tooladmin.tools.importers import base_urls, bodies, credentials, curl_options, document_parser, names, shell
from tooladmin.tools.importers.curl_options import CurlRequest
from tooladmin.tools.importers.keywords import VALUE_TYPES
from tooladmin.tools.importers.preview import (
    DocumentError,
    MissingBaseUrlError,
    Preview,
    PreviewBuilder,
    ToolDraft,
    UnsupportedToolError,
)

MAX_CHARACTERS = 1_000_000
MAX_DEPTH = 12
MAX_EXAMPLE_LENGTH = 1000
VARIABLE = re.compile(r"\{\{ *([\w.-]+) *\}\}|\$?\{([\w.-]+)\}|<([\w.-]+)>|\$([A-Z][A-Z0-9_]*)|(?<=/):([A-Za-z_]\w*)")
URL_PARTS = re.compile(
    r"(?P<scheme>\w+://)?(?:(?P<user>[^/?#]*)@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)\??(?P<query>[^#]*)"
)
NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
BOOLEANS = {"true": True, "false": False}
GRAPHQL = re.compile(r"\s*(?:#.*\n\s*)*+(?:(?:query|mutation|fragment)\b[^{]*+)?\{\s*[\w.#]")
# Headers that a browser adds to every request, or that the tool's HTTP client sets itself.
IGNORED_HEADER = re.compile(
    r"sec-.*|if-.*|accept-(?:encoding|language)|cache-control|pragma|priority|dnt|origin|referer|authority"
    r"|upgrade-insecure-requests|content-type|idempotency-key|traceparent|sentry-trace|baggage|"
)


@dataclass(frozen=True, slots=True)
class NumericText:
    """A value from a query or a form that may be a number, or text such as a postal code or a version."""

    text: str


def parse_commands(text: str, base_url: str) -> Preview:
    if len(text) > MAX_CHARACTERS:
        raise DocumentError(_("The command is too long. Shorten its body to an example."))
    commands = shell.split_curl_commands(text)
    builder = PreviewBuilder(Preview("curl"), len(commands))
    for arguments in commands:
        builder.add_tool("curl", partial(_fill_draft, arguments, base_url))
    return builder.preview


def _fill_draft(arguments: list[str], base_url: str, draft: ToolDraft) -> None:
    request = curl_options.parse_arguments(arguments)
    url_match = URL_PARTS.match(request.url)
    assert url_match  # every part of the pattern is optional
    path = VARIABLE.sub(
        lambda match: f"{{{match[match.lastindex or 0]}}}", re.sub("(?i)%7[bd]", _decode_escape, url_match["path"])
    )
    public_path = credentials.remove_path_keys(url_match["host"], path)
    draft.name = names.build_tool_name(request.method, re.sub(r"^(/api|/v\d+(\.\d+)?)+(?=/.)", "", public_path))
    draft.description = f"{request.method} {public_path or '/'}"
    draft.config = {"method": request.method, "url": _get_origin(url_match, base_url, path) + path}
    if url_match["user"]:
        request.user = unquote(url_match["user"])
    query = parse_qsl("&".join([url_match["query"], *request.query]), keep_blank_values=True)
    body = _configure_body(draft, request)
    draft.credential = credentials.extract_credential(
        request, query, body if isinstance(body, dict) else {}, draft.notes
    )
    if not draft.credential:
        draft.config["url"], draft.credential = credentials.extract_path_credential(draft.config["url"])
    key_name = draft.credential and draft.credential.auth["type"] == "path" and draft.credential.auth["name"]
    for name in dict.fromkeys(PLACEHOLDER.findall(path)):
        if name != key_name:
            draft.add_argument(name, {"type": "string"}, {"place": "path"}, required=True)
    _add_query(draft, query)
    _add_body(draft, body)
    _add_headers(draft, request)
    if "insecure" in request.switches:
        draft.notes.append(_("Certificates are always checked, although the command turns that off."))


def _decode_escape(escape: re.Match[str]) -> str:
    return unquote(escape[0])


def _get_origin(url_match: re.Match[str], base_url: str, path: str) -> str:
    if base_url:
        return base_urls.remove_duplicate_prefix(base_url, [path])
    if not url_match["host"] or VARIABLE.search(url_match["host"]):
        raise MissingBaseUrlError
    return (url_match["scheme"] or "http://") + url_match["host"]


def _add_headers(draft: ToolDraft, request: CurlRequest) -> None:
    for key, (name, value) in request.headers.items():
        if (
            not value
            or key in RESERVED_HEADERS
            or IGNORED_HEADER.fullmatch(key)
            or re.search(r"^Mozilla/|\*/\*", value)
        ):
            continue
        if VARIABLE.fullmatch(value):
            draft.add_argument(name, {"type": "string"}, {"place": "header"}, required=True)
        else:
            draft.config.setdefault("filled", []).append({"place": "header", "name": name, "value": value})


def _add_query(draft: ToolDraft, query: list[tuple[str, str]]) -> None:
    examples = []
    for name, value in query:
        if credentials.is_secret(name, value):  # an application's id, which a model could not guess
            draft.config.setdefault("filled", []).append({"place": "query", "name": name, "value": value})
        else:
            examples.append((name, value))
    _add_fields(draft, _parse_pairs(examples), {"place": "query"})


def _configure_body(draft: ToolDraft, request: CurlRequest) -> Any:
    """Set the body format of `draft`. Return the example body, or None if there is no body."""
    if request.form:
        draft.config["body"] = "multipart"
        return _parse_pairs(request.form)
    if not (data := "&".join(request.data)):
        return None
    default_media_type = "application/json" if data.lstrip().startswith(("{", "[")) else bodies.FORM
    bodies.select_media_type(draft, [request.headers.get("content-type", ("", default_media_type))[1]])
    if request.reads_file:
        draft.notes.append(_("The command reads its body from a file. Describe that body in the schema."))
    return _parse_example_body(draft.config.get("body", "json"), data, request.reads_file)


def _add_body(draft: ToolDraft, example: Any) -> None:
    has_body_secret = draft.credential and draft.credential.auth["type"] == "body"
    if isinstance(example, dict) and (example or has_body_secret):
        _add_fields(draft, example, {"place": "body"})
    elif example is not None:
        draft.add_argument("body", _infer_schema("body", example), {"place": "whole_body"}, required=True)


def _parse_example_body(body_format: str, data: str, is_file_name: bool) -> Any:
    if body_format == "text":
        return ""  # free text may hold anything, a password too
    if is_file_name:
        return {}
    if body_format == "form":
        return _parse_pairs(parse_qsl(data, keep_blank_values=True))
    if body_format == "multipart":  # as a browser copies it
        if "filename=" in data:
            raise bodies.build_file_upload_error()
        return _parse_pairs(re.findall(r'; name="([^"]*)"\r?\n\r?\n([^\r\n]*)', data))
    try:
        return document_parser.parse_json(data)
    except DocumentError as error:
        raise UnsupportedToolError(_("Its body cannot be read. %(reason)s") % {"reason": error}) from error


def _add_fields(draft: ToolDraft, examples: Json, placement: Placement) -> None:
    """A field with a value is required: the command is only known to work with all of them."""
    examples = _extract_graphql_operation(draft, examples, placement)
    for name, example in examples.items():
        if _is_credential(name, example):
            draft.notes.append(_("“%s” looks like a credential, so its value was not kept.") % name)
        draft.add_argument(name, _infer_schema(name, example), placement, required=example not in ("", None))


def _extract_graphql_operation(draft: ToolDraft, examples: Json, placement: Placement) -> Json:
    """Keep a GraphQL operation whole, and return the other fields.

    With variables, it is a fixed value. Without any, it is a default that the model can adapt.
    """
    if not isinstance(query := examples.get("query"), str) or not GRAPHQL.match(query):
        return examples
    operation = {name: examples[name] for name in ("query", "operationName") if name in examples}
    for name, value in operation.items():
        if re.search(r"\$\w+\s*:", query):
            draft.config.setdefault("filled", []).append({"place": placement["place"], "name": name, "value": value})
        elif isinstance(value, str):
            draft.add_argument(name, {"type": "string", "default": value}, placement, required=False)
    return {name: example for name, example in examples.items() if name not in operation}


def _parse_pairs(pairs: list[tuple[str, str]]) -> Json:
    """Repeated names, and names such as tag[], are arrays."""
    values: dict[str, list[Any]] = {}
    for name, text in pairs:
        is_number = NUMBER.fullmatch(text) and not credentials.is_secret(name, text)
        values.setdefault(name, []).append(NumericText(text) if is_number else BOOLEANS.get(text, text))
    return {
        name: examples if len(examples) > 1 or name.endswith("[]") else examples[0] for name, examples in values.items()
    }


def _is_credential(name: str, example: Any) -> bool:
    return not isinstance(example, NumericText) and credentials.is_secret(name, example)


def _infer_schema(name: str, example: Any, depth: int = MAX_DEPTH) -> Json:
    if example is None or not depth:
        return {}
    if isinstance(example, NumericText):
        return _infer_schema("", example.text) | {"type": ["string", "number"]}
    # One whole number does not show that fractions are invalid.
    schema: Json = {"type": "number" if type(example) is int else VALUE_TYPES[type(example)]}
    if _is_credential(name, example):
        return schema
    if isinstance(example, list):
        schema["items"] = _infer_schema(name, _merge_examples(example), depth - 1)
    elif isinstance(example, dict):
        properties = {key: _infer_schema(key, value, depth - 1) for key, value in example.items()}
        schema |= {"properties": properties} if properties else {}
    elif example != "" and not VARIABLE.fullmatch(str(example)):
        text = strict_json.dumps(example)
        schema["description"] = f"For example: {text[:MAX_EXAMPLE_LENGTH]}{'…' if text[MAX_EXAMPLE_LENGTH:] else ''}"
    return schema


def _merge_examples(items: list[Any]) -> Any:
    """Return one example that represents all `items`, or None if their types differ."""
    types = set(map(type, items))
    if types == {dict}:
        keys = dict.fromkeys(key for item in items for key in item)
        return {key: _merge_examples([item[key] for item in items[:20] if key in item]) for key in keys}
    return items[0] if len(types) == 1 or types == {int, float} else None
