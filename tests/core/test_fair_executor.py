import asyncio
import threading

import pytest

from chat.core.fair_executor import FairExecutor


@pytest.fixture
def executor():
    return FairExecutor("test", thread_count=3, threads_per_user=2)


@pytest.fixture
def release_event():
    event = threading.Event()
    yield event
    event.set()


def test_one_user_cannot_occupy_every_thread(executor, release_event):
    blocked_futures = [executor.submit("ann", release_event.wait) for _ in range(20)]
    assert executor.submit("bob", sum, [1, 2]).result(5) == 3
    assert not any(future.running() for future in blocked_futures[2:])
    release_event.set()
    assert all(future.result(5) for future in blocked_futures)


def test_waiting_users_are_served_round_robin(executor, release_event):
    start_order, last_thread_release = [], threading.Event()
    executor.submit("ann", release_event.wait)
    executor.submit("ann", release_event.wait)
    executor.submit("dan", last_thread_release.wait)
    futures = [executor.submit(user, start_order.append, user) for user in ["bob"] * 3 + ["cat"] * 2]
    last_thread_release.set()
    for future in futures:
        future.result(5)
    assert start_order == ["bob", "cat", "bob", "cat", "bob"]


def test_a_cancelled_job_never_starts(executor, release_event):
    started_jobs = []
    executor.submit("ann", release_event.wait)
    executor.submit("ann", release_event.wait)
    assert executor.submit("ann", started_jobs.append, "cancelled").cancel()
    last_future = executor.submit("ann", started_jobs.append, "last")
    release_event.set()
    last_future.result(5)
    assert started_jobs == ["last"]


def test_an_exception_reaches_the_caller_and_frees_the_thread(executor):
    for _ in range(5):
        with pytest.raises(ZeroDivisionError):
            asyncio.run(executor.run("ann", divmod, 1, 0))


def test_threads_per_user_must_leave_a_thread_for_others():
    with pytest.raises(ValueError, match="threads_per_user is 2"):
        FairExecutor("test", thread_count=2, threads_per_user=2)
