"""POST /responses: a flat list of typed items, sent in full with each request and not stored by the provider."""

from chat.llm.formats.base import WireFormat, build_bearer_headers
from chat.llm.formats.responses import request
from chat.llm.formats.responses.reader import ResponsesReader

FORMAT = WireFormat("responses", build_bearer_headers, request.build_body, request.declare_tool, ResponsesReader)
