"""The OpenAPI document, and the reference page that is rendered from it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils import translation
from django.views.decorators.http import require_safe
lazy from drf_spectacular.generators import SchemaGenerator

from chat.llm.parts import Json
from chat.web.rendering import markdown


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    type: str
    component: str = ""  # the name of the object that `type` refers to
    required: bool = False
    description: str = ""
    choices: tuple[object, ...] = ()


@dataclass(frozen=True, slots=True)
class Operation:
    id: str
    method: str
    path: str
    summary: str
    details: str
    parameters: list[Field]
    body_type: str
    body: list[Field]
    responses: list[Field]  # each field's name is an HTTP status


@cache
def get_document() -> Json:
    with translation.override("en"):
        return dict(SchemaGenerator().get_schema(public=True))


@require_safe
def show_schema(request: HttpRequest) -> HttpResponse:
    return JsonResponse(get_document())


@require_safe
def show_reference(request: HttpRequest) -> HttpResponse:
    components = get_document()["components"]["schemas"]
    sections = defaultdict(list)
    for path, operations in get_document()["paths"].items():
        for method, operation in operations.items():
            sections[operation["tags"][0]].append(_build_operation(method, path, operation, components))
    fields_by_component = {name: list(_build_fields(component)) for name, component in components.items()}
    return render(request, "api/reference.html", {"sections": sections.items(), "objects": fields_by_component.items()})


def _build_operation(method: str, path: str, operation: Json, components: Json) -> Operation:
    body_type, body = _get_first_content(operation.get("requestBody", {}))
    summary, _, details = operation.get("description", "").partition("\n\n")
    return Operation(
        id=operation["operationId"],
        method=method.upper(),
        path=path,
        summary=summary,
        details=markdown.render_markdown(details),
        parameters=[
            _build_field(parameter["name"], parameter | parameter["schema"], parameter.get("required", False))
            for parameter in operation.get("parameters", ())
            if parameter["in"] == "query"
        ],
        body_type=body_type,
        body=list(_build_fields(components.get(_get_component_name(body), body))),
        responses=[
            _build_field(status, _get_first_content(response)[1]) for status, response in operation["responses"].items()
        ],
    )


def _get_first_content(message: Json) -> tuple[str, Json]:
    return next(
        ((media_type, content["schema"]) for media_type, content in message.get("content", {}).items()), ("", {})
    )


def _build_fields(schema: Json) -> Iterator[Field]:
    for name, property_schema in schema.get("properties", {}).items():
        yield _build_field(name, property_schema, name in schema.get("required", ()))


def _build_field(name: str, schema: Json, required: bool = False) -> Field:
    choices = tuple(choice for choice in schema.get("enum", ()) if choice not in ("", None))
    # Drop the list of choices that drf-spectacular appends: the template renders `choices` itself.
    description = schema.get("description", "").partition("* `")[0].strip()
    return Field(name, _format_type(schema), _get_component_name(schema), required, description, choices)


def _get_alternatives(schema: Json) -> list[Json]:
    return [*schema.get("allOf", ()), *schema.get("oneOf", ()), *schema.get("anyOf", ())]


def _get_component_name(schema: Json) -> str:
    if "$ref" in schema:
        return str(schema["$ref"].rpartition("/")[2])
    return next(
        filter(None, map(_get_component_name, [schema["items"]] if "items" in schema else _get_alternatives(schema))),
        "",
    )


def _format_type(schema: Json) -> str:
    if "items" in schema:
        return f"{_format_type(schema['items']) or 'any'}[]"
    if alternatives := _get_alternatives(schema):
        return " | ".join(dict.fromkeys(filter(None, map(_format_type, alternatives))))
    json_type = _get_component_name(schema) or schema.get("type", "")
    if schema.get("format") in ("binary", "date", "date-time"):
        json_type = [schema["format"], *(["null"] if "null" in json_type else [])]
    return " | ".join(json_type) if isinstance(json_type, list) else str(json_type)
