"""Validation of the configuration at start-up, and PostgreSQL without Redis."""

import sys

import pytest

from tests.support.cluster import build_environment
from tests.support.process import MANAGE_COMMAND, ApiClient, Node
from tests.support.provider import MockReply
from tests.support.subprocesses import find_free_port, wait_until


def get_startup_error(node):
    result = node.run_command(*["serve", "--port", str(node.port)] if node.role == "serve" else [node.role])
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


@pytest.fixture
def unreachable_environment(tmp_path):
    """A complete cluster configuration whose ports have no listener."""
    return build_environment(
        f"postgresql://127.0.0.1:{find_free_port()}/none", f"redis://127.0.0.1:{find_free_port()}", tmp_path
    )


@pytest.mark.parametrize(
    ("overrides", "expected_error"),
    [
        ({"DATABASE_URL": ""}, "also needs:\n  DATABASE_URL"),
        ({"TOOLCHAT_SECRET_KEY": ""}, "also needs:\n  TOOLCHAT_SECRET_KEY"),
        ({"TOOLCHAT_UPLOADS_DIR": ""}, "also needs:\n  TOOLCHAT_S3_BUCKET"),
        ({"TOOLCHAT_SECRET_KEY": "short"}, "32 characters"),
        ({"DATABASE_URL": "mysql://127.0.0.1/none"}, "must look like postgresql://"),
        ({"DATABASE_URL": "postgresql://user:a#b/c@127.0.0.1/none"}, "percent-encoded"),
        ({"REDIS_URL": "127.0.0.1:6379"}, "must look like redis://"),
        ({"REDIS_URL": "redis://:a/b@127.0.0.1"}, "percent-encoded"),
        ({"TOOLCHAT_WORKER_TIMEOUT": "soon"}, "TOOLCHAT_WORKER_TIMEOUT"),
        ({"TOOLCHAT_LOG_LEVEL": "loud"}, "TOOLCHAT_LOG_LEVEL"),
        ({}, "The database cannot be used"),
    ],
)
def test_invalid_cluster_configuration_is_rejected(tmp_path, unreachable_environment, overrides, expected_error):
    assert expected_error in get_startup_error(Node(tmp_path, **unreachable_environment | overrides))


@pytest.mark.parametrize("missing_module", ["psycopg", "procrastinate"])
def test_a_missing_extra_is_named(tmp_path, unreachable_environment, missing_module):
    program = f"""import runpy, sys
sys.modules[{missing_module!r}] = None
runpy.run_path({MANAGE_COMMAND[1]!r}, run_name="__main__")"""
    node = Node(
        tmp_path,
        command=(sys.executable, "-c", program),
        PYTHONPATH=MANAGE_COMMAND[1][: -len("manage.py")],
        **unreachable_environment,
    )
    assert "pip install '.[cluster]'" in get_startup_error(node)


def test_a_worker_needs_a_cluster(tmp_path):
    assert "Workers need DATABASE_URL and REDIS_URL" in get_startup_error(Node(tmp_path, "worker"))


def test_the_embedded_server_loads_none_of_the_clusters_libraries(tmp_path):
    program = "import sys, chat.project.server; print({'procrastinate', 'redis', 'boto3'} & set(sys.modules))"
    assert Node(tmp_path).run_command("shell", "-c", program).stdout.split()[-1] == "set()"


def test_postgresql_without_redis_allows_one_server(tmp_path, postgres, redis, model_server):
    database_url = postgres.create_database()
    cluster_environment = build_environment(database_url, redis.url, tmp_path)
    script = model_server.create_script(default=MockReply("Hello."))
    with Node(tmp_path / "first", DATABASE_URL=database_url) as node:
        api = ApiClient(node)
        conversation = api.create_conversation(api.add_assistant(script.base_url))
        assert api.wait_for_run(api.send(conversation))["status"] == "completed"

        postgres.stop()
        postgres.start()
        # Every thread's connection is now closed, and each must reconnect without an error.
        assert [api.wait_for_run(api.send(conversation))["status"] for _ in range(5)] == ["completed"] * 5
        wait_until(lambda: "PostgreSQL is back." in node.log.read_text())
        assert "already using this database" in get_startup_error(Node(tmp_path / "second", DATABASE_URL=database_url))
        assert "without REDIS_URL is using" in get_startup_error(
            Node(tmp_path / "third", "worker", **cluster_environment)
        )

    # The provider's key was encrypted with the key that the first server made for itself.
    assert "not the key that the stored secrets" in get_startup_error(Node(tmp_path / "third", **cluster_environment))
