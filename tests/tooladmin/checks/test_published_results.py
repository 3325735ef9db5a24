"""A check's displayed result describes what is published, and an evaluation's totals never change."""

import pytest

from chat.conversations import services as conversations
from tests.support.provider import MockError, MockReply
from tests.tooladmin.checks.conftest import build_weather_call


@pytest.fixture
def get_status(client, admin):
    client.force_login(admin)

    def get_status():
        page = client.get("/dashboard/checks/").text
        [status] = [label for label in ("Passed", "Failed", "Changed since", "Not run yet") if label in page]
        return status

    return get_status


def patch_resource(check_scenario, path, **fields):
    response = check_scenario.client.patch(f"/api/{path}/", fields)
    assert response.status_code == 200, response.json()


@pytest.mark.parametrize("changed_object", ["tool", "assistant", "model"])
def test_publishing_an_evaluated_fix_shows_its_result(chat, check_scenario, get_status, changed_object):
    check_scenario.create_check(chat.run)
    assert get_status() == "Not run yet"
    chat.script.default = lambda request: build_weather_call() if b"corrected" in request.raw else MockReply("No idea.")
    if changed_object == "tool":
        check_scenario.save_draft(chat.tool, description="corrected")
        check_scenario.run_evaluation(tool=chat.tool.pk)
    elif changed_object == "assistant":
        check_scenario.save_draft(chat.assistant, system_prompt="corrected")
        check_scenario.run_evaluation(assistant=chat.assistant.pk, assistant_version=2)
    else:
        check_scenario.run_evaluation(provider=chat.provider.pk, model="corrected")
        check_scenario.save_draft(chat.assistant, model="corrected")
    assert get_status() == "Failed"
    patch_resource(
        check_scenario,
        f"tools/{chat.tool.pk}" if changed_object == "tool" else f"assistants/{chat.assistant.pk}",
        publish=True,
    )
    assert get_status() == "Passed"


def test_a_result_is_outdated_while_the_check_or_the_configuration_differs(chat, check_scenario, get_status):
    check = check_scenario.create_check(chat.run)
    chat.script.default = build_weather_call()
    check_scenario.run_evaluation()
    patch_resource(check_scenario, f"checks/{check['id']}", name="Renamed")
    assert get_status() == "Passed"
    for path, field, changed, original in [
        (f"checks/{check['id']}", "arguments", {"city": "Tomsk"}, {"city": "Omsk"}),
        (f"tools/{chat.tool.pk}", "description", "Changed.", chat.tool.published.description),
        (f"assistants/{chat.assistant.pk}", "system_prompt", "Changed.", chat.assistant.published.system_prompt),
    ]:
        patch_resource(check_scenario, path, **{field: changed})
        assert get_status() == "Changed since", field
        patch_resource(check_scenario, path, **{field: original})
        assert get_status() == "Passed", field


@pytest.mark.parametrize("deleted", ["conversation", "check"])
def test_deletion_keeps_the_totals_of_a_past_evaluation(chat, check_scenario, client, admin, deleted):
    check = check_scenario.create_check(chat.run)
    chat.script.default = lambda request: build_weather_call("Tomsk" if b"rival" in request.raw else "Omsk", cost=0.25)
    check_scenario.wait_for_results(
        evaluation_id := check_scenario.start_evaluation(provider=chat.provider.pk, model="rival")
    )
    summary = check_scenario.get_evaluation(evaluation_id)["summary"]
    assert (summary["outcomes"], sum(summary["costs"].values())) == ({"broken": 1}, 0.5)
    if deleted == "conversation":
        conversations.delete_conversation(chat.conversation)
    else:
        check_scenario.client.delete(f"/api/checks/{check['id']}/")
    assert check_scenario.get_evaluation(evaluation_id)["summary"] == summary
    client.force_login(admin)
    page = client.get(f"/dashboard/checks/evaluations/{evaluation_id}/").text
    assert "Deleted check" in page and "msk" not in page
    assert "msk" not in str(check_scenario.wait_for_results(evaluation_id))
    assert "1 → 0 / 1" in client.get("/dashboard/checks/evaluations/").text


def test_resuming_adds_to_the_cost_of_the_first_execution(chat, check_scenario):
    check_scenario.create_check(chat.run, expect="text", text="snow")
    chat.script.add(build_weather_call(cost=0.25), MockError(400, "Bad request"), MockReply("Snow.", cost=0.5))
    check_scenario.wait_for_results(evaluation_id := check_scenario.start_evaluation())
    check_scenario.client.post(f"/api/evaluations/{evaluation_id}/resume/")
    assert check_scenario.wait_for_results(evaluation_id)[0]["trials"][0]["cost"] == 0.75


def test_selected_checks_run_together_except_those_of_a_retired_assistant(
    chat, create_chat, check_scenario, client, admin
):
    other = create_chat(MockReply("Hi."))
    check_ids = [
        check_scenario.create_check(chat.run)["id"],
        check_scenario.create_check(other.send_and_wait("Hello there"))["id"],
    ]
    check_scenario.client.delete(f"/api/assistants/{other.assistant.pk}/")
    chat.script.default = build_weather_call()
    client.force_login(admin)
    dialog = client.post("/dashboard/checks/bulk/", {"action": "run", "ids": check_ids, "confirmed": "yes"})
    assert "<dt>Hello there</dt>" in dialog.text
    [evaluation] = check_scenario.client.get("/api/evaluations/").json()["results"]
    assert [(result["check"], result["outcome"]) for result in check_scenario.wait_for_results(evaluation["id"])] == [
        (check_ids[0], "passed")
    ]
