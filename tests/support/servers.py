"""Temporary PostgreSQL and Redis servers on loopback. Each can be stopped and restarted on the same port."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import psycopg
import pytest

from tests.support.subprocesses import find_free_port, find_program, wait_until


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


class PostgresServer:
    def __init__(self):
        initdb = find_program("initdb", extra_directories=Path("/usr/lib/postgresql").glob("*/bin"))
        self.bin_directory, self.port, self._name_counter = Path(initdb).resolve().parent, find_free_port(), count(1)
        self.url = f"postgresql://toolchat@127.0.0.1:{self.port}/postgres"
        # PostgreSQL refuses to run as root.
        self.user = "postgres" if os.geteuid() == 0 else None

    def __enter__(self):
        self.data_directory = tempfile.mkdtemp(prefix="toolchat-postgres-")
        if self.user:
            shutil.chown(self.data_directory, self.user)
        self._run_program(
            "initdb", "--username=toolchat", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"
        )
        self.start()
        return self

    def __exit__(self, *exc_info):
        self.stop("immediate")
        shutil.rmtree(self.data_directory)

    def start(self):
        self._run_program(
            "pg_ctl", "start", "--log=log", f"--options=-p {self.port} -k {self.data_directory} -c fsync=off -N 300"
        )

    def stop(self, mode="fast"):
        self._run_program("pg_ctl", "stop", f"--mode={mode}")

    def create_database(self):
        name = f"toolchat_{next(self._name_counter)}"
        execute_sql(self.url, f"CREATE DATABASE {name}")
        return self.url.removesuffix("postgres") + name

    def _run_program(self, program, *arguments):
        command = [self.bin_directory / program, "-D", self.data_directory, *arguments]
        subprocess.run(command, user=self.user, cwd=self.data_directory, check=True, stdout=subprocess.DEVNULL)


def execute_sql(url, statement, *parameters):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else None


class RedisServer:
    def __init__(self):
        self.program, self.port = find_program("redis-server", "valkey-server"), find_free_port()
        self.url = f"redis://127.0.0.1:{self.port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exc_info):
        self.stop()

    def start(self):
        command = [self.program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self.port))

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="session")
def postgres_url():
    with PostgresServer() as server:
        yield server.url
