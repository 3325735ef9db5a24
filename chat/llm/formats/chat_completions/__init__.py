"""POST /chat/completions: the format of OpenAI's older API and of most other servers."""

from chat.llm.formats.base import WireFormat, build_bearer_headers
from chat.llm.formats.chat_completions import request
from chat.llm.formats.chat_completions.reader import ChatReader

FORMAT = WireFormat("chat/completions", build_bearer_headers, request.build_body, request.declare_tool, ChatReader)
