import json

import pytest

from tooladmin.tools.importers import build_preview

SCHEMA = {"type": "object", "properties": {"city": {"type": "string", "title": "City"}}, "required": ["city"]}
NAME_AND_DESCRIPTION = {"name": "weather", "description": "The weather."}
OPENAI_TOOL = {"type": "function", "function": NAME_AND_DESCRIPTION | {"parameters": SCHEMA}}


@pytest.mark.parametrize(
    "document",
    [
        OPENAI_TOOL,
        [OPENAI_TOOL],
        {"model": "m", "tools": [OPENAI_TOOL]},
        [NAME_AND_DESCRIPTION | {"type": "function", "parameters": SCHEMA, "strict": True}],
        NAME_AND_DESCRIPTION | {"input_schema": SCHEMA},
        {"jsonrpc": "2.0", "result": {"tools": [NAME_AND_DESCRIPTION | {"inputSchema": SCHEMA}]}},
    ],
)
async def test_every_declaration_format_is_imported(server, send_call, document):
    (tool,) = build_preview(json.dumps(document), base_url=f"{server.url}/tools/").tools
    assert (tool.definition.description, tool.definition.parameters, tool.notes) == ("The weather.", SCHEMA, [])
    request = await send_call(tool, {"city": "Omsk"})
    assert (request.method, request.target, json.loads(request.body)) == ("POST", "/tools/weather", {"city": "Omsk"})


@pytest.mark.parametrize("extra_fields", [{}, {"parameters": None}, {"parameters": {}}])
async def test_tool_without_parameters_is_imported(server, send_call, extra_fields):
    (tool,) = build_preview(
        json.dumps({"type": "function", "function": {"name": "now"} | extra_fields}), base_url=server.url
    ).tools
    assert (await send_call(tool)).target == "/now"


def test_tool_json_requires_base_url():
    assert build_preview(json.dumps(OPENAI_TOOL)).needs_base_url


def test_nonstandard_schema_is_normalized_and_provider_tool_is_skipped():
    nonstandard_tool = {
        "name": "a.b",
        "parameters": {"type": "dict", "properties": {"n": {"type": "INT", "nullable": True}}},
    }
    preview = build_preview(json.dumps([nonstandard_tool, {"type": "web_search"}]), base_url="https://a.test")
    (tool,) = preview.tools
    assert (tool.definition.name, tool.definition.config["url"]) == ("a_b", "https://a.test/a.b")
    assert tool.definition.parameters == {"type": "object", "properties": {"n": {"type": ["integer", "null"]}}}
    assert preview.skipped[0].name == "web_search"


@pytest.mark.parametrize("parameters", ["city", {"city": "string"}, {"type": "array"}])
def test_tool_with_invalid_parameters_is_skipped_with_reason(parameters):
    preview = build_preview(json.dumps(NAME_AND_DESCRIPTION | {"parameters": parameters}), base_url="https://a.test")
    assert not preview.tools and "JSON" in preview.skipped[0].reason


async def test_tool_without_parameters_still_sends_json(server, send_call):
    [tool] = build_preview('{"type": "function", "name": "ping", "strict": true}', base_url=server.url).tools
    assert (await send_call(tool)).body == b"{}"
