import pytest
from django.contrib.auth.models import Group

from chat.models import Conversation, Provider, Quota
from tests.support.chat_fixtures import create_assistant
from tooladmin.models.audit import AuditEntry


def test_a_quota_is_created_changed_and_deleted(client, create_api_client, admin):
    Provider.objects.create(name="Gateway", currency="USD")
    client.force_login(admin)
    response = client.post("/dashboard/quotas/new/", {"cost_per_day": "100", "currency": "USD"}, follow=True)
    assert "100 USD" in response.text
    pk = Quota.objects.get().pk
    assert (
        create_api_client(admin).patch(f"/api/quotas/{pk}/", {"tokens_per_day": 0}).json()["cost_per_day"] == "100.0000"
    )
    client.post(f"/dashboard/quotas/{pk}/delete/")
    actions = [entry.action for entry in AuditEntry.objects.order_by("pk")]
    assert actions == ["quota.created", "quota.changed", "quota.deleted"]
    assert not Quota.objects.exists()


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({}, "tokens_per_day"),
        ({"tokens_per_day": -1}, "tokens_per_day"),
        ({"cost_per_day": "-1", "currency": "USD"}, "cost_per_day"),
        ({"cost_per_month": "5"}, "currency"),
        ({"cost_per_month": "5", "currency": "EUR"}, "currency"),
    ],
)
def test_a_quota_without_an_effective_limit_is_rejected(create_api_client, admin, fields, field):
    Provider.objects.create(name="Gateway", currency="USD")
    assert list(create_api_client(admin).post("/api/quotas/", fields).json()) == [field]


def test_a_quota_names_one_user_or_one_group(client, admin, owner):
    def submit_form(**fields):
        return client.post("/dashboard/quotas/new/", {"tokens_per_day": 1, **fields}).text

    client.force_login(admin)
    assert "Nobody has this username" in submit_form(user="nobody")
    assert "not both" in submit_form(user="owner", group=Group.objects.create(name="Support").pk)
    submit_form(user="owner")
    assert 'value="owner"' in client.get(f"/dashboard/quotas/{Quota.objects.get().pk}/").text


@pytest.mark.parametrize("limit", ["messages_per_minute", "tokens_per_day", "tokens_per_month"])
def test_the_error_for_a_zero_quota_has_no_reset_time(create_api_client, owner, limit):
    Quota.objects.create(**{limit: 0})
    conversation = Conversation.objects.create(
        user=owner, assistant=create_assistant(Provider.objects.create(name="Local"), [])
    )
    response = create_api_client(owner).post(f"/api/conversations/{conversation.pk}/messages/", {"text": "Hello"})
    assert (response.status_code, "Ask an admin" in response.json()["detail"]) == (429, True)
