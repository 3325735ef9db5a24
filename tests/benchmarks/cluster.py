"""Measures the cost of a run on one web node and one worker: python -m tests.benchmarks.cluster"""

import argparse
import asyncio
import resource
import tempfile
import time
from pathlib import Path

import psutil

from tests.benchmarks.streaming import StreamingLoad
from tests.support.cluster import Cluster, build_environment
from tests.support.servers import PostgresServer, RedisServer

COUNTERS_QUERY = """SELECT xact_commit, tup_inserted + tup_updated + tup_deleted, pg_current_wal_insert_lsn() - '0/0'
    FROM pg_stat_database WHERE datname = current_database()"""
STATISTICS_DELAY_SECONDS = 11  # an idle PostgreSQL connection reports its counts within ten seconds


def get_tree_cpu_seconds(process):
    """Include running and terminated child processes."""
    return sum(process.cpu_times()[:4]) + sum(sum(child.cpu_times()[:2]) for child in process.children())


class ResourceMonitor:
    """Records CPU time once the sockets are open, then samples peak memory."""

    def __init__(self, cluster, postgres, redis):
        postmaster_pid = int(Path(postgres.data_directory, "postmaster.pid").read_text().split()[0])
        pids = {"web": cluster.web_nodes[0].process.pid, "worker": cluster.workers[0].process.pid}
        self.nodes = {name: psutil.Process(pid) for name, pid in pids.items()}
        self.processes = {
            **self.nodes,
            "redis": psutil.Process(redis.process.pid),
            "postgres": psutil.Process(postmaster_pid),
        }
        self.cluster = cluster
        self.idle_bytes = self.peak_bytes = self.get_memory_bytes()

    def get_memory_bytes(self):
        return {name: process.memory_info().rss for name, process in self.nodes.items()}

    def get_cpu_seconds(self):
        return {name: get_tree_cpu_seconds(process) for name, process in self.processes.items()}

    async def sample_resources(self, http):
        self.cpu_before = self.get_cpu_seconds()
        while True:
            self.peak_bytes = {
                name: max(self.peak_bytes[name], current_bytes)
                for name, current_bytes in self.get_memory_bytes().items()
            }
            await asyncio.sleep(0.5)


class MonitoredLoad(StreamingLoad):
    def _create_conversations(self, api, url):
        chats = super()._create_conversations(api, url)
        time.sleep(STATISTICS_DELAY_SECONDS)
        self.monitor.idle_bytes = self.monitor.get_memory_bytes()
        (self.counters_before,) = self.monitor.cluster.execute_sql(COUNTERS_QUERY)
        return chats

    def _is_stored(self, api, chat):
        if not hasattr(self, "cpu_after"):
            self.cpu_after = self.monitor.get_cpu_seconds()
            time.sleep(STATISTICS_DELAY_SECONDS)
            (self.counters_after,) = self.monitor.cluster.execute_sql(COUNTERS_QUERY)
        return super()._is_stored(api, chat)


def measure_cluster(stream_count, delta_count, ramp_seconds):
    with tempfile.TemporaryDirectory() as directory, PostgresServer() as postgres, RedisServer() as redis:
        environment = build_environment(postgres.create_database(), redis.url, Path(directory))
        with Cluster(Path(directory), environment, web_nodes=1, workers=1) as cluster:
            load = MonitoredLoad(stream_count, delta_count, ramp_seconds=ramp_seconds)
            load.monitor = monitor = ResourceMonitor(cluster, postgres, redis)
            metrics = asyncio.run(load.collect_metrics(cluster.web_nodes[0], cluster.apis[0], monitor.sample_resources))
    del metrics["cpu_us_per_delta"], metrics["memory_mib"]
    for component, after in load.cpu_after.items():
        metrics[f"{component}_cpu_ms_per_answer"] = round(
            (after - monitor.cpu_before[component]) / stream_count * 1000, 1
        )
    for component, idle_bytes in monitor.idle_bytes.items():
        metrics[f"{component}_idle_mib"] = idle_bytes // 2**20
        metrics[f"{component}_kib_per_answer"] = (monitor.peak_bytes[component] - idle_bytes) // stream_count // 1024
    counts = zip(("transactions", "rows_written", "wal_bytes"), load.counters_before, load.counters_after, strict=True)
    return metrics | {f"{name}_per_answer": round((after - before) / stream_count) for name, before, after in counts}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", dest="stream_count", type=int, default=100)
    parser.add_argument("--deltas", dest="delta_count", type=int, default=500)
    parser.add_argument("--ramp", dest="ramp_seconds", type=float, default=5)
    _, hard_file_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_file_limit, 2**16), hard_file_limit))
    for name, value in measure_cluster(**vars(parser.parse_args())).items():
        print(f"{name:32}{value}")
