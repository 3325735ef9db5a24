import pytest

from chat.models import Conversation
from tooladmin.models.audit import AuditEntry


def list_audit_entries():
    return list(AuditEntry.objects.order_by("pk").values_list("actor_name", "action", "subject"))


@pytest.mark.parametrize("interface", ["page", "api"])
def test_each_change_of_a_flag_is_audited_once(chat, reviewer, reviewer_client, create_api_client, interface):
    pk, api_client = chat.conversation.pk, create_api_client(reviewer)
    for flagged in (True, True, False, False):
        if interface == "page":
            reviewer_client.post(f"/dashboard/log/{pk}/flag/", {"flagged": "yes" if flagged else "no"})
        else:
            api_client.generic("PUT" if flagged else "DELETE", f"/api/logs/conversations/{pk}/flag/")

    assert list_audit_entries() == [
        ("reviewer", "conversation.flagged", f"#{pk}"),
        ("reviewer", "conversation.unflagged", f"#{pk}"),
    ]
    page = reviewer_client.get("/dashboard/audit/").text
    assert "Conversation: flagged" in page and "Conversation: flag removed" in page
    assert page.count(f'href="/dashboard/log/{pk}/"') == 2


def test_a_bulk_action_audits_each_changed_conversation(chat, reviewer_client):
    other, erased = (
        Conversation.objects.create(user=chat.user, assistant=chat.assistant, erased=is_erased)
        for is_erased in (False, True)
    )
    for action in ("flag", "unflag"):
        ids = [chat.conversation.pk, other.pk, erased.pk]
        reviewer_client.post("/dashboard/log/bulk/", {"action": action, "ids": ids, "confirmed": "yes"})

    assert sorted(list_audit_entries()) == sorted(
        ("reviewer", action, f"#{conversation.pk}")
        for action in ("conversation.flagged", "conversation.unflagged")
        for conversation in (chat.conversation, other)
    )
