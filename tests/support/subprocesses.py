"""Helpers for tests that start real processes."""

import os
import shutil
import socket
import time

import pytest


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(predicate, timeout_seconds=30):
    """Poll `predicate` and return its first truthy result."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"the predicate was not true within {timeout_seconds} s"
        time.sleep(0.02)
    return value


def find_program(*names, extra_directories=()):
    """Skips the test if the program is missing, except in CI, where everything must run."""
    search_path = os.pathsep.join([os.environ["PATH"], *map(str, extra_directories)])
    for name in names:
        if path := shutil.which(name, path=search_path):
            return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
