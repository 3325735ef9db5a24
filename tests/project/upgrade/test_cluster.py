"""A cluster's PostgreSQL database as the released version left it."""

import subprocess

import psycopg
import pytest

from chat.core.postgresql import locks
from tests.project.upgrade import support
from tests.support.cluster import Cluster, build_environment
from tests.support.process import ApiClient, Node
from tests.support.servers import PostgresServer, RedisServer, execute_sql

MANIFEST = support.read_manifest("cluster")


@pytest.fixture(scope="module")
def servers():
    with PostgresServer() as postgres, RedisServer() as redis:
        yield postgres, redis


@pytest.fixture
def environment(servers, tmp_path, provider):
    postgres, redis = servers
    url = postgres.create_database()
    support.extract_fixture("cluster", tmp_path)
    dump = (tmp_path / "database.sql").read_text().replace(MANIFEST["origin"], provider.url)
    command = [postgres.bin_directory / "psql", "--set=ON_ERROR_STOP=1", url]
    subprocess.run(command, input=dump, text=True, check=True, stdout=subprocess.DEVNULL)
    return build_environment(
        url, redis.url, tmp_path, TOOLCHAT_SECRET_KEY=MANIFEST["key"], **support.NO_APPROVAL_TIMEOUT
    )


def read_schema(url):
    return [
        execute_sql(url, "SELECT * FROM django_migrations ORDER BY id"),
        execute_sql(url, "SELECT table_name, column_name FROM information_schema.columns ORDER BY 1, 2"),
        execute_sql(url, "SELECT indexdef FROM pg_indexes ORDER BY 1"),
    ]


def test_nodes_that_start_together_upgrade_the_database(environment, tmp_path, script):
    with Cluster(tmp_path, environment, web_nodes=1, workers=1) as cluster:
        api = ApiClient(cluster.web_nodes[0], MANIFEST["token"])
        support.assert_history_is_intact(api, MANIFEST)
        support.assert_pending_call_runs(api, MANIFEST, script)
        support.assert_conversation_continues(api, MANIFEST["finished"], script)


def test_refused_or_failed_upgrade_changes_nothing(environment, tmp_path):
    url, worker = environment["DATABASE_URL"], Node(tmp_path / "worker", **environment)
    execute_sql(
        url, "ALTER TABLE django_migrations ADD CONSTRAINT injected CHECK (name != '0047_post_drop_id_lock_index')"
    )
    expected_schema = read_schema(url)
    with psycopg.connect(url, autocommit=True) as released_node:
        locks.acquire_lock(released_node, locks.DATABASE_LOCK, shared=True)
        assert "Stop every node" in worker.run_command("worker").stderr
    assert "the database is as it was" in worker.run_command("worker").stderr
    assert read_schema(url) == expected_schema
