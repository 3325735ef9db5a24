"""What tool calls store counts towards their user's storage quota."""

from chat.conversations import services, storage_quota
from chat.core.limits import limits
from tests.support.chat_fixtures import build_weather_reply
from tests.support.provider import MockReply, ToolResponse


def test_tool_calls_fill_the_quota_and_deleting_frees_it(create_chat, monkeypatch):
    monkeypatch.setattr(limits, "user_storage_bytes", 400_000)
    chat = create_chat(
        build_weather_reply("Omsk"), build_weather_reply("Tomsk"), build_weather_reply("Perm"), MockReply("Done.")
    )
    chat.script.tool_responses["/weather"] = ToolResponse("word " * 50_000)
    chat.send_and_wait()

    first_call, second_call, third_call = chat.calls
    assert chat.statuses == ["ok", "ok", "denied"] and len(chat.script.tool_requests) == 2
    assert len(first_call.response) > 250_000 and second_call.response.endswith("characters are shown.]")
    assert second_call.result == first_call.result and "storage is full" in third_call.result
    services.delete_conversation(chat.conversation)
    assert storage_quota.get_used_bytes(chat.user.pk) == 0
