import json

import pytest
from django.contrib.auth.models import Group
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given, settings
from hypothesis import strategies as st

from chat.models import Secret, Tool
from chat.tools.examples import EXAMPLES
from tests.tooladmin.tools.support import CITY_SCHEMA, build_form_data, create_assistant, create_tool, get_editor_errors
from tooladmin.common import versions
from tooladmin.tools import assignments, catalog
from tooladmin.tools.forms.kinds import CONFIG_FORMS
from tooladmin.tools.services import to_serializer_data

NEW_URL, CHECK_URL = "/dashboard/tools/new/", "/dashboard/tools/check/"


def get_tool_url(tool):
    return f"/dashboard/tools/{tool.pk}/"


def build_new_tool_data(admin_session, **changes):
    defaults = {"name": "weather", "http__url": "http://127.0.0.1:9/{city}", "parameters": json.dumps(CITY_SCHEMA)}
    return build_form_data(admin_session.get(NEW_URL), **defaults | changes)


def resave_tool(admin_session, tool, **changes):
    return admin_session.post(get_tool_url(tool), build_form_data(admin_session.get(get_tool_url(tool)), **changes))


def assert_form_round_trip(admin_session, tool):
    original = versions.get_latest_version(tool).definition
    response = resave_tool(admin_session, tool)
    assert "HX-Redirect" in response, get_editor_errors(response)
    assert to_serializer_data(versions.get_latest_version(tool).definition) == to_serializer_data(original)


def test_a_new_tool_is_published_and_given_to_an_assistant_in_one_step(admin_session, admin, script):
    assistant, staff = create_assistant(admin, script), Group.objects.create(name="Staff")
    response = admin_session.post(NEW_URL, build_new_tool_data(admin_session, groups=staff.pk, publish="true"))
    tool = Tool.objects.get()
    assistant.refresh_from_db()
    assert response["HX-Redirect"] == get_tool_url(tool)
    assert tool.published.config == {"method": "GET", "url": "http://127.0.0.1:9/{city}"}
    assert (assistant.published.tools, list(tool.groups.all())) == ([tool.pk], [staff])


def test_kind_without_a_form_is_configured_as_json(admin_session, monkeypatch):
    monkeypatch.delitem(CONFIG_FORMS, "web")
    parameters = json.dumps({"type": "object", "properties": {"url": {"type": "string"}}, "required": ["url"]})
    data = build_new_tool_data(admin_session, kind="web", parameters=parameters, web__config='{"trusted_hosts": 1}')
    assert "trusted_hosts" in get_editor_errors(admin_session.post(NEW_URL, data))["web-config"].message

    config = {"trusted_hosts": ["example.test"]}
    admin_session.post(NEW_URL, data | {"web-config": json.dumps(config), "publish": "true"})
    tool = Tool.objects.get()
    assert tool.published.config == config
    assert json.loads(build_form_data(admin_session.get(get_tool_url(tool)))["web-config"]) == config


def test_draft_does_not_change_the_published_version(admin_session, admin):
    tool = create_tool(admin)
    resave_tool(admin_session, tool, description="Better.", publish="false")
    tool.refresh_from_db()
    assert (tool.published.description, versions.get_latest_version(tool).description) == ("The weather.", "Better.")
    assert list(admin_session.get("/dashboard/tools/?state=draft&q=better").context["rows"]) == [tool]


def test_a_save_changes_only_the_assistants_that_the_admin_changed(admin_session, admin, script):
    tool = create_tool(admin)
    create_assistant(admin, script, "Old", tools=[tool.pk])
    other_assistant = create_assistant(admin, script, "Other")
    form = build_form_data(admin_session.get(get_tool_url(tool)), assistants=[])
    assignments.assign_tools(admin, [tool], other_assistant)
    admin_session.post(get_tool_url(tool), form)
    assert assignments.get_assistants(tool) == [other_assistant]


def test_a_tool_that_starts_to_write_needs_approval(admin_session, admin):
    tool = create_tool(admin)
    resave_tool(admin_session, tool, http__method="DELETE")
    assert (versions.get_latest_version(tool).read_only, versions.get_latest_version(tool).needs_approval) == (
        False,
        True,
    )


