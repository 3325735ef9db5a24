from chat.models import Tool, ToolCall
from tests.support.provider import MockCall, MockReply
from tests.tooladmin.support import LoadedForm
from tests.tooladmin.tools.support import build_form_data
from tests.tooladmin.tools.test_editor import assert_form_round_trip
from tests.tools import mcp_server
from tests.tools.test_mcp import url  # noqa: F401
from tooladmin.common import versions

CONNECT_URL = "/dashboard/tools/mcp/"


def import_tools(admin_session, source, *tool_names):
    preview = admin_session.post(CONNECT_URL, source)
    selected_indexes = [
        index for index, candidate in enumerate(preview.context["candidates"]) if candidate.name in tool_names
    ]
    admin_session.post(CONNECT_URL, source | build_form_data(preview, take=selected_indexes))
    return [Tool.objects.get(name=name) for name in tool_names]


def call_tool(create_api_client, admin, tool, **arguments):
    return create_api_client(admin).post("/api/tools/test/", {"tool": tool.pk, "arguments": arguments}).json()["result"]


def test_selected_tools_share_the_entered_secret(admin_session, create_api_client, admin, url):  # noqa: F811
    source = {"mcp-url": url, "mcp-auth_type": "bearer", "mcp-secret_value": "mcp-token"}
    add_tool, whoami_tool = import_tools(admin_session, source, "add", "whoami")
    assert Tool.objects.count() == 2
    assert (
        call_tool(create_api_client, admin, add_tool, a=2, b=3),
        call_tool(create_api_client, admin, whoami_tool),
    ) == (
        "5",
        "Bearer [secret]",
    )
    assert_form_round_trip(admin_session, add_tool)
    assert admin_session.post(CONNECT_URL, source).context["selected_count"] == 1


def test_a_changed_definition_waits_for_review(admin_session, create_api_client, admin, url, monkeypatch):  # noqa: F811
    [add_tool] = import_tools(admin_session, {"mcp-url": url}, "add")
    review_url = f"/dashboard/tools/{add_tool.pk}/review/"
    assert "fingerprint" not in admin_session.get(review_url).context
    server_tool = mcp_server.server._tool_manager.get_tool("add")
    monkeypatch.setattr(server_tool, "description", "Multiplies.")
    monkeypatch.setattr(server_tool, "annotations", None)
    assert "until an admin has reviewed" in call_tool(create_api_client, admin, add_tool, a=2, b=3)
    assert admin_session.post(CONNECT_URL, {"mcp-url": url}).context["candidates"][0].changed

    response = admin_session.get(review_url)
    assert "Multiplies" in response.text
    monkeypatch.setattr(server_tool, "description", "Divides.")
    response = admin_session.post(review_url, build_form_data(response))
    assert "changed it again" in response.text
    admin_session.post(review_url, build_form_data(response))
    assert (
        versions.get_latest_version(add_tool).description,
        versions.get_latest_version(add_tool).needs_approval,
    ) == (
        "Divides.",
        True,
    )
    assert call_tool(create_api_client, admin, add_tool, a=2, b=3) == "5"


def test_the_list_marks_a_tool_whose_call_met_a_changed_definition(admin_session, create_chat, url):  # noqa: F811
    chat = create_chat(
        MockReply(calls=[MockCall("add", {})]),
        MockReply("It failed."),
        tool={
            "name": "add",
            "kind": "mcp",
            "parameters": {"type": "object"},
            "config": {"url": url, "tool": "add", "fingerprint": "an earlier one"},
            "read_only": True,
        },
    )
    assert "Review the change" not in admin_session.get("/dashboard/tools/").text
    chat.send_and_wait()
    assert "Review the change" in admin_session.get("/dashboard/tools/").text


def test_a_server_that_fails_is_reported(admin_session, script):
    assert "Address: The address must start" in admin_session.post(CONNECT_URL, {"mcp-url": "rooms"}).text
    assert admin_session.post(CONNECT_URL, {"mcp-url": script.api_url + "/not-mcp"}).status_code == 422


def test_discovered_tools_can_be_posted_as_they_are(create_api_client, admin, url):  # noqa: F811
    discovery = create_api_client(admin).post("/api/tools/discover/", {"config": {"url": url}}).json()
    assert [create_api_client(admin).post("/api/tools/", tool).status_code for tool in discovery["tools"]] == [201] * 3


def test_the_change_marker_clears_and_accepting_keeps_a_draft(admin_session, admin_api, create_chat, url):  # noqa: F811
    config = {"url": url, "tool": "add", "fingerprint": "an earlier one"}
    definition = {"name": "add", "kind": "mcp", "parameters": {"type": "object"}, "config": config, "read_only": True}
    chat = create_chat(MockReply(calls=[MockCall("add", {})]), MockReply("It failed."), tool=definition)
    chat.send_and_wait()
    path, version = f"tools/{chat.tool.pk}", chat.tool.published
    admin_api.patch(path, timeout_seconds=7, publish=False)
    LoadedForm(admin_session, f"{path}/review").save()
    tool = Tool.objects.get(pk=chat.tool.pk)
    draft = versions.get_latest_version(tool)
    assert (tool.published.timeout_seconds, draft.timeout_seconds) == (version.timeout_seconds, 7)
    assert tool.published.config == draft.config != config

    # A failed call of the published version, followed by the server undoing its change.
    ToolCall.objects.update(version=tool.published)
    assert "Review the change" in admin_session.get("/dashboard/tools/").text
    assert "Nothing has changed" in admin_session.get(f"/dashboard/{path}/review/").text
    assert "Review the change" not in admin_session.get("/dashboard/tools/").text
