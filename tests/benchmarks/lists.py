"""Times the tool list and a bulk action on 5,000 tools: python -m tests.benchmarks.lists"""

import tempfile
import time

from tests.benchmarks.big_history import set_up_django
from tests.benchmarks.dashboard import measure_request_cost

TOOL_COUNT = 5000
QUERY_STRINGS = ["", "page=100", "q=ЗАКАЗЫ+4999", "q=absent", "sort=-changed", "sort=kind&kind=http", "state=draft"]


def run_benchmark():
    from django.contrib.auth.models import User
    from django.test import Client

    from chat.models import Tool
    from chat.project.migration_runner import migrate_database
    from tests.support.list_fixtures import create_tools

    migrate_database()
    tools = create_tools([f"tool_{index}" for index in range(TOOL_COUNT)])
    client = Client(headers={"Host": "localhost"})
    client.force_login(User.objects.create_superuser("admin"))
    print("CPU ms  queries")
    for query_string in QUERY_STRINGS:
        query_count, cpu_ms = measure_request_cost(client, f"/dashboard/tools/?{query_string}")
        print(f"{cpu_ms:6.0f}  {query_count:7}  ?{query_string}")

    started_at, cpu_started_at = time.perf_counter(), time.process_time()
    ids = ",".join(str(tool.pk) for tool in tools)
    client.post("/dashboard/tools/bulk/", {"action": "retire", "ids": ids, "confirmed": "yes"})
    assert not Tool.objects.filter(retired_at=None).exists()
    print(
        f"Retiring all: {time.perf_counter() - started_at:.1f} s, {time.process_time() - cpu_started_at:.1f} s of CPU"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data_directory:
        set_up_django(data_directory)
        run_benchmark()