@pytest.mark.parametrize(
    ("changes", "field", "expected_message"),
    [
        ({"name": "no spaces"}, "name", "Latin letters"),
        ({"name": "nul\0"}, "name", "Null characters"),
        ({"http__url": "ftp://example.test/"}, "http-url", "must start with http"),
        ({"http__select": "items[["}, "http-select", "JMESPath"),
        ({"http__auth_type": "header", "http__secret_value": "s3cret"}, "http-auth_name", "required"),
        ({"http__auth_type": "bearer"}, "http-secret_value", "needs a secret"),
        ({"parameters": '{\n  "type": "object",\n}'}, "parameters", "Line"),
        ({"parameters": "[" * 100_000}, "parameters", "nested more than"),
        ({"timeout_seconds": "-1"}, "timeout_seconds", "above 0"),
        ({"kind": "sql", "sql__database": "mysql://db/x"}, "sql-database", "postgresql://"),
        ({"kind": "web", "web__trusted_hosts": "a/b"}, "web-trusted_hosts", "Write a host"),
        ({"http__filled__TOTAL_FORMS": "x"}, "http-filled", "ManagementForm"),
        ({"assistants": "9" * 30}, "assistants", "list of values" if connection.vendor == "sqlite" else "valid choice"),
        ({"kind": "shell"}, "kind", "valid choice"),
    ],
)
@pytest.mark.parametrize("path", [NEW_URL, CHECK_URL])
def test_validation_error_is_attached_to_its_field(admin_session, path, changes, field, expected_message):
    assert (
        expected_message
        in get_editor_errors(admin_session.post(path, build_new_tool_data(admin_session, **changes)))[field].message
    )
    assert not Tool.objects.exists()


def test_schema_error_has_a_json_path_and_placeholder_is_listed_as_undeclared(admin_session):
    schema = '{"type": "object", "properties": {"city": {"type": "text"}}}'
    assert (
        get_editor_errors(admin_session.post(CHECK_URL, build_new_tool_data(admin_session, parameters=schema)))[
            "parameters"
        ].json_path
        == "properties.city.type"
    )
    assert get_editor_errors(admin_session.post(CHECK_URL, build_new_tool_data(admin_session, parameters="")))[
        "http-url"
    ].undeclared == ("city",)


def test_duplicate_name_is_reported_only_for_other_tools(admin_session, admin):
    tool = create_tool(admin)
    assert (
        "already in use"
        in get_editor_errors(admin_session.post(CHECK_URL, build_new_tool_data(admin_session)))["name"].message
    )
    assert not get_editor_errors(admin_session.post(CHECK_URL, build_form_data(admin_session.get(get_tool_url(tool)))))


def test_warnings_and_previews_depend_on_provider_dialects(admin_session, admin, script):
    create_assistant(admin, script, "Strict", dialect={"schema_rules": "basic"})
    schema = {"type": "object", "properties": {"city": {"type": "string", "const": "Omsk"}}}
    context = admin_session.post(CHECK_URL, build_new_tool_data(admin_session, parameters=json.dumps(schema))).context
    assert "Add a description" in context["warnings"][0]
    assert "Strict's provider refuses properties.city.const" in context["warnings"][-1]
    assert json.loads(context["previews"]["Messages"])["input_schema"] == schema
    assert '"const"' not in context["previews"]["Strict's provider (Chat Completions)"]


def test_a_secret_is_stored_never_shown_and_not_moved_without_being_entered(admin_session):
    admin_session.post(
        NEW_URL, build_new_tool_data(admin_session, http__auth_type="bearer", http__secret_value="hunter2-token")
    )
    tool = Tool.objects.get()
    assert Secret.load_for_tool(tool.published.definition)["weather_secret"].value == "hunter2-token"
    assert "hunter2" not in admin_session.get(get_tool_url(tool)).text
    response = resave_tool(admin_session, tool, http__url="http://127.0.0.1:10/{city}")
    assert "Enter it again" in get_editor_errors(response)["http-secret_value"].message


@pytest.mark.parametrize("key", EXAMPLES)
def test_form_round_trips_every_example(admin_session, admin, key):
    for tool in catalog.add_example(admin, key):
        assert_form_round_trip(admin_session, tool)


