"""Thread pools and transaction helpers through which runs, sockets and pages access the database."""

import asyncio
import errno
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial, wraps
from typing import Any

from django.db import InterfaceError, OperationalError, connection, transaction
from django.utils import timezone, translation

from chat.core.fair_executor import FairExecutor

WRITES_PER_COMMIT = 32

_is_single_writer = connection.vendor == "sqlite"
_readers = ThreadPoolExecutor(2 if _is_single_writer else 4, "run-reads")
_writers = ThreadPoolExecutor(1 if _is_single_writer else 6, "run-writes")
_socket_readers = FairExecutor(
    "socket-reads", thread_count=2 if _is_single_writer else 3, threads_per_user=1 if _is_single_writer else 2
)
_pending_writes: deque[tuple[Callable[[], Any], Future[Any]]] = deque()


def is_storage_failure(error: BaseException) -> bool:
    """Return whether `error` means an unavailable database or a full disk."""
    return isinstance(error, OperationalError | InterfaceError) or getattr(error, "errno", None) == errno.ENOSPC


async def run_read[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    return await asyncio.wrap_future(_readers.submit(_call_with_reconnect, partial(function, *args, **kwargs)))


async def run_write[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `function` on a writer thread, and return after its transaction commits."""
    job = partial(function, *args, **kwargs)
    return await asyncio.wrap_future(
        _queue_write(job) if _is_single_writer else _writers.submit(_call_with_reconnect, job)
    )


async def run_socket_read[**P, T](
    user_key: int | str, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
) -> T:
    """Call `function` in the sockets' own pool, so that socket reads never delay a run."""
    job = _bind_locale(partial(function, *args, **kwargs))
    return await _socket_readers.run(user_key, _call_with_reconnect, job)


def batched_transaction[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Like `transaction.atomic`, for frequent writes. On SQLite, `function` joins the runs' batched commit."""
    atomic_function = transaction.atomic(function)

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        if connection.in_atomic_block or not _is_single_writer:
            return atomic_function(*args, **kwargs)
        return _queue_write(_bind_locale(partial(atomic_function, *args, **kwargs))).result()

    return wrapper


@contextmanager
def read_snapshot() -> Iterator[None]:
    """Open a read-only transaction whose queries see one snapshot, so that a finished run never lacks its reply."""
    with nullcontext() if connection.in_atomic_block else connection.open_snapshot():  # type: ignore[attr-defined]
        yield


def _bind_locale[T](function: Callable[[], T]) -> Callable[[], T]:
    language, time_zone = translation.get_language(), timezone.get_current_timezone()

    def wrapper() -> T:
        with translation.override(language), timezone.override(time_zone):
            return function()

    return wrapper


def _queue_write[T](job: Callable[[], T]) -> Future[T]:
    """Queue `job`. Pending jobs share one commit, and therefore one fsync."""
    future: Future[T] = Future()
    _pending_writes.append((job, future))
    _writers.submit(_commit_pending_writes)
    return future


def _call_with_reconnect[T](function: Callable[[], T]) -> T:
    try:
        return function()
    except OperationalError, InterfaceError:
        connection.close()  # the next query reconnects
        raise


def _commit_pending_writes() -> None:
    pending_jobs = [_pending_writes.popleft() for _ in range(min(len(_pending_writes), WRITES_PER_COMMIT))]
    batch = [(job, future) for job, future in pending_jobs if future.set_running_or_notify_cancel()]

    def commit_batch() -> list[Callable[[], None]]:
        with transaction.atomic() if len(batch) > 1 else nullcontext():
            return [_run_job(job, future) for job, future in batch]

    try:
        callbacks = _call_with_reconnect(commit_batch)
    except Exception as error:
        callbacks = [partial(future.set_exception, error) for _, future in batch]
    for callback in callbacks:
        callback()


def _run_job[T](job: Callable[[], T], future: Future[T]) -> Callable[[], None]:
    """Run `job` and return a callback that resolves `future`. Raise if the shared transaction is unusable."""
    try:
        return partial(future.set_result, job())
    except Exception as error:
        if is_storage_failure(error) or connection.needs_rollback:
            raise
        return partial(future.set_exception, error)
