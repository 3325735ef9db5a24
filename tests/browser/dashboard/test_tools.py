import json

import pytest
from playwright.sync_api import expect

from chat.models import Tool
from tests.support.provider import MockCall, MockReply, ToolResponse
from tests.tooladmin.tools.support import build_openapi_document, create_assistant, create_tool
from tooladmin.common import persistence, versions
from tooladmin.tools.services import ToolSerializer

COUNT_CLICKS = "addEventListener('mousedown', () => sessionStorage.clicks = +(sessionStorage.clicks ?? 0) + 1, true)"


@pytest.fixture
def script(model_server):
    return model_server.create_script()


def click_button(page, name):
    page.get_by_role("button", name=name).click()


def get_schema(page):
    return json.loads(page.locator("#id_parameters").input_value())


def get_row(page, name):
    return page.locator(f'[data-step="properties.{name}"]')


def test_from_a_pasted_curl_command_to_a_call_in_chat_in_six_clicks_or_fewer(open_page, admin, script):
    create_assistant(admin, script)
    script.tool_responses["/orders"] = ToolResponse({"open": 3})
    script.add(
        lambda request: MockReply(calls=[MockCall(request.body["tools"][0]["function"]["name"], {"status": "open"})])
    )
    script.add(MockReply("Three are open."))
    page = open_page(admin, "/dashboard/tools/", permissions=["clipboard-read", "clipboard-write"])
    page.add_init_script(COUNT_CLICKS)
    page.reload()
    command = f"curl '{script.api_url}/orders?status=new' -H 'Authorization: Bearer shop-token-1'"
    page.evaluate("text => navigator.clipboard.writeText(text)", command)

    page.get_by_role("link", name="Import", exact=True).click()
    expect(page.locator("#document")).to_be_focused()
    page.wait_for_load_state()
    page.keyboard.press("ControlOrMeta+V")
    click_button(page, "Add the ticked tools")
    page.get_by_role("link", name="Chat with Helper").click()
    page.locator("#message").click()
    page.keyboard.type("How many orders are open?")
    page.locator("#send").click()

    expect(page.locator(".reply").last).to_contain_text("Three are open.")
    [tool_request] = script.tool_requests
    assert (tool_request.arguments, tool_request.headers["authorization"]) == (
        {"status": "open"},
        "Bearer shop-token-1",
    )
    assert json.loads(script.last.get_texts("result")[0]) == {"open": 3}
    assert 0 < int(page.evaluate("sessionStorage.clicks")) <= 6


def test_a_tool_is_built_tested_tried_and_published(open_page, admin, script):
    assistant = create_assistant(admin, script)
    script.tool_responses["/rooms/7"] = ToolResponse({"name": "Attic"})
    script.add(MockReply(calls=[MockCall("get_room", {"id": 7})]))
    page = open_page(admin, "/dashboard/tools/new/")
    page.locator("#id_name").fill("get_room")
    page.locator("#id_http-url").fill(script.api_url + "/rooms/{id}")
    click_button(page, "Declare id")
    get_row(page, "id").get_by_label("Type").select_option("integer")
    page.locator("#id_http-auth_type").select_option("bearer")
    page.locator("#id_http-secret_value").fill("room-token")
    page.get_by_text("Headers and other values").click()
    for name in ("dropped", "who"):
        click_button(page, "Add a value")
        page.locator(".config-row").last.get_by_label("Name", exact=True).fill(name)
    page.locator(".config-row").last.get_by_label("Source").select_option("email")
    page.locator(".config-row").first.get_by_role("button", name="Remove").click()

    page.locator("#arguments").get_by_placeholder("integer").fill("7")
    click_button(page, "Run test")
    expect(page.locator("#outcome")).to_contain_text("Attic")
    expect(page.locator("#outcome")).to_contain_text("Bearer [secret]")
    assert script.tool_requests[0].arguments == {"who": admin.email}
    assert not Tool.objects.exists()

    page.get_by_role("tab", name="Try with a model").click()
    page.get_by_label("What a user might ask").fill("What is room 7?")
    click_button(page, "Ask the model")
    click_button(page, "Put these arguments in the test")
    assert json.loads(page.locator("#id_argument-raw").input_value()) == {"id": 7}

    click_button(page, "Publish")
    expect(page.get_by_text("Published v1")).to_be_visible()
    assert versions.get_latest_version(assistant).tools == [Tool.objects.get().pk]


