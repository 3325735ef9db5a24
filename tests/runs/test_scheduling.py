"""Runs that wait for their user's limit, or are quarantined after crashes."""

import pytest

from chat.conversations import search
from chat.core.limits import limits
from chat.models import Run
from chat.runs import actions, lifecycle
from chat.runs.store import RunStore
from tests.support.chat_fixtures import build_weather_reply, wait_for_run
from tests.support.provider import BlockedReply, MockReply
from tests.support.subprocesses import wait_until
from tests.web.pages.support import insert_conversation


@pytest.mark.parametrize("decide_call", [actions.approve_call, actions.deny_call])
def test_resumed_runs_wait_for_the_limit_on_running_answers(create_chat, monkeypatch, decide_call):
    monkeypatch.setattr(limits, "running_answers", 2)
    blocked_replies = [BlockedReply(MockReply("Done.")) for _ in range(5)]
    chats = [
        create_chat(build_weather_reply("Omsk"), blocked_reply, tool={"needs_approval": True})
        for blocked_reply in blocked_replies
    ]
    runs = [wait_for_run(chat.send()) for chat in chats]
    for chat in chats:
        decide_call(chat.user, chat.calls[0])
    while blocked_replies:
        expected_count = min(2, len(blocked_replies))
        wait_until(
            lambda count=expected_count, blocked_replies=blocked_replies: (
                sum(blocked_reply.reached.is_set() for blocked_reply in blocked_replies) >= count
            )
        )
        assert Run.objects.filter(status="running").count() <= 2
        blocked_reply = next(blocked_reply for blocked_reply in blocked_replies if blocked_reply.reached.is_set())
        blocked_reply.release()
        blocked_replies.remove(blocked_reply)
    assert {wait_for_run(run).status for run in runs} == {"completed"}


@pytest.fixture
def create_running_run(owner, monkeypatch):
    """Create runs that nothing executes. The attribute `dispatched_ids` lists the runs sent to the queue."""

    def create_run():
        return RunStore.claim_run(Run.objects.create(conversation=insert_conversation(owner), user=owner).pk, False).run

    create_run.dispatched_ids = []
    monkeypatch.setattr(lifecycle, "dispatch_run", create_run.dispatched_ids.append)
    return create_run


def recover_runs(*runs):
    for run in runs:
        RunStore.claim_run(run.pk, True)
        run.refresh_from_db()
    return [run.status for run in runs]


def test_second_crash_fails_a_run_but_not_one_that_started_in_between(create_running_run):
    crashing_run = create_running_run()
    assert recover_runs(crashing_run) == ["running"]
    assert recover_runs(crashing_run, create_running_run()) == ["failed", "running"]


def test_runs_that_crash_together_are_quarantined_and_resumed_one_at_a_time(create_running_run):
    healthy_run, crashing_run, last_run = runs = [create_running_run() for _ in range(3)]
    assert recover_runs(*runs) == ["running"] * 3
    assert recover_runs(*runs) == ["running", "queued", "queued"]
    lifecycle.complete_run(healthy_run)
    assert crashing_run.pk in create_running_run.dispatched_ids
    assert recover_runs(crashing_run, last_run) == ["running", "queued"]
    assert recover_runs(crashing_run, last_run) == ["failed", "running"]


def test_clean_restarts_are_not_crashes(create_running_run):
    run = create_running_run()
    for _ in range(4):
        RunStore(run).release_run(None, [], None, requeue=True)
        assert recover_runs(run) == ["running"]


def test_word_split_by_continue_is_found(create_chat):
    blocked_reply = BlockedReply(MockReply("It is Canberra", chunk_size=1), after="It is Canb")
    chat = create_chat(blocked_reply, MockReply("erra."))
    run = chat.send()
    assert blocked_reply.reached.wait(30)
    wait_until(lambda: "Canb" in str(list(run.model_calls.values_list("draft"))))
    wait_for_run(actions.stop_run(run))
    wait_for_run(actions.resume_conversation(chat.user, chat.conversation))
    assert chat.messages[-1].text == "It is Canberra."
    assert "Canberra" in str(search.search_own_conversations(chat.user, "canberra"))
