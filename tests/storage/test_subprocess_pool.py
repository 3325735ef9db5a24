from tempfile import TemporaryFile

import pytest

from chat.storage.errors import SubprocessError
from chat.storage.subprocess_pool import EXTENDED_MEMORY_BYTES, STANDARD_MEMORY_BYTES, run_in_subprocess
from tests.storage import jobs


def run_job(function, *arguments, timeout_seconds=30):
    with TemporaryFile() as source, TemporaryFile() as output:
        source.write(b"content")
        result = run_in_subprocess(function, source, output, *arguments, user_id=1, timeout_seconds=timeout_seconds)
        output.seek(0)
        return result, output.read()


def test_job_over_standard_memory_limit_is_repeated_with_empty_output():
    assert run_job(jobs.allocate_memory, STANDARD_MEMORY_BYTES) == (STANDARD_MEMORY_BYTES, b"content")


def test_job_over_extended_memory_limit_fails():
    with pytest.raises(SubprocessError, match="MemoryError"):
        run_job(jobs.allocate_memory, EXTENDED_MEMORY_BYTES)


def test_job_is_terminated_at_timeout():
    with pytest.raises(SubprocessError, match="status -14"):
        run_job(jobs.block_forever, timeout_seconds=1)


def test_job_does_not_inherit_secrets(monkeypatch):
    monkeypatch.setenv("TOOLCHAT_SECRET_KEY", "secret")
    assert "TOOLCHAT_SECRET_KEY" not in run_job(jobs.get_environment)[0]