def test_builder_preserves_unknown_schema_keywords(open_page, admin):
    preserved_properties = {
        "big": {"type": "integer", "maximum": 2**63 - 1, "multipleOf": 0.5},
        "__proto__": {"type": ["string", "null"], "enum": ["1", None], "x-note": {"a": 1}},
        "either": {"anyOf": [{"$ref": "#/$defs/thing"}, {"type": "null"}]},
        "anything": True,
    }
    root_keywords = {"type": "object", "$defs": {"thing": {"type": "string"}}, "additionalProperties": False}
    page = open_page(admin, "/dashboard/tools/new/")
    page.get_by_role("tab", name="JSON Schema").click()
    page.locator("#id_parameters").fill(
        json.dumps(root_keywords | {"properties": preserved_properties | {"old": {}}, "required": ["old"]})
    )
    page.get_by_role("tab", name="Builder").click()
    expect(get_row(page, "either")).to_contain_text("anyOf")

    get_row(page, "old").get_by_label("Parameter name").fill("rooms")
    get_row(page, "rooms").get_by_label("Type").select_option("array")
    item = get_row(page, "rooms").locator("[data-step=items]")
    item.get_by_label("Type").select_option("object")
    item.get_by_role("button", name="Add a parameter").click()
    page.keyboard.type("floor")
    floor = get_row(page, "floor")
    floor.get_by_label("Required").check()
    floor.get_by_text("Allowed values, default").click()
    floor.get_by_label("Allowed values, one a line").fill("1\n2")
    floor.get_by_label("Default").fill("1")
    floor.get_by_label("Type").select_option("integer")
    floor.get_by_label("Minimum").fill("0")

    built_properties = {"floor": {"type": "integer", "enum": [1, 2], "default": 1, "minimum": 0}}
    rooms = {"type": "array", "items": {"type": "object", "properties": built_properties, "required": ["floor"]}}
    assert get_schema(page) == root_keywords | {
        "properties": preserved_properties | {"rooms": rooms},
        "required": ["rooms"],
    }
    floor.get_by_label("Maximum").fill("many")
    expect(floor.locator(".problem")).to_contain_text("maximum")
    get_row(page, "rooms").get_by_role("button", name="Remove the parameter").first.click()
    assert get_schema(page) == root_keywords | {"properties": preserved_properties}


def open_builder(open_page, admin, **properties):
    page = open_page(admin, "/dashboard/tools/new/")
    page.locator("#id_name").fill("find_rooms")
    page.locator("#id_http-url").fill("http://127.0.0.1:9/rooms")
    page.get_by_role("tab", name="JSON Schema").click()
    page.locator("#id_parameters").fill(json.dumps({"type": "object", "properties": properties}))
    page.get_by_role("tab", name="Builder").click()
    return page


def test_duplicate_parameter_name_blocks_the_save(open_page, admin):
    page = open_builder(open_page, admin, city={"type": "string"})
    click_button(page, "Add a parameter")
    page.keyboard.type("city")
    assert list(get_schema(page)["properties"]) == ["city", "parameter"]
    click_button(page, "Publish")
    expect(page.get_by_label("Parameter name").last).to_be_focused()
    page.get_by_label("Parameter name").last.fill("city_code")
    with page.expect_navigation():
        click_button(page, "Publish")
    assert list(Tool.objects.get().versions.get().parameters["properties"]) == ["city", "city_code"]


def test_type_change_keeps_the_schema_satisfiable(open_page, admin):
    size = {"type": "string", "enum": ["s", "2"], "default": "s", "maxLength": 1}
    page = open_builder(open_page, admin, size=size)
    item = {"type": "string", "enum": ["s", "2"], "maxLength": 1}
    for type_name, expected in [
        ("array", {"type": "array", "default": ["s"], "items": item}),
        ("integer", {"type": "integer", "enum": [2]}),
        ("boolean", {"type": "boolean"}),
        ("string", size),
    ]:
        get_row(page, "size").get_by_label("Type").first.select_option(type_name)
        assert get_schema(page)["properties"]["size"] == expected


