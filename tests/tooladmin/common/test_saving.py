"""The shared form behaviour: partial updates, conflicts and idempotent submissions."""

import pytest
from django.contrib.auth.models import Group

from chat.accounts.models import Invitation
from chat.models import Quota, Secret, Tool
from chat.models.fields import decrypt_secret
from tests.support.list_fixtures import create_row_in_every_list
from tests.tooladmin.conftest import ORIGIN
from tests.tooladmin.support import LoadedForm
from tooladmin.common import submissions
from tooladmin.models.audit import AuditEntry
from tooladmin.models.checks import Check
from tooladmin.models.saving import Submission


@pytest.fixture
def paths(admin_api, owner):
    provider_id = admin_api.add("providers")["id"]
    profiles_path = f"providers/{provider_id}/profiles"
    return {
        "user": f"users/{owner.pk}",
        "quota": f"quotas/{admin_api.post('quotas', 201, tokens_per_day=5)['id']}",
        "settings": "settings",
        "provider": f"providers/{provider_id}",
        "profile": f"{profiles_path}/{admin_api.post(profiles_path, 201, name='m', input_price='0.50')['id']}",
        "assistant": f"assistants/{admin_api.add('assistants')['id']}",
        "tool": f"tools/{admin_api.add('tools')['id']}",
    }


@pytest.mark.parametrize(
    ("model_name", "their_changes", "field", "my_value", "their_value"),
    [
        ("user", {"is_active": False, "role": "reviewer"}, "last_name", "Mine", "Theirs"),
        ("quota", {"pooled": True}, "tokens_per_day", 7, 9),
        ("settings", {"retention_days": 30}, "keep_deleted_conversations", True, None),
        ("provider", {"dialect": {"images": False}, "currency": "EUR"}, "name", "Mine", "Theirs"),
        ("profile", {"input_price": "2"}, "context_tokens", 7, 9),
        ("assistant", {"model": "other", "starters": ["Hi"]}, "system_prompt", "Mine", "Theirs"),
        ("tool", {"timeout_seconds": 5, "needs_approval": True}, "description", "Mine", "Theirs"),
    ],
)
def test_a_save_applies_only_changed_fields(
    admin_api, admin_client, paths, model_name, their_changes, field, my_value, their_value
):
    path = paths[model_name]
    form = LoadedForm(admin_client, path)
    admin_api.patch(path, **their_changes)
    form.save(**{field: my_value})
    assert admin_api.get(path).items() >= (their_changes | {field: my_value}).items()
    if their_value is None:  # two changes to a checkbox agree
        return
    form = LoadedForm(admin_client, path)
    admin_api.patch(path, **{field: their_value})
    for _attempt in range(2):
        form.submit(**{field: my_value * 2})
        assert (list(form.conflicts), admin_api.get(path)[field]) == ([field], their_value)
    form.save(**{form.conflicts[field]: "mine"})
    assert admin_api.get(path)[field] == my_value * 2


def test_conflicts_are_resolved_per_field_and_a_later_change_conflicts_again(admin_api, admin_client):
    path = f"assistants/{admin_api.add('assistants')['id']}"
    form = LoadedForm(admin_client, path)
    admin_api.patch(path, model="theirs", description="Theirs")
    assert "My long prompt" in form.submit(model="mine", description="Mine", system_prompt="My long prompt").text
    choices = {form.conflicts["model"]: "theirs", form.conflicts["description"]: "mine"}
    admin_api.patch(path, description="Third")
    assert "Third" in form.submit(**choices).text
    form.save(**{form.conflicts["description"]: "mine"})
    assert (
        admin_api.get(path).items()
        >= {"model": "theirs", "description": "Mine", "system_prompt": "My long prompt"}.items()
    )


def test_a_tool_keeps_the_other_admins_group_and_config_key(admin_api, admin_client):
    tool, group = admin_api.add("tools"), Group.objects.create(name="Staff")
    path = f"tools/{tool['id']}"
    form = LoadedForm(admin_client, path)
    admin_api.patch(path, groups=[group.pk], config=tool["config"] | {"select": "id"})
    form.save(http__url=f"{ORIGIN}/new")
    saved = admin_api.get(path)
    assert (saved["groups"], saved["config"]) == ([group.pk], {"method": "GET", "url": f"{ORIGIN}/new", "select": "id"})


def test_publishing_a_draft_that_the_page_did_not_show_needs_confirmation(admin_api, admin_client):
    path = f"assistants/{admin_api.add('assistants')['id']}"
    form = LoadedForm(admin_client, path)
    admin_api.patch(path, model="untested", publish=False)
    assert "has saved a draft" in form.submit(description="Mine").text
    assert admin_api.get(path)["published_version"] == 1
    form.confirm()
    assert admin_api.get(path)["published_version"] == 3


