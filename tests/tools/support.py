"""Helpers that define and call a tool, and a loopback server that records its requests."""

import asyncio
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import pytest
from aiohttp import web

from chat.core import http_client
from chat.core.field_errors import group_by_field
from chat.tools import pipeline
from chat.tools.definition import CallContext, Caller, Credential, DefinitionError, Outcome
from chat.tools.validation import build_definition, get_secret_origin

ALICE = Caller(7, "Алиса", "alice@example.org")


def build_object_schema(*names, **schemas):
    return {"type": "object", "properties": {name: {} for name in names} | schemas}


def build_tool(kind="http", parameters=None, **fields):
    defaults = {"name": "tool", "description": "Does a thing.", "config": {"method": "GET", "url": "http://api.test/"}}
    return build_definition(
        kind=kind, parameters=build_object_schema() if parameters is None else parameters, **defaults | fields
    )


def get_definition_errors(*args, **fields):
    with pytest.raises(DefinitionError) as raised:
        build_tool(*args, **fields)
    return {field: " ".join(messages) for field, messages in group_by_field(raised.value.errors).items()}


def validate_call(tool, arguments):
    return pipeline.validate_call(
        tool.name, arguments if isinstance(arguments, str) else json.dumps(arguments), {tool.name: tool}
    )


async def call_tool(tool, arguments=None, secret=None, origin=None, caller=ALICE):
    validated_call = validate_call(tool, arguments or {})
    if isinstance(validated_call, Outcome):
        return validated_call
    secrets = {"key": Credential(origin or get_secret_origin(tool), secret)} if secret else {}
    return await pipeline.execute_call(validated_call, CallContext(caller, "call-1", secrets))


@dataclass
class RecordedRequest:
    method: str
    target: str  # the raw request target
    headers: dict
    body: bytes


@dataclass
class RecordingServer:
    """`responses` is a queue of responses or async request handlers. When it is empty, the server returns 200."""

    url: str = ""
    responses: list = field(default_factory=list)
    requests: list = field(default_factory=list)

    @property
    def last_request(self):
        return self.requests[-1]

    async def handle_request(self, request):
        self.requests.append(RecordedRequest(request.method, request.raw_path, request.headers, await request.read()))
        response = self.responses.pop(0) if self.responses else web.json_response({"ok": True})
        return await response(request) if callable(response) else response


@asynccontextmanager
async def run_recording_server(ssl_context=None):
    server = RecordingServer()
    runner = web.ServerRunner(web.Server(server.handle_request, handler_cancellation=True, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=ssl_context).start()
    server.url = f"{'https' if ssl_context else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield server
    finally:
        await http_client.close_clients()
        await runner.cleanup()


async def never_respond(request):
    await asyncio.Event().wait()


async def abort_connection(request):
    request.transport.abort()
    return web.Response()


def build_redirect(location, status=302):
    return web.Response(status=status, headers={"Location": location})
