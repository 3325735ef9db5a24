"""The wire formats. Each package owns its URL, headers, request body and response reader."""

from chat.llm.formats import chat_completions, messages, responses

FORMATS = {"chat_completions": chat_completions.FORMAT, "responses": responses.FORMAT, "messages": messages.FORMAT}