WORDS = st.text('ab é,"<&', min_size=1, max_size=4)
PLACEMENTS = st.fixed_dictionaries(
    {"place": st.sampled_from(["query", "body"])},
    optional={
        "name": WORDS,
        "explode": st.booleans(),
        "brackets": st.booleans(),
        "delimiter": st.sampled_from([" ", "|", "\t"]),
    },
)
VALUES = st.one_of(WORDS, st.sampled_from(["", "1", "a\nb", 1, 1.5, 2**63, None, False, [1, "a"], {"a": {}}]))
FILLED = st.builds(
    dict.__or__,
    st.fixed_dictionaries({"place": st.sampled_from(["query", "body"]), "name": WORDS}),
    st.fixed_dictionaries({"value": VALUES}) | st.fixed_dictionaries({"caller": st.sampled_from(["id", "email"])}),
)
AUTH = st.sampled_from(
    [
        {"type": "bearer"},
        {"type": "header", "name": "Authorization", "prefix": "Token "},
        {"type": "query", "name": "key"},
        {"type": "basic", "username": "ann"},
        {"type": "oauth", "token_url": "http://127.0.0.1:9/token", "client_id": "app", "scope": "read write"},
    ]
)


@settings(max_examples=25)
@given(
    arguments=st.dictionaries(WORDS, PLACEMENTS, min_size=1, max_size=3),
    filled=st.lists(FILLED, min_size=1, max_size=3),
    auth=AUTH,
    body=st.sampled_from(["form", "multipart"]),
    safety_flags=st.tuples(st.booleans(), st.booleans()),
)
def test_form_round_trips_any_http_config(admin_session, admin, arguments, filled, auth, body, safety_flags):
    config = {"method": "POST", "url": "http://127.0.0.1:9/", "body": body, "content_type": "a/b", "select": "a.\nb"}
    tool = create_tool(
        admin,
        name=f"tool_{Tool.objects.count()}",
        description=" Two\nlines ",
        parameters={"type": "object", "properties": {name: {"maximum": 2**63} for name in arguments}},
        config=config | {"arguments": arguments, "filled": filled, "auth": auth, "secret": "key"},
        secret_value="value",
        read_only=safety_flags[0],
        needs_approval=safety_flags[1],
        timeout_seconds=2.5,
    )
    assert_form_round_trip(admin_session, tool)


def test_list_query_count_is_constant(admin_session, admin):
    def count_queries():
        with CaptureQueriesContext(connection) as captured:
            admin_session.get("/dashboard/tools/")
        return len(captured)

    create_tool(admin)
    baseline_count = count_queries()
    for index in range(55):
        create_tool(admin, name=f"tool_{index}")
    assert count_queries() == baseline_count
    assert len(admin_session.get("/dashboard/tools/?page=2").context["rows"]) == 6
    assert not admin_session.get("/dashboard/tools/?kind=sql&count=²&q=%00").context["rows"]


@pytest.mark.parametrize(
    "path", ["", "new/", "check/", "test/", "try/", "import/", "mcp/", "ready-made/", "1/", "1/review/"]
)
def test_tool_pages_require_admin(client, outsider, reviewer, path):
    assert client.get(f"/dashboard/tools/{path}").status_code == 302
    for user in (outsider, reviewer):
        client.force_login(user)
        assert client.get(f"/dashboard/tools/{path}").status_code == 403
        assert client.post(f"/dashboard/tools/{path}").status_code == 403


EDGE_CASE_VALUES = [
    "",
    "\0",
    "-1",
    "9" * 30,
    "1e999",
    "{",
    "null",
    "[]",
    "é" * 300,
    "http://[",
    "sql",
    "python",
    "web",
    "mcp",
    "on",
]


@settings(max_examples=60)
@given(data=st.data())
def test_edge_case_values_cause_no_server_error(admin_session, data):
    form = build_new_tool_data(
        admin_session, signature="", tool="", assistants=[], baseline="", groups=[], http__filled__TOTAL_FORMS=1
    )
    form |= {f"http-filled-0-{name}": "" for name in ("place", "name", "source", "value", "DELETE")}
    form |= data.draw(st.dictionaries(st.sampled_from(sorted(form)), st.sampled_from(EDGE_CASE_VALUES), max_size=4))
    for path in (CHECK_URL, NEW_URL, "/dashboard/tools/try/"):
        assert admin_session.post(path, form).status_code in (200, 422)
