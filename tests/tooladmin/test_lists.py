"""The list component, through each list that uses it."""

import re

import pytest
from django.contrib.auth.models import Group, User
from django.db import connection
from django.test.utils import CaptureQueriesContext

from chat.models import Assistant, Tool
from tests.support.list_fixtures import create_row_in_every_list, create_tools
from tooladmin.common import lists
from tooladmin.models.audit import AuditEntry
from tooladmin.models.checks import Check

# Each list's destructive action, and the audit entry that it writes.
LISTS = {
    "tools": ("retire", "tool.retired"),
    "assistants": ("retire", "assistant.retired"),
    "providers": ("retire", "provider.retired"),
    "secrets": ("delete", "secret.deleted"),
    "users": ("delete", "user.deleted"),
    "groups": ("delete", "group.deleted"),
    "users/invitations": ("withdraw", "invitation.withdrawn"),
    "quotas": ("delete", "quota.deleted"),
    "checks": ("delete", "check.deleted"),
    "checks/evaluations": ("stop", "evaluation.stopped"),
}


@pytest.fixture(autouse=True)
def sign_in(client, admin):
    client.force_login(admin)


def get_rows(client, path, **query):
    return client.get(f"/dashboard/{path}/", query).context["rows"]


def count_queries(client, path):
    client.get(f"/dashboard/{path}/")
    with CaptureQueriesContext(connection) as queries:
        assert client.get(f"/dashboard/{path}/").status_code == 200
    return len(queries)


def apply_action(client, path, action, rows, **fields):
    data = {"action": action, "ids": [row.pk for row in rows], "confirmed": "yes", **fields}
    return client.post(f"/dashboard/{path}/bulk/", data)


def test_every_list_searches_cyrillic_in_any_case_and_sorts_by_each_column(client, admin):
    for name in ("ЗАКАЗЫ", "other"):
        create_row_in_every_list(admin, name)
    for path in LISTS:
        assert len(get_rows(client, path, q="other")) == 1, path
        assert len(get_rows(client, path, q="заказы")) == (2 if path == "tools" else 1), path
        assert "Nothing matches" in client.get(f"/dashboard/{path}/", {"q": ".* \0", "sort": "pk;", "page": "x"}).text
        for sort in re.findall(r'href="\?sort=-?(\w+)"', client.get(f"/dashboard/{path}/").text):
            ascending, descending = (get_rows(client, path, sort=prefix + sort) for prefix in ("", "-"))
            assert set(ascending) == set(descending) and ascending != descending, (path, sort)


def test_query_counts_do_not_depend_on_the_row_count(client, admin):
    create_row_in_every_list(admin, "first")
    expected = {path: count_queries(client, path) for path in LISTS}
    for index in range(5):
        create_row_in_every_list(admin, f"row{index}")
    create_tools([f"tool{index}" for index in range(200)])
    assert {path: count_queries(client, path) for path in LISTS} == expected


def test_pages_have_each_row_once_when_sort_values_are_equal(client):
    tools = create_tools([f"tool{index}" for index in range(120)])
    assert [row for page in (1, 2, 3) for row in get_rows(client, "tools", sort="kind", page=page)] == tools


@pytest.mark.parametrize("path", LISTS)
def test_a_bulk_action_is_audited_and_affects_only_the_selection(client, admin, path):
    action, audit_action = LISTS[path]
    for name in ("selected", "other"):
        create_row_in_every_list(admin, name)
    response = apply_action(client, path, action, get_rows(client, path, q="selected"))
    assert response["HX-Refresh"] == "true"
    assert AuditEntry.objects.filter(action=audit_action, actor=admin).count() == 1
    assert get_rows(client, path, q="other")
    assert action == "stop" or not get_rows(client, path, q="selected")


def test_an_action_on_all_matches_excludes_rows_created_after_confirmation(client):
    create_tools(["kept", *(f"old_{index}" for index in range(60))])
    dialog = client.post("/dashboard/tools/bulk/?q=old_", {"action": "retire", "all_matches": "on"})
    assert "and 52 more" in dialog.text and not Tool.objects.exclude(retired_at=None).exists()
    create_tools(["old_but_later"])
    apply_action(client, "tools", "retire", [], ids=dialog.context["row_ids"])
    assert [tool.name for tool in get_rows(client, "tools")] == ["kept", "old_but_later"]


def test_a_destructive_action_needs_confirmation(client):
    response = apply_action(client, "tools", "retire", create_tools(["orders"]), confirmed="")
    assert "Nobody can use them" in response.text and len(get_rows(client, "tools")) == 1


def test_tools_are_added_to_an_assistant_in_one_version(client, admin):
    create_row_in_every_list(admin, "support")
    tools, assistant = create_tools(["first", "second"]), Assistant.objects.get()
    for _ in range(2):
        apply_action(client, "tools", "assign", tools, target=assistant.pk)
    published = Assistant.objects.get().published
    assert (published.number, published.tools) == (2, [tool.pk for tool in tools])


def test_users_join_and_leave_a_group_and_keep_their_other_groups(client, admin):
    create_row_in_every_list(admin, "sales")
    user, group = User.objects.get(username="sales"), Group.objects.create(name="support")
    apply_action(client, "users", "add_to_group", [user, admin], target=group.pk)
    assert set(group.user_set.all()) == {user, admin} and user.groups.count() == 2
    apply_action(client, "users", "remove_from_group", [user], target=group.pk)
    assert [group.name for group in user.groups.all()] == ["sales"]


def test_rejected_rows_are_named_and_the_others_are_changed(client, admin):
    groups = [Group.objects.create(name=name) for name in ("<b>used</b>", "unused")]
    create_tools(["payroll"])[0].groups.add(groups[0])
    dialog = apply_action(client, "groups", "delete", groups).text
    assert "<dt>&lt;b&gt;used&lt;/b&gt;</dt>" in dialog and "payroll" in dialog and "done for 1 row" in dialog
    assert list(Group.objects.all()) == groups[:1]

    dialog = apply_action(client, "users", "deactivate", [admin, User.objects.create(username="former")]).text
    assert f"<dt>{admin.username}</dt>" in dialog
    assert list(User.objects.filter(is_active=True)) == [admin]


def test_invalid_bulk_requests_change_nothing(client, monkeypatch):
    tools = create_tools(["first", "second"])
    assert apply_action(client, "tools", "unknown", tools).status_code == 400
    assert apply_action(client, "tools", "assign", tools, target="x").status_code == 409
    assert apply_action(client, "tools", "retire", [], ids="x,999999").status_code == 409
    monkeypatch.setattr(lists, "MAX_SELECTED_ROWS", 1)
    assert "at most 1 rows" in apply_action(client, "tools", "retire", tools).text
    assert len(get_rows(client, "tools")) == 2


def test_a_reviewer_can_only_delete_checks(client, admin, reviewer):
    create_row_in_every_list(admin, "row")
    rows = {path: get_rows(client, path, q="row") for path in LISTS}
    client.force_login(reviewer)
    assert apply_action(client, "checks", "run", rows["checks"]).status_code == 400
    allowed_paths = [
        path for path in LISTS if apply_action(client, path, LISTS[path][0], rows[path]).status_code == 200
    ]
    assert allowed_paths == ["checks"] and not Check.objects.exists()
