"""MCP servers that return what the SDK's own server would not."""

import json
import sys
from base64 import b64encode

import pytest
from aiohttp import web

from chat.tools.definition import Status
from chat.tools.mcp_discovery import discover_tools
from chat.tools.results import BINARY_OMITTED_MESSAGE
from tests.tools.support import abort_connection, call_tool

VALID_TOOL = {"name": "book", "description": "Books a room.", "inputSchema": {"type": "object"}}
HANDSHAKE = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "rooms", "version": "1"}}
STDIO_SERVER = f"""
import json, sys
results = {{"initialize": {HANDSHAKE}, "tools/list": {{"tools": [{VALID_TOOL}]}}}}
print("Starting.")
for message in map(json.loads, sys.stdin):
    while message["method"] == "tools/call":
        sys.stdout.write("x" * 65536)
    if "id" in message:
        result = results.get(message["method"])
        body = {{"result": result}} if result else {{"error": {{"code": -32601, "message": "Unknown method."}}}}
        print(json.dumps({{"jsonrpc": "2.0", "id": message["id"]}} | body), flush=True)
"""


async def discover_mock_tools(http_server, call_response=None, tools=(VALID_TOOL,), use_events=False):
    """`call_response` is the JSON text of the response's `result` or `error` member, or a handler."""

    async def handle_message(request):
        message = json.loads(await request.read() or "{}")
        if "id" not in message:
            return web.Response(status=202)
        member = {
            "initialize": f'"result": {json.dumps(HANDSHAKE)}',
            "tools/list": f'"result": {json.dumps({"tools": tools})}',
            "tools/call": call_response,
        }.get(message["method"], '"error": {"code": -32601, "message": "Unknown method."}')
        if not isinstance(member, str):
            return await member(request) if callable(member) else member
        text = f'{{"jsonrpc": "2.0", "id": {json.dumps(message["id"])}, {member}}}'
        if use_events:
            return web.Response(text=f"event: message\ndata: {text}\n\n", content_type="text/event-stream")
        return web.Response(text=text, content_type="application/json")

    http_server.responses = [handle_message] * 20
    return await discover_tools({"url": http_server.url}, {})


async def test_invalid_tools_do_not_affect_a_valid_one(http_server):
    invalid_tools = [
        VALID_TOOL | {"name": "empty", "inputSchema": {}},
        VALID_TOOL | {"name": "hints", "annotations": []},
        {"name": "bare"},
        None,
    ]
    discovery = await discover_mock_tools(http_server, '"result": {"content": []}', [*invalid_tools, VALID_TOOL])
    assert [name for name, _ in discovery.skipped] == ["empty", "hints", "bare", "?"]
    assert discovery.skipped[0][1].endswith("field: inputSchema.type.")
    assert [(await call_tool(tool)).status for tool in discovery.tools] == [Status.OK]


@pytest.mark.parametrize("use_events", [False, True])
async def test_structured_content_follows_the_text_with_exact_numbers(http_server, use_events):
    structured = '{"rooms": ["A", "B"], "total": 12345678901234567.89}'
    response = f'"result": {{"content": [{{"type": "text", "text": "Found 2."}}], "structuredContent": {structured}}}'
    [tool] = (await discover_mock_tools(http_server, response, use_events=use_events)).tools
    assert (await call_tool(tool)).result == f"Found 2.\n{structured}"


async def test_each_type_of_content_block_is_represented(http_server):
    csv = {"uri": "a.csv", "mimeType": "text/csv; charset=cp1251", "blob": b64encode("Зал".encode("cp1251")).decode()}
    content = [
        {"type": "text", "text": json.dumps({"name": "Зал"})},
        {"type": "resource", "resource": csv},
        {"type": "resource", "resource": {"uri": "a.pdf", "blob": b64encode(b"%PDF-1.4").decode()}},
        {"type": "resource_link", "uri": "b.txt", "name": "B"},
        {"type": "image", "mimeType": "image/png", "data": "AAAA"},
        {"type": "hologram"},
    ]
    result = {"content": content, "structuredContent": {"name": "Зал"}}
    [tool] = (await discover_mock_tools(http_server, f'"result": {json.dumps(result)}')).tools
    assert (await call_tool(tool)).result.splitlines() == [
        '{"name": "Зал"}',
        "[resource: a.csv, text/csv; charset=cp1251]",
        "Зал",
        f"[resource: a.pdf. {BINARY_OMITTED_MESSAGE}]",
        "[link to a resource: B, b.txt]",
        f"[image: image/png. {BINARY_OMITTED_MESSAGE}]",
        f"[hologram: . {BINARY_OMITTED_MESSAGE}]",
    ]


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        *[(f'"error": {{"code": {code}, "message": "No."}}', Status.FAILED) for code in (-32600, -32601, -32602)],
        *[(web.Response(status=code), Status.FAILED) for code in (400, 403, 404, 429)],
        ('"error": {"code": -32603, "message": "Crashed."}', Status.OUTCOME_UNKNOWN),
        ('"result": {"content": [', Status.OUTCOME_UNKNOWN),
        *[(web.Response(status=code), Status.OUTCOME_UNKNOWN) for code in (202, 502)],
        (abort_connection, Status.OUTCOME_UNKNOWN),
    ],
)
async def test_status_of_a_write(http_server, response, expected):
    [tool] = (await discover_mock_tools(http_server, response)).tools
    outcome = await call_tool(tool)
    assert outcome.status == expected and "pydantic" not in outcome.result


async def test_endless_stdio_output_is_rejected(settings):
    settings.TOOLCHAT_MCP_SERVERS = {"rooms": {"command": sys.executable, "args": ["-c", STDIO_SERVER]}}
    [tool] = (await discover_tools({"server": "rooms"}, {})).tools
    outcome = await call_tool(tool)
    assert outcome.status == Status.OUTCOME_UNKNOWN and "too large" in outcome.result
