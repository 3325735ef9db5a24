"""Runs parsers in subprocesses with a memory limit and a timeout, one job per user at a time."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from chat.core.fair_executor import FairExecutor
from chat.core.limits import MEGABYTE
from chat.storage.errors import SubprocessError

# A job that fails under the standard limit is repeated under the extended one, which one job has at a time.
STANDARD_MEMORY_BYTES = 160 * MEGABYTE
EXTENDED_MEMORY_BYTES = 448 * MEGABYTE
POOL_MEMORY_RATIO = 0.6
MIN_PROCESS_COUNT = 2
MAX_PROCESS_COUNT = 8
CGROUP_LIMIT_PATHS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def get_process_count() -> int:
    """Return how many subprocesses fit in the pool's share of the machine's or the container's memory."""
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for path in CGROUP_LIMIT_PATHS:
        with suppress(OSError, ValueError):
            memory_bytes = min(memory_bytes, int(Path(path).read_text()))
    standard_count = int(memory_bytes * POOL_MEMORY_RATIO - EXTENDED_MEMORY_BYTES) // STANDARD_MEMORY_BYTES
    return max(MIN_PROCESS_COUNT, min(1 + standard_count, MAX_PROCESS_COUNT))


_executor = FairExecutor("subprocesses", thread_count=get_process_count(), threads_per_user=1)
_extended_memory_lock = threading.Lock()


def run_in_subprocess[T](
    function: Callable[..., T],
    source: IO[bytes],
    output: IO[bytes],
    *arguments: Any,
    user_id: int,
    timeout_seconds: int,
) -> T:
    """Return `function(source, output, *arguments)`, blocking until a subprocess has computed it.

    `source` and `output` need file descriptors, and their positions are undefined afterwards.
    Raises the function's InvalidFileError, OSError if the disk is full, or SubprocessError.
    """
    source.flush()
    descriptors = source.fileno(), output.fileno()
    job = pickle.dumps((function, *descriptors, arguments))
    return cast(T, _executor.submit(user_id, _run_job, job, descriptors, timeout_seconds).result())


def _run_job(job: bytes, descriptors: tuple[int, int], timeout_seconds: int) -> Any:
    run_worker = partial(_run_worker, job, descriptors, timeout_seconds)
    process = run_worker(STANDARD_MEMORY_BYTES)
    # C libraries report a failed allocation in many ways, so any failure but a timeout may be one.
    if process.returncode not in (0, -signal.SIGALRM):
        with _extended_memory_lock:
            process = run_worker(EXTENDED_MEMORY_BYTES)
    if process.returncode:
        stderr = process.stderr.decode(errors="replace")[-2000:]
        raise SubprocessError(f"The subprocess exited with status {process.returncode}. {stderr}")
    result = pickle.loads(process.stdout)
    if isinstance(result, Exception):
        raise result
    return result


def _run_worker(
    job: bytes, descriptors: tuple[int, int], timeout_seconds: int, memory_bytes: int
) -> subprocess.CompletedProcess[bytes]:
    command = [sys.executable, "-P", "-m", "chat.storage.worker", str(memory_bytes), str(timeout_seconds)]
    # The server's other variables include its secret key and database password.
    environment = {name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LD_", "TZ"))}
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    return subprocess.run(command, input=job, capture_output=True, pass_fds=descriptors, env=environment)
