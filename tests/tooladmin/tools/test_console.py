import json

import pytest

from chat.models import ToolVersion
from tests.support.provider import MockCall, MockError, MockReply, ToolResponse
from tests.tooladmin.tools.support import CITY_SCHEMA, build_form_data, create_assistant, create_tool
from tooladmin.tools.forms.arguments import ArgumentsForm

TOKEN = "stored-token-123"


def create_tool_with_secret(admin, script):
    config = {"method": "GET", "url": script.api_url + "/{city}", "secret": "key"}
    return create_tool(admin, config=config, secret_value=TOKEN)


def run_console_test(admin_session, tool, **changes):
    form = build_form_data(
        admin_session.get(f"/dashboard/tools/{tool.pk}/"), argument__raw='{"city": "Omsk"}', **changes
    )
    return admin_session.post("/dashboard/tools/test/", form)


def test_unsaved_edits_run_through_the_pipeline_with_the_secret_redacted(admin_session, admin, script):
    script.tool_responses["/Omsk"] = ToolResponse({"degrees": -20, "echo": TOKEN})
    response = run_console_test(admin_session, create_tool_with_secret(admin, script), http__select="degrees")
    outcome = response.context["outcome"]
    assert (outcome.status, outcome.result) == ("ok", "-20")
    assert "Bearer [secret]" in outcome.request
    assert TOKEN not in response.text
    assert script.tool_requests[0].headers["authorization"] == f"Bearer {TOKEN}"
    assert ToolVersion.objects.count() == 1


def test_a_stored_secret_does_not_follow_an_edited_origin(admin_session, create_api_client, admin, script):
    tool = create_tool(
        admin, config={"method": "GET", "url": "http://127.0.0.1:9/", "secret": "key"}, secret_value=TOKEN
    )
    assert (
        "another address"
        in run_console_test(admin_session, tool, http__url=script.api_url + "/x").context["outcome"].result
    )
    edits = {"config": {"method": "GET", "url": script.api_url + "/x", "secret": "key"}}
    payload = {"tool": tool.pk, "definition": edits, "arguments": {"city": "Omsk"}}
    assert create_api_client(admin).post("/api/tools/test/", payload).json()["status"] == "failed"
    assert not script.tool_requests
    assert (
        create_api_client(admin).post("/api/tools/test/", payload | {"secret_value": "typed-now"}).json()["status"]
        == "ok"
    )
    assert script.tool_requests[0].headers["authorization"] == "Bearer typed-now"


def test_arguments_that_break_the_schema_are_never_sent(create_api_client, admin, script):
    tool = create_tool_with_secret(admin, script)
    for arguments, status in (({"city": 5}, "schema_mismatch"), ("{", "invalid_json")):
        assert (
            create_api_client(admin)
            .post("/api/tools/test/", {"tool": tool.pk, "arguments": arguments})
            .json()["status"]
            == status
        )
    assert not script.tool_requests


def test_inputs_come_from_the_schema_and_keep_their_types():
    properties = {
        "zip": {"type": ["string", "null"]},
        "size": {"$ref": "#/$defs/size"},
        "mode": {"enum": ["1", 1]},
        "tags": {"type": "array", "items": {"type": "string"}},
        "raw": {"type": "boolean"},
        "left out": True,
    }
    schema = {"type": "object", "allOf": [{"properties": properties}], "$defs": {"size": {"type": "integer"}}}
    names = [field.html_name for field in ArgumentsForm(schema).get_input_fields()]
    form_data = dict(zip(names, ["12345", "7", '"1"', '["a"]', "false", ""], strict=True))
    arguments = json.loads(ArgumentsForm(schema, form_data).to_json())
    assert arguments == {"zip": "12345", "size": 7, "mode": "1", "tags": ["a"], "raw": False}


def test_trial_declares_the_edited_tool_with_the_assistants_tools_and_executes_none(admin_session, admin, script):
    tool, other_tool = create_tool_with_secret(admin, script), create_tool(admin, name="news")
    create_assistant(admin, script, tools=[tool.pk, other_tool.pk], system_prompt="Be brief.")
    script.add(MockReply(calls=[MockCall("forecast", {"city": "Omsk"}), MockCall("forecast", {})]))
    form = build_form_data(
        admin_session.get(f"/dashboard/tools/{tool.pk}/"), name="forecast", trial__prompt="Cold in Omsk?"
    )
    trial = admin_session.post("/dashboard/tools/try/", form).context["trial"]
    assert trial.chosen
    assert [(json.loads(call.arguments), bool(call.problem)) for call in trial.calls] == [
        ({"city": "Omsk"}, False),
        ({}, True),
    ]
    assert [declaration["function"]["name"] for declaration in script.last.body["tools"]] == ["forecast", "news"]
    assert (len(script.requests), script.last.system, script.tool_requests) == (1, "Be brief.", [])


def test_trial_api_reports_no_call_and_provider_error(create_api_client, admin, script):
    provider = create_assistant(admin, script).published.provider
    script.add(MockReply("No idea."), MockError(401, "Bad key"))
    definition = {
        "name": "w",
        "parameters": CITY_SCHEMA,
        "kind": "http",
        "config": {"method": "GET", "url": script.api_url},
    }
    payload = {"definition": definition, "prompt": "Hello", "provider": provider.pk, "model": "other"}
    no_call_result, error_result = (create_api_client(admin).post("/api/tools/try/", payload).json() for _ in range(2))
    assert (no_call_result["chosen"], no_call_result["text"], script.last.body["model"]) == (False, "No idea.", "other")
    assert "Bad key" in error_result["error"]


@pytest.mark.parametrize("path", ["import", "test", "try", "discover"])
def test_api_rejects_non_admins_and_invalid_bodies(create_api_client, client, admin, outsider, reviewer, path):
    url = f"/api/tools/{path}/"
    assert client.post(url).status_code == 401
    assert [create_api_client(user).post(url, {}).status_code for user in (outsider, reviewer)] == [403, 403]
    keys = ("document", "url", "tool", "definition", "arguments", "prompt", "assistant", "assistants", "config")
    values = (None, 10**30, "\0", "\ud800", [[]], {"kind": [], "config": 1, "url": 2}, True)
    for body in ([], "text", {}, *(dict.fromkeys(keys, value) for value in values)):
        assert (
            create_api_client(admin).post(url, json.dumps(body), content_type="application/json").status_code == 400
        ), body
