import pytest
from django.contrib.auth.models import Group, User
from hypothesis import given
from hypothesis import strategies as st

from chat.models import Assistant, Tool
from tests.tooladmin.conftest import ORIGIN, OTHER_ORIGIN, ConfigurationClient
from tooladmin.common.diff import diff_lines
from tooladmin.models.audit import AuditEntry


@pytest.fixture(params=["tools", "assistants"])
def path(request, admin_api):
    return f"{request.param}/{admin_api.add(request.param, description='one')['id']}"


def get_instance(path):
    collection, pk = path.split("/")
    return (Tool if collection == "tools" else Assistant).objects.get(pk=pk)


def get_version_numbers(body):
    return body["version"], body["published_version"]


def test_a_draft_changes_nothing_until_it_is_published(admin_api, path):
    assert get_version_numbers(admin_api.patch(path, name="draft_name", publish=False)) == (2, 1)
    assert get_version_numbers(admin_api.patch(path, description="three")) == (3, 1)
    assert get_instance(path).published.description == "one" and get_instance(path).name != "draft_name"
    assert get_version_numbers(admin_api.post(f"{path}/versions/3/publish", based_on=3)) == (3, 3)
    assert (get_instance(path).name, get_instance(path).published.description) == ("draft_name", "three")


def test_a_save_that_changes_nothing_adds_no_version(admin_api, path):
    assert get_version_numbers(admin_api.patch(path, description="one")) == (1, 1)


def test_history_records_authors_diffs_and_rollbacks(admin_api, create_api_client, path):
    other_admin_api = ConfigurationClient(create_api_client(User.objects.create_superuser("colleague")))
    other_admin_api.patch(path, description="two", groups=[Group.objects.create(name="Staff").pk])
    assert admin_api.get(f"{path}/versions/2/diff")["results"] == [
        {"field": "description", "before": "one", "after": "two"},
        {"field": "groups", "before": [], "after": ["Staff"]},
    ]
    restored = admin_api.post(f"{path}/versions/1/publish")
    assert (get_version_numbers(restored), restored["description"], len(restored["groups"])) == ((3, 3), "one", 1)
    history = [
        (version["number"], version["author"], version["restored_from"])
        for version in admin_api.get(f"{path}/versions")["results"]
    ]
    assert history == [(3, "admin", 1), (2, "colleague", None), (1, "admin", None)]
    assert AuditEntry.objects.filter(action__endswith=".rolled_back").count() == 1
    admin_api.get(f"{path}/versions/4/diff", 404)


def test_two_admins_cannot_overwrite_each_other(admin_api, path):
    admin_api.patch(path, description="first", based_on=1)
    assert "version 2" in admin_api.patch(path, 409, description="second", based_on=1)["detail"]
    admin_api.post(f"{path}/versions/1/publish", 409, based_on=1)
    assert admin_api.get(path)["description"] == "first"


def test_publishing_a_draft_with_a_duplicate_name_is_rejected(admin_api, path):
    admin_api.patch(path, name="new_name", publish=False)
    admin_api.add(path.split("/")[0], name="new_name")
    assert "name" in admin_api.post(f"{path}/versions/2/publish", 400)


def test_non_admins_cannot_access_versions(create_api_client, reviewer, path):
    reviewer_api = ConfigurationClient(create_api_client(reviewer))
    reviewer_api.get(f"{path}/versions", 403)
    reviewer_api.get(f"{path}/versions/1/diff", 403)
    reviewer_api.post(f"{path}/versions/1/publish", 403)


def test_a_rollback_is_validated_like_any_save(admin_api):
    config = {"method": "GET", "url": ORIGIN, "secret": "key"}
    path = f"tools/{admin_api.add('tools', config=config, secret_value='old')['id']}"
    admin_api.patch(path, config=config | {"url": OTHER_ORIGIN}, secret_value="new")
    assert "secret_value" in admin_api.post(f"{path}/versions/1/publish", 400)


def test_a_retired_tool_is_accepted_in_a_rollback_but_not_in_a_new_assistant(admin_api):
    tool_id = admin_api.add("tools")["id"]
    path = f"assistants/{admin_api.add('assistants', tools=[tool_id])['id']}"
    admin_api.delete(f"tools/{tool_id}")
    admin_api.patch(path, tools=[])
    admin_api.post(f"{path}/versions/1/publish")
    assert "tools" in admin_api.add("assistants", 400, name="Other", tools=[tool_id])


LINES = st.lists(st.text("ab <", max_size=4), max_size=7)


@given(LINES, LINES)
def test_a_diff_contains_both_texts(old, new):
    lines = [(line.kind, "".join(text for text, _ in line.segments)) for line in diff_lines(old, new)]
    assert [text for kind, text in lines if kind != "added"] == old
    assert [text for kind, text in lines if kind != "removed"] == new


def test_a_diff_of_a_long_text_has_only_the_changed_word_and_its_context():
    old = [f"rule {number}" for number in range(5000)]
    lines = list(diff_lines(old, [*old[:2000], "law 2000", *old[2001:]]))
    assert len(lines) < 20
    assert [text for line in lines for text, is_changed in line.segments if is_changed] == ["rule", "law"]
