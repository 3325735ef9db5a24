"""A bounded thread pool that is shared fairly between users."""

import asyncio
import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

type Job = tuple[Callable[[], Any], Future[Any]]


class FairExecutor:
    """Runs at most `threads_per_user` jobs of one user at once, in the order of their submission.

    A free thread goes to the user with the fewest running jobs; ties are served round-robin.
    A job that is cancelled while it is queued never starts.
    """

    def __init__(self, name: str, *, thread_count: int, threads_per_user: int) -> None:
        if not 0 < threads_per_user < thread_count:
            raise ValueError(f"threads_per_user is {threads_per_user}; it must be from 1 to {thread_count - 1}")
        self._pool = ThreadPoolExecutor(thread_count, name)
        self._free_thread_count = thread_count
        self._threads_per_user = threads_per_user
        self._lock = threading.Lock()
        self._queues: dict[Hashable, deque[Job]] = {}
        self._running_counts: Counter[Hashable] = Counter()

    def submit[**P, T](
        self, user_key: Hashable, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            self._queues.setdefault(user_key, deque()).append((partial(function, *args, **kwargs), future))
            next_job = self._take_job()
        if next_job:
            self._pool.submit(self._run_jobs, [next_job])
        return future

    async def run[**P, T](
        self, user_key: Hashable, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await asyncio.wrap_future(self.submit(user_key, function, *args, **kwargs))

    @property
    def is_idle(self) -> bool:
        return not self._running_counts

    def _take_job(self) -> tuple[Hashable, Job] | None:
        """Reserve a thread for the next job that may start, if there are both. The caller holds `_lock`."""
        if not (self._free_thread_count and self._queues):
            return None
        user_key = min(self._queues, key=self._running_counts.__getitem__)
        if self._running_counts[user_key] == self._threads_per_user:
            return None
        queue = self._queues.pop(user_key)
        job = queue.popleft()
        if queue:
            self._queues[user_key] = queue
        self._running_counts[user_key] += 1
        self._free_thread_count -= 1
        return user_key, job

    def _run_jobs(self, reserved_jobs: list[tuple[Hashable, Job]]) -> None:
        """Jobs are popped from `reserved_jobs`, so that the pool's work item keeps no finished job in memory."""
        while reserved_jobs:
            user_key, job = reserved_jobs.pop()
            _run_job(*job)
            with self._lock:
                self._running_counts -= Counter([user_key])
                self._free_thread_count += 1
                if next_job := self._take_job():
                    reserved_jobs.append(next_job)


def _run_job[T](function: Callable[[], T], future: Future[T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)
