"""Measures a real server: make bench ARGS="one-delta tool-loop". With no names it runs every scenario."""

import argparse
import resource
import statistics
import tempfile

from tests.benchmarks.scenarios import SCENARIOS
from tests.support.process import ApiClient, Node


def run_scenario(scenario):
    with tempfile.TemporaryDirectory() as data_directory, Node(data_directory) as node:
        return scenario(node, ApiClient(node))


parser = argparse.ArgumentParser(description=__doc__, epilog=f"Scenarios: {', '.join(SCENARIOS)}")
parser.add_argument("names", nargs="*", default=SCENARIOS)
parser.add_argument("--repeat", type=int, default=1, help="report the median of this many runs")
options = parser.parse_args()
if unknown_names := set(options.names) - set(SCENARIOS):
    parser.error(f"unknown scenario: {', '.join(unknown_names)}")

_, hard_file_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_file_limit, 2**16), hard_file_limit))
for name in options.names:
    results = [run_scenario(SCENARIOS[name]) for _ in range(options.repeat)]
    print(
        f"{name:30}",
        *(f"{key}={statistics.median(result[key] for result in results)}" for key in results[0]),
        flush=True,
    )
