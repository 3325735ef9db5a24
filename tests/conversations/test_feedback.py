from chat.models import Feedback


def test_feedback_is_created_updated_and_deleted(create_api_client, create_conversation, owner):
    conversation, client = create_conversation("Hi", "Hello"), create_api_client(owner)
    url = f"/api/messages/{conversation.leaf_id}/feedback/"

    def get_feedback():
        return client.get(f"/api/conversations/{conversation.pk}/messages/").json()["results"][-1]["feedback"]

    assert client.put(url, {"helpful": False, "comment": "Wrong city"}).json() == get_feedback()
    assert get_feedback() == {"helpful": False, "comment": "Wrong city"}
    client.put(url, {"helpful": True})
    assert get_feedback() == {"helpful": True, "comment": ""}
    assert [client.delete(url).status_code for _ in range(2)] == [204, 204]
    assert get_feedback() is None


def test_rejected_requests_leave_feedback_unchanged(create_api_client, create_conversation, owner, outsider):
    reply = create_conversation("Hi", "Hello").leaf
    url = f"/api/messages/{reply.pk}/feedback/"
    create_api_client(owner).put(url, {"helpful": True})
    assert (
        create_api_client(outsider).put(url, {"helpful": False}).status_code
        == create_api_client(outsider).delete(url).status_code
        == 404
    )
    assert (
        "too long" in create_api_client(owner).put(url, {"helpful": False, "comment": "x" * 5001}).json()["comment"][0]
    )
    assert (
        create_api_client(owner).put(f"/api/messages/{reply.parent_id}/feedback/", {"helpful": False}).status_code
        == 400
    )
    assert Feedback.objects.get().helpful