def test_group_members_are_saved_as_additions_and_removals(admin_api, admin_client, owner, outsider, reviewer, admin):
    path = f"groups/{admin_api.post('groups', 201, name='Sales', members=[owner.pk, reviewer.pk])['id']}"
    form = LoadedForm(admin_client, path)
    admin_api.patch(path, members=[owner.pk, outsider.pk])
    form.save(name="Support", members=[reviewer.pk, admin.pk])
    assert set(admin_api.get(path)["members"]) == {outsider.pk, admin.pk}


def test_two_new_values_of_a_secret_conflict_without_showing_the_stored_one(admin_api, admin_client):
    path = f"secrets/{admin_api.add('secrets')['id']}"
    form = LoadedForm(admin_client, path)
    admin_api.patch(path, value="their-value")
    assert "their-value" not in form.submit(value="my-value").text
    form.save(**{form.conflicts["value"]: "theirs"})
    assert decrypt_secret(Secret.objects.get().sealed_value) == "their-value"


@pytest.mark.parametrize(
    ("model_name", "changes"),
    [
        ("user", {"last_name": "Typed"}),
        ("quota", {"tokens_per_day": 7531}),
        ("profile", {"context_tokens": 7531}),
        ("group", {"name": "Typed"}),
        ("secret", {"name": "typed", "value": "new"}),
    ],
)
def test_the_form_of_a_deleted_row_keeps_its_input_and_recreates_it_after_confirmation(
    admin_api, admin_client, paths, model_name, changes
):
    paths["group"] = f"groups/{admin_api.post('groups', 201, name='Sales')['id']}"
    paths["secret"] = f"secrets/{admin_api.add('secrets')['id']}"
    path, (field, value) = paths[model_name], next(iter(changes.items()))
    form = LoadedForm(admin_client, path)
    admin_api.delete(path)

    def count_matching_rows():
        return sum(row[field] == value for row in admin_api.get(path.rpartition("/")[0])["results"])

    for _attempt in range(2):
        html = form.submit(**changes).text
        assert "Someone deleted this" in html and f'value="{value}"' in html and 'name="baseline"' in html
        assert count_matching_rows() == 0
    form.confirm()
    assert count_matching_rows() == 1
    assert admin_client.get(form.url).status_code == admin_client.post(form.url).status_code == 404


def test_the_form_of_a_deleted_check_keeps_its_input(admin_client, admin):
    create_row_in_every_list(admin, "row")
    form = LoadedForm(admin_client, f"checks/{Check.objects.get().pk}")
    Check.objects.get().delete()
    html = form.submit(name="Typed", confirmed="").text
    assert "has just deleted this" in html and 'value="Typed"' in html and not Check.objects.exists()


def test_a_profile_form_keeps_its_input_if_the_provider_was_retired(admin_api, admin_client, paths):
    form = LoadedForm(admin_client, paths["profile"])
    admin_api.delete(paths["provider"])
    html = form.submit(context_tokens=7531).text
    assert "has been retired" in html and 'value="7531"' in html


def test_an_unchanged_form_writes_no_audit_entry(admin_client, paths):
    entry_count = AuditEntry.objects.count()
    for path in paths.values():
        LoadedForm(admin_client, path).save()
    assert AuditEntry.objects.count() == entry_count


@pytest.mark.parametrize(
    ("path", "values", "model"),
    [
        ("quotas/new", {"tokens_per_day": 5}, Quota),
        ("users/invitations", {}, Invitation),
        ("tools/new", {"name": "ping", "http__url": ORIGIN}, Tool),
    ],
)
def test_a_repeated_submission_is_saved_once(admin_client, path, values, model):
    form = LoadedForm(admin_client, path)
    form.submit(**values)
    form.save()
    assert model.objects.count() == 1


def test_a_new_page_load_or_a_rejected_submission_is_not_a_duplicate(admin_api, admin_client):
    for _attempt in range(2):
        LoadedForm(admin_client, "quotas/new").save(tokens_per_day=5)
    form = LoadedForm(admin_client, "quotas/new")
    assert "Nobody has" in form.submit(tokens_per_day=5, user="newcomer").text
    admin_api.post("users", 201, username="newcomer")
    form.save()
    assert Quota.objects.count() == 3


def test_a_repeat_of_an_unfinished_submission_is_not_saved(admin_client, monkeypatch):
    monkeypatch.setattr(submissions, "TIMEOUT_SECONDS", 0)
    form = LoadedForm(admin_client, "quotas/new")
    form.save(tokens_per_day=5)
    Submission.objects.update(location="")
    assert (form.submit().status_code, Quota.objects.count()) == (409, 1)
