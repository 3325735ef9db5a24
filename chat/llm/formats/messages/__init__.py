"""POST /messages: the format of Anthropic's API, in which a message is a list of blocks."""

from chat.llm.formats.base import WireFormat
from chat.llm.formats.messages import request
from chat.llm.formats.messages.reader import MessagesReader

FORMAT = WireFormat("messages", request.build_headers, request.build_body, request.declare_tool, MessagesReader)
