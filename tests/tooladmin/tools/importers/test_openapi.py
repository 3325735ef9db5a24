import json

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from chat.llm import schemas
from chat.llm.dialect import Dialect
from tests.tools.support import validate_call
from tooladmin.tools.importers import build_preview

TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
FORM = "application/x-www-form-urlencoded"


def build_ref(name, section="schemas"):
    return {"$ref": f"#/components/{section}/{name}"}


def build_object(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def build_parameter(name, location="query", schema=TEXT, **extra_fields):
    return {"name": name, "in": location, "schema": schema, **extra_fields}


def build_body(schema, media_type="application/json"):
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


def build_document(paths, **extra_fields):
    return json.dumps({"openapi": "3.0.3", "paths": paths, **extra_fields})


def import_tool(paths, base_url="https://api.test", **extra_fields):
    preview = build_preview(build_document(paths, **extra_fields), base_url=base_url)
    assert preview.skipped == []
    (tool,) = preview.tools
    return tool


def import_post_tool(schema, base_url="https://api.test", media_type="application/json", **schemas):
    return import_tool({"/things": {"post": build_body(schema, media_type)}}, base_url, components={"schemas": schemas})


def accepts_arguments(imported_tool, arguments):
    return hasattr(validate_call(imported_tool.definition, arguments), "arguments")


async def test_recursive_schema_is_truncated_and_repeated_schema_is_complete(server, send_call):
    user = build_object("name", name=TEXT, age=INTEGER)
    folder = build_object(
        children={"type": "array", "items": build_ref("Folder")}, owner=build_ref("User"), editor=build_ref("User")
    )
    tool = import_post_tool(build_ref("Folder"), server.url, Folder=folder, User=user)
    fields = tool.definition.parameters["properties"]
    assert fields["owner"] == fields["editor"] == fields["children"]["items"]["properties"]["owner"] == user
    tree = {"children": [{"children": [{"children": [{"owner": {"name": "A"}}]}]}]}
    assert json.loads((await send_call(tool, tree)).body) == tree


async def test_all_of_is_merged(server, send_call):
    base = build_object("id", "name", id=INTEGER | {"readOnly": True}, name=TEXT)
    tool = import_post_tool(
        {"allOf": [build_ref("Base"), build_object("size", size=INTEGER, name={"maxLength": 3})]}, server.url, Base=base
    )
    assert tool.definition.parameters == build_object("name", "size", name=TEXT | {"maxLength": 3}, size=INTEGER)
    assert json.loads((await send_call(tool, {"name": "A", "size": 2})).body) == {"name": "A", "size": 2}


async def test_one_of_accepts_only_its_branches(server, send_call):
    tool = import_post_tool({"oneOf": [build_object("card", card=TEXT), build_object("iban", iban=TEXT)]}, server.url)
    assert not accepts_arguments(tool, {"cash": 1})
    assert json.loads((await send_call(tool, {"iban": "PT50"})).body) == {"iban": "PT50"}


def test_each_branch_retains_its_constraints():
    cat, dog = (
        build_object("kind", kind={"const": "cat"}, age=INTEGER),
        build_object("kind", "age", kind={"const": "dog"}, age=TEXT),
    )
    tool = import_post_tool({"oneOf": [cat, dog]})
    assert accepts_arguments(tool, {"kind": "cat"}) and accepts_arguments(tool, {"kind": "dog", "age": "old"})
    assert not accepts_arguments(tool, {"kind": "dog"}) and not accepts_arguments(tool, {"kind": "cat", "age": "old"})
    assert accepts_arguments(import_post_tool({"oneOf": [cat, TEXT]}), {"body": "text"})


def test_parent_schema_that_references_its_subtypes_terminates():
    pet = build_object("kind", kind=TEXT) | {"oneOf": [build_ref("Cat")]}
    tool = import_post_tool(build_ref("Pet"), Pet=pet, Cat={"allOf": [build_ref("Pet"), build_object(lives=INTEGER)]})
    assert accepts_arguments(tool, {"kind": "cat", "lives": 9})
    assert not accepts_arguments(tool, {"kind": "cat", "lives": "nine"})


@pytest.mark.parametrize(
    ("document_fields", "base_url", "url"),
    [
        ({"servers": [{"url": "v1"}]}, "http://b.test", "http://b.test/v1/api/a"),
        ({"servers": [{"url": "./v1/"}]}, "http://b.test/", "http://b.test/v1/api/a"),
        ({"servers": [{"url": "/v1"}]}, "http://b.test/api", "http://b.test/api/api/a"),
        ({"servers": [{"url": "/v1"}, {"url": "http://a.test/v2"}]}, "", "http://a.test/v2/api/a"),
        ({}, "http://b.test/api", "http://b.test/api/a"),
        ({"openapi": "2.0", "host": "a.test", "basePath": "/v1"}, "http://b.test", "http://b.test/v1/api/a"),
        ({"openapi": "2.0", "host": "http://a.test/", "basePath": "v1"}, "", "http://a.test/v1/api/a"),
    ],
)
def test_server_path_prefix_appears_once(document_fields, base_url, url):
    assert import_tool({"/api/a": {"get": {}}}, base_url, **document_fields).definition.config["url"] == url


def test_replaced_server_path_is_reported_in_note():
    tool = import_tool({"/a": {"get": {}}}, "http://b.test", servers=[{"url": "https://a.test/v1"}])
    assert tool.definition.config["url"] == "http://b.test/a" and "/v1" in tool.notes[0]


@pytest.mark.parametrize(
    "flow", [{"flows": {"clientCredentials": {"tokenUrl": "/token"}}}, {"flow": "application", "tokenUrl": "/token"}]
)
async def test_client_credentials_are_exchanged_for_token(server, send_call, flow):
    schemes = {"securitySchemes": {"person": {"type": "openIdConnect"}, "app": {"type": "oauth2", **flow}}}
    security = [{"person": []}, {"app": ["read", "write"]}]
    tool = import_tool({"/a": {"get": {}}}, server.url + "/v1", security=security, components=schemes)
    server.responses.append(web.json_response({"access_token": "issued"}))
    assert (await send_call(tool, secret="u:p")).headers["Authorization"] == "Bearer issued"
    token_request = server.requests[0]
    assert (token_request.target, token_request.headers["Authorization"]) == ("/token", "Basic dTpw")
    assert token_request.body == b"grant_type=client_credentials&scope=read+write"


def test_names_are_deterministic_valid_and_unique():
    operation_ids = ["x" * 69 + "a", "x" * 69 + "b", "pets.list all", "same", "same", "найти", "удалить"]
    paths = {f"/{index}": {"get": {"operationId": name}} for index, name in enumerate(operation_ids)} | {
        "/rooms/{id}": {"get": {}}
    }
    first_names, second_names = (
        [tool.definition.name for tool in build_preview(build_document(paths), base_url="http://a.test").tools]
        for _ in "12"
    )
    assert first_names == second_names and len(set(first_names)) == 8
    assert {"pets_list_all", "same", "same_2", "get_rooms_id"} < set(first_names)


async def test_operation_parameters_override_inherited_parameters(server, send_call):
    path_item = {
        "parameters": [build_ref("Id", "parameters"), build_parameter("limit"), build_parameter("X-Team", "header")],
        "get": {
            "parameters": [
                build_parameter("limit", schema=INTEGER),
                build_parameter("filter[name]"),
                build_parameter("id"),
            ]
        },
    }
    tool = import_tool(
        {"/rooms/{id}": path_item},
        server.url,
        components={"parameters": {"Id": build_parameter("id", "path", INTEGER)}},
    )
    request = await send_call(tool, {"id": 7, "limit": 5, "X-Team": "red", "filter_name": "a b", "query_id": "q"})
    assert (request.target, request.headers["X-Team"]) == ("/rooms/7?limit=5&filter%5Bname%5D=a%20b&id=q", "red")


@pytest.mark.parametrize(
    ("required", "arguments", "expected"),
    [
        ([], {}, {"size": 2}),
        (["name"], {}, {"size": 2, "name": "a"}),
        (["name"], {"body_name": "b"}, {"size": 2, "name": "b"}),
    ],
)
async def test_path_argument_is_repeated_only_in_a_body_that_requires_it(
    server, send_call, required, arguments, expected
):
    operation = {
        "parameters": [build_parameter("name", "path")],
        **build_body(build_object(*required, name=TEXT, size=INTEGER)),
    }
    tool = import_tool({"/rooms/{name}": {"put": operation}}, server.url)
    request = await send_call(tool, {"name": "a", "size": 2} | arguments)
    assert (request.target, json.loads(request.body)) == ("/rooms/a", expected)


@pytest.mark.parametrize(
    ("serialization", "query"),
    [({}, "tag=a&tag=b"), ({"explode": False}, "tag=a,b"), ({"style": "pipeDelimited"}, "tag=a%7Cb")],
)
async def test_query_array_is_serialized_by_style(server, send_call, serialization, query):
    tags = build_parameter("tag", schema={"type": "array", "items": TEXT}, **serialization)
    request = await send_call(import_tool({"/a": {"get": {"parameters": [tags]}}}, server.url), {"tag": ["a", "b"]})
    assert request.target == f"/a?{query}"


@pytest.mark.parametrize(
    ("schema", "media_type", "arguments", "expected_body"),
    [
        ({"type": "array", "items": INTEGER}, "application/json", {"body": [1, 2]}, b"[1, 2]"),
        (TEXT, "text/plain", {"body": "hello"}, b"hello"),
        (build_object(a=TEXT), "application/xml", {"body": "<a/>"}, b"<a/>"),
        (build_object(a=TEXT), "application/merge-patch+json", {"a": "b"}, b'{"a": "b"}'),
        (build_object(a=TEXT), FORM, {"a": "b c"}, b"a=b%20c"),
    ],
)
async def test_body_is_sent_in_declared_media_type(server, send_call, schema, media_type, arguments, expected_body):
    request = await send_call(import_post_tool(schema, server.url, media_type), arguments)
    assert (request.body, request.headers["Content-Type"]) == (expected_body, media_type)


@pytest.mark.parametrize(
    ("server", "options", "url"),
    [
        (None, {"source_url": "https://a.test/docs/api.json"}, "https://a.test/x"),
        ({"url": "/v3"}, {"source_url": "https://a.test/docs/api.json"}, "https://a.test/v3/x"),
        ({"url": "/v3"}, {"base_url": "https://b.test/"}, "https://b.test/v3/x"),
        ({"url": "/v3"}, {"base_url": "https://b.test/v4"}, "https://b.test/v4/x"),
        ({"url": "https://a.test/v3"}, {"base_url": "https://b.test"}, "https://b.test/x"),
        ({"url": "https://{zone}.a.test/", "variables": {"zone": {"default": "eu"}}}, {}, "https://eu.a.test/x"),
    ],
)
def test_url_is_resolved_from_server_base_url_and_source_url(server, options, url):
    (tool,) = build_preview(build_document({"/x": {"get": {}}}, servers=[server] if server else []), **options).tools
    assert tool.definition.config["url"] == url


def test_document_without_server_requires_base_url():
    preview = build_preview(build_document({"/x": {"get": {}}}))
    assert preview.needs_base_url and not preview.tools
    assert "base URL" in preview.skipped[0].reason


async def test_nullable_and_untyped_fields_are_accepted_here_and_by_providers(server, send_call):
    schema = build_object(
        a=TEXT | {"nullable": True, "enum": ["x"]}, b={"type": ["array", "null"]}, c={"description": "Any"}
    )
    tool = import_post_tool(schema, server.url)
    arguments = {"a": None, "b": None, "c": 5}
    assert json.loads((await send_call(tool, arguments)).body) == arguments
    for protocol in ("chat_completions", "responses", "messages"):
        Draft202012Validator.check_schema(schemas.simplify_schema(tool.definition.parameters, protocol, Dialect()))
    basic = schemas.simplify_schema(tool.definition.parameters, "chat_completions", Dialect(schema_rules="basic"))
    assert [field["type"] for field in basic["properties"].values()] == ["string", "array", "string"]


def test_invalid_keywords_are_normalized():
    fields = {
        "a": {"type": "int", "minimum": 0, "exclusiveMinimum": True, "default": "5", "required": True},
        "b": {"type": "string", "enum": [1, 2], "pattern": "(", "xml": {}},
    }
    tool = import_post_tool(build_object("c", **fields))
    expected_a, expected_b = (
        {"type": "integer", "exclusiveMinimum": 0, "default": 5, "x-server-default": True},
        {"type": "string", "enum": ["1", "2"]},
    )
    assert tool.definition.parameters == build_object("a", "c", a=expected_a, b=expected_b, c={})
    assert len(tool.notes) == 2


@pytest.mark.parametrize(
    ("scheme", "target", "header"),
    [
        ({"type": "http", "scheme": "Bearer"}, "/a", ("Authorization", "Bearer u:p")),
        ({"type": "http", "scheme": "basic"}, "/a", ("Authorization", "Basic dTpw")),
        ({"type": "oauth2", "flows": {}}, "/a", ("Authorization", "Bearer u:p")),
        ({"type": "apiKey", "in": "header", "name": "X-Key"}, "/a", ("X-Key", "u:p")),
        ({"type": "apiKey", "in": "cookie", "name": "sid"}, "/a", ("Cookie", "sid=u:p")),
        ({"type": "apiKey", "in": "query", "name": "key"}, "/a?key=u%3Ap", ("Authorization", None)),
    ],
)
async def test_secret_is_sent_according_to_security_scheme(server, send_call, scheme, target, header):
    tool = import_tool(
        {"/a": {"get": {}}}, server.url, security=[{"s": []}], components={"securitySchemes": {"s": scheme}}
    )
    request = await send_call(tool, secret="u:p")
    assert (request.target, request.headers.get(header[0])) == (target, header[1])


def test_operations_share_a_secret_unless_they_are_public():
    paths = {"/a": {"get": {}, "post": {}, "head": {"security": []}}}
    schemes = {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}
    get, post, head = build_preview(
        build_document(paths, security=[{"key": []}], components=schemes), base_url="https://a.test"
    ).tools
    assert get.secret == post.secret and get.secret.name == get.definition.config["secret"] == "a_test_key"
    assert head.secret is None


@pytest.mark.parametrize(
    ("operation", "reason"),
    [
        (build_body({"type": "string", "format": "binary"}, "application/octet-stream"), "uploads a file"),
        (
            build_body(build_object("f", f={"type": "string", "format": "binary"}, n=TEXT), "multipart/form-data"),
            "uploads a file",
        ),
        (build_body({"$ref": "other.yaml#/Thing"}), "other.yaml#/Thing"),
        (build_body({"$ref": "#/paths/~1a/post/requestBody/content/application~1json/schema"}), "circle"),
        ({"parameters": [build_parameter("sid", "cookie", required=True)]}, "cookie"),
    ],
)
def test_operation_is_skipped_with_its_reason_and_the_rest_import(operation, reason):
    preview = build_preview(build_document({"/a": {"post": operation, "get": {}}}), base_url="https://a.test")
    assert [tool.definition.name for tool in preview.tools] == ["get_a"]
    assert preview.skipped[0].name == "post_a" and reason in preview.skipped[0].reason


def test_reference_expansion_is_bounded():
    levels = {
        f"L{index}": build_object(**{f"f{field_index}": build_ref(f"L{index + 1}") for field_index in range(9)})
        for index in range(30)
    }
    tool = import_post_tool(build_ref("L0"), **levels, L30=TEXT)
    assert len(json.dumps(tool.definition.parameters)) < 50_000
    assert "deep" in tool.notes[0]


async def test_swagger_2_operations_are_converted(server, send_call):
    document = f"""
swagger: 2.0
host: {server.url.removeprefix("http://")}
basePath: /v2/
schemes: [http]
paths:
  /pets:
    post:
      parameters:
        - {{name: tag, in: query, type: array, items: {{type: string}}}}
        - {{name: pet, in: body, schema: {{$ref: "#/definitions/Pet"}}}}
    put:
      parameters:
        - {{name: name, in: formData, type: string, required: true}}
        - {{name: photo, in: formData, type: file}}
definitions:
  Pet: {{properties: {{name: {{type: string}}}}}}
"""
    post, put = build_preview(document).tools
    request = await send_call(post, {"tag": ["a", "b"], "name": "Rex"})
    assert (request.target, json.loads(request.body)) == ("/v2/pets?tag=a,b", {"name": "Rex"})
    assert (await send_call(put, {"name": "Rex"})).body == b"name=Rex"
    assert put.definition.parameters == build_object("name", name=TEXT) and "photo" in put.notes[0]


KEYS = """
    $ref allOf oneOf items properties required type enum default minimum pattern additionalProperties nullable
    schema content application/json name in style explode parameters requestBody security servers url variables
"""
STRING_VALUES = [
    "",
    "#",
    "#/components/schemas/A",
    "array",
    "object",
    "query",
    "path",
    "body",
    "formData",
    "{",
    "\ud800",
]
ARBITRARY_VALUES = st.recursive(
    st.sampled_from([None, True, -1, 1.5, *STRING_VALUES]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=8,
)


@given(st.sampled_from(["2.0", "3.1.0"]), ARBITRARY_VALUES, ARBITRARY_VALUES, ARBITRARY_VALUES)
def test_any_document_gives_tools_or_reasons(version, operation, schema, extra):
    path_item = {
        "get": operation,
        "post": build_body(schema) | {"parameters": [extra]},
        "put": build_body(build_ref("A")),
    }
    document = build_document(
        {"/a/{b}": path_item}, openapi=version, components={"schemas": {"A": schema}}, servers=extra
    )
    preview = build_preview(document, source_url="https://a.test/api.json")
    assert len(preview.tools) + len(preview.skipped) == 3


def test_parameter_location_is_case_insensitive():
    tool = import_tool({"/a": {"get": {"parameters": [build_parameter("q", "Query")]}}})
    assert tool.definition.config["arguments"] == {"q": {"place": "query"}}


COLORS = {"type": "array", "items": TEXT}
POINT = build_object(x=INTEGER, y=INTEGER)


@pytest.mark.parametrize(
    ("style", "explode", "expected_array", "expected_object"),
    [
        ("simple", False, "a,b", "x,1,y,2"),
        ("simple", True, "a,b", "x=1,y=2"),
        ("label", False, ".a,b", ".x,1,y,2"),
        ("label", True, ".a.b", ".x=1.y=2"),
        ("matrix", False, ";c=a,b", ";p=x,1,y,2"),
        ("matrix", True, ";c=a;c=b", ";x=1;y=2"),
    ],
)
async def test_path_and_header_values_are_serialized_by_style(
    server, send_call, style, explode, expected_array, expected_object
):
    parameters = [
        build_parameter("c", "path", COLORS, style=style, explode=explode),
        build_parameter("p", "path", POINT, style=style, explode=explode),
        build_parameter("h", "header", POINT, explode=explode),
    ]
    tool = import_tool({"/{c}/{p}": {"get": {"parameters": parameters}}}, server.url)
    request = await send_call(tool, {"c": ["a", "b"], "p": {"x": 1, "y": 2}, "h": {"x": 1}})
    assert request.target == f"/{expected_array}/{expected_object}"
    assert request.headers["h"] == ("x=1" if explode else "x,1")


async def test_allow_reserved_cannot_add_a_query_parameter(server, send_call):
    tool = import_tool({"/": {"get": {"parameters": [build_parameter("q", allowReserved=True)]}}}, server.url)
    assert (await send_call(tool, {"q": "a/b:c%20d&e=#"})).target == "/?q=a/b:c%20d%26e%3D%23"


@pytest.mark.parametrize(
    ("version", "media_type", "encoding", "expected"),
    [
        ("3.1.0", "multipart/form-data", {}, b'name="p"\r\nContent-Type: application/json\r\n\r\n{"x": 1}'),
        ("3.1.0", "multipart/form-data", {"contentType": "application/geo+json"}, b"Type: application/geo+json"),
        ("3.1.0", "multipart/form-data", {"style": "form"}, b'name="x"\r\n\r\n1'),
        ("3.1.0", "multipart/form-data", {"style": "pipeDelimited"}, b'name="p"\r\n\r\nx|1'),
        ("3.0.3", "multipart/form-data", {"style": "form"}, b'{"x": 1}'),
        ("3.0.3", FORM, {"style": "form"}, b"x=1"),
        ("3.0.3", FORM, {"contentType": "application/json"}, b"p=%7B%22x%22%3A%201%7D"),
    ],
)
async def test_body_field_follows_its_encoding(server, send_call, version, media_type, encoding, expected):
    content = {media_type: {"schema": build_object(p=POINT), "encoding": {"p": encoding}}}
    tool = import_tool({"/": {"post": {"requestBody": {"content": content}}}}, server.url, openapi=version)
    assert expected in (await send_call(tool, {"p": {"x": 1}})).body


@pytest.mark.parametrize(
    "schema",
    [build_object("name", name=TEXT, size=INTEGER), {"oneOf": [build_object("name", name=TEXT, size=INTEGER)]}],
)
async def test_optional_body_can_be_omitted(server, send_call, schema):
    tool = import_tool(
        {"/": {"post": {"requestBody": {"content": {"application/json": {"schema": schema}}}}}}, server.url
    )
    assert (await send_call(tool, {})).body == b""
    assert accepts_arguments(tool, {"name": "A"}) and not accepts_arguments(tool, {"size": 1})


async def test_optional_credential_is_sent(server, send_call):
    components = {"securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}}}
    tool = import_tool({"/": {"get": {"security": [{}, {"key": []}]}}}, server.url, components=components)
    assert (await send_call(tool, secret="k-123456")).headers["X-Key"] == "k-123456"


async def test_query_method_is_read_only_and_other_methods_are_reported(server, send_call):
    path_item = {"query": build_body(build_object(q=TEXT)), "additionalOperations": {"COPY": {}}}
    preview = build_preview(build_document({"/rooms": path_item}, openapi="3.2.0"), base_url=server.url)
    request = await send_call(preview.tools[0], {"q": "a"})
    assert (request.method, request.body, preview.tools[0].definition.read_only) == ("QUERY", b'{"q": "a"}', True)
    assert "COPY" in preview.skipped[0].reason


async def test_merge_patch_is_preferred_and_json_patch_takes_operations(server, send_call):
    json_patch = {"application/json-patch+json": {"schema": {"type": "object"}}}
    content = json_patch | {"application/merge-patch+json": {"schema": {"type": "object"}}}
    tool = import_tool({"/": {"patch": {"requestBody": {"content": content}}}}, server.url)
    assert (await send_call(tool, {"body": {"a": 1}})).headers["Content-Type"] == "application/merge-patch+json"
    tool = import_tool({"/": {"patch": {"requestBody": {"content": json_patch}}}})
    assert accepts_arguments(tool, {"body": [{"op": "remove", "path": "/a"}]}) and not accepts_arguments(
        tool, {"body": {"a": 1}}
    )


def test_truncated_schema_retains_required_properties():
    tool = import_post_tool(
        build_ref("Node"), Node=build_object("name", name=TEXT, size=INTEGER, parent=build_ref("Node"))
    )
    assert accepts_arguments(tool, {"name": "a", "parent": {"name": "b", "parent": {"name": "c", "size": 1}}})
    assert not accepts_arguments(tool, {"name": "a", "parent": {"name": "b", "parent": {"size": 1}}})


def test_renamed_parameters_stay_distinguishable():
    tool = import_tool(
        {"/": {"get": {"parameters": [build_parameter(name) for name in ("sent", "sent<", "sent>=", "$top")]}}}
    )
    properties = tool.definition.parameters["properties"]
    assert list(properties) == ["sent", "sent_lt", "sent_gte", "top"] and "$top" in properties["top"]["description"]


@pytest.mark.parametrize("has_one_of", [True, False])
def test_discriminator_values_select_the_subtype(has_one_of):
    pet = build_object("kind", kind=TEXT) | {"discriminator": {"propertyName": "kind", "mapping": {"cat": "Cat"}}}
    schemas = {
        "Pet": pet | ({"oneOf": [build_ref("Cat"), build_ref("Dog")]} if has_one_of else {}),
        "Cat": {"allOf": [build_ref("Pet"), build_object("lives", lives=INTEGER)]},
        "Dog": {"allOf": [build_ref("Pet"), build_object("breed", breed=TEXT)]},
    }
    tool = import_post_tool(build_ref("Pet"), **schemas)
    assert accepts_arguments(tool, {"kind": "cat", "lives": 9}) and accepts_arguments(
        tool, {"kind": "Dog", "breed": "pug"}
    )
    assert not accepts_arguments(tool, {"kind": "Cat", "lives": 9}) and not accepts_arguments(
        tool, {"kind": "cat", "breed": "pug"}
    )
    assert import_post_tool(build_ref("Cat"), **schemas).definition.parameters["properties"]["kind"]["enum"] == ["cat"]
    assert tool.definition.parameters["properties"]["kind"]["enum"] == ["cat", "Dog"]


async def test_default_from_the_document_is_not_sent(server, send_call):
    tool = import_tool({"/": {"patch": build_body(build_object(name=TEXT, size=INTEGER | {"default": 1}))}}, server.url)
    assert json.loads((await send_call(tool, {"name": "A"})).body) == {"name": "A"}