def test_typed_default_replaces_the_default_of_the_api(open_page, admin):
    page = open_builder(open_page, admin, dry_run={"type": "boolean", "default": False, "x-server-default": True})
    hint = get_row(page, "dry_run").get_by_text("The API applies this default")
    expect(hint).to_be_visible()
    get_row(page, "dry_run").get_by_label("Default").fill("true")
    expect(hint).to_be_hidden()
    assert get_schema(page)["properties"]["dry_run"] == {"type": "boolean", "default": True}


def test_typing_during_a_slow_check_is_checked_afterwards(open_page, admin):
    page = open_page(admin, f"/dashboard/tools/{create_tool(admin).pk}/")
    expect(page.locator("#declarations pre").first).to_be_attached()
    blocked_routes = []
    page.route("**/check/", lambda route: blocked_routes.append(route), times=1)
    with page.expect_request("**/check/"):
        page.locator("#id_description").fill("First.")
    page.locator("#id_name").fill("not a name")
    page.wait_for_timeout(500)  # longer than the debounce delay
    blocked_routes[0].continue_()
    expect(page.locator("#id_name")).to_have_attribute("aria-invalid", "true")


def test_placement_follows_parameter_rename_and_removal(open_page, admin):
    rules = {"q": {"place": "header"}, "debug": {"place": "query"}}
    config = {"method": "GET", "url": "http://127.0.0.1:9/", "arguments": rules}
    tool = create_tool(admin, config=config, parameters={"type": "object", "properties": {"q": {}, "debug": {}}})
    page = open_page(admin, f"/dashboard/tools/{tool.pk}/")
    get_row(page, "q").get_by_label("Parameter name").press("End")
    page.keyboard.type("uery\n")
    get_row(page, "debug").get_by_role("button", name="Remove the parameter").click()
    click_button(page, "Publish")
    expect(page.get_by_text("Published v2")).to_be_visible()
    assert versions.get_latest_version(tool).config["arguments"] == {"query": {"place": "header", "name": "q"}}


def test_rejected_save_locates_the_error_and_preserves_input(open_page, admin):
    tool = create_tool(admin)
    page = open_page(admin, f"/dashboard/tools/{tool.pk}/")
    schema = page.locator("#id_parameters").input_value()
    page.locator("#id_description").fill("Mine.")
    page.get_by_role("tab", name="JSON Schema").click()
    page.locator("#id_parameters").fill('{\n  "type" "object"\n}')
    click_button(page, "Publish")
    expect(page.locator("[data-problems=parameters]")).to_contain_text("Line 2, column 10")
    page.locator("[data-problems=parameters]").get_by_role("button", name="Show me").click()
    assert page.locator("#id_parameters").evaluate("area => area.selectionStart") == 11

    page.locator("#id_parameters").fill(schema)
    persistence.save_instance(ToolSerializer, admin, {"description": "Theirs."}, tool)
    click_button(page, "Publish")
    expect(page.locator("#conflict")).to_contain_text("Theirs.")
    page.get_by_label("Use my value").check()
    click_button(page, "Publish")
    expect(page.get_by_text("Published v3")).to_be_visible()
    assert versions.get_latest_version(tool).description == "Mine."


def test_selected_tools_are_imported_after_entering_the_base_url(open_page, admin):
    page = open_page(admin, "/dashboard/tools/import/")
    file = {
        "name": "api.json",
        "mimeType": "application/json",
        "buffer": json.dumps(build_openapi_document("", 3)).encode(),
    }
    page.get_by_label("Or choose a file").set_input_files(file)
    expect(page.get_by_label("Address of the API")).to_be_focused()
    page.keyboard.type("http://127.0.0.1:9\n")
    click_button(page, "Untick all")
    page.get_by_label("Filter").fill("things1")
    page.get_by_role("button", name="Tick all", exact=True).click()
    click_button(page, "Add the ticked tools (1)")
    expect(page.get_by_text("1 tool is ready.")).to_be_visible()
    assert Tool.objects.get().published.config["url"] == "http://127.0.0.1:9/things1/{id}"
