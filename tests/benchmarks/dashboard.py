"""Times dashboard pages on the data of `big_history`: python -m tests.benchmarks.dashboard DIRECTORY [TEXT]"""

import argparse
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import date, timedelta

import httpx

from tests.benchmarks.big_history import set_up_django
from tests.benchmarks.dashboard_urls import URLS
from tests.support.subprocesses import find_free_port, wait_until

P95_LIMIT_MS = 200


@contextmanager
def run_server(cookies):
    port = find_free_port()
    command = [sys.executable, "manage.py", "serve", "--port", str(port)]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", cookies=cookies, trust_env=False, timeout=120)

    def is_healthy():
        assert server.poll() is None, "the server did not start"
        with suppress(httpx.TransportError):
            return client.get("/healthz").is_success

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server, client:
        try:
            wait_until(is_healthy, 120)
            yield client
        finally:
            server.terminate()


def measure_request_ms(client, url):
    started_at = time.perf_counter()
    client.get(url).raise_for_status()
    return (time.perf_counter() - started_at) * 1000


def measure_request_cost(client, url):
    """Return the query count and CPU milliseconds. Machine load affects CPU time less than wall-clock time."""
    from django.db import connection
    from django.test.utils import CaptureQueriesContext

    client.get(url)
    started_at = time.process_time()
    with CaptureQueriesContext(connection) as queries:
        client.get(url)
    return len(queries), (time.process_time() - started_at) * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory")
    parser.add_argument("text", nargs="?", default="", help="time only the URLs that contain this text")
    parser.add_argument("--repeat", type=int, default=20)
    options = parser.parse_args()
    set_up_django(options.data_directory)

    from django.contrib.auth.models import User
    from django.test import Client

    django_client = Client(headers={"Host": "localhost"})
    django_client.force_login(User.objects.get(username="chief"))
    days_ago = [date.today() - timedelta(days=day_count) for day_count in range(400)]
    max_p95_ms = 0
    with run_server({name: cookie.value for name, cookie in django_client.cookies.items()}) as client:
        print("p50 ms  p95 ms  CPU ms  queries")
        for url in (template.format(ago=days_ago) for template in URLS if options.text in template):
            measure_request_ms(client, url)
            durations_ms = [measure_request_ms(client, url) for _ in range(options.repeat)]
            p95_ms = statistics.quantiles(durations_ms, day_count=20, method="inclusive")[-1]
            query_count, cpu_ms = measure_request_cost(django_client, url)
            print(
                f"{statistics.median(durations_ms):6.0f}  {p95_ms:6.0f}  {cpu_ms:6.0f}  {query_count:7}  {url}",
                flush=True,
            )
            max_p95_ms = max(max_p95_ms, p95_ms)
    sys.exit(f"p95 is {max_p95_ms:.0f} ms; the limit is {P95_LIMIT_MS} ms" if max_p95_ms > P95_LIMIT_MS else 0)


if __name__ == "__main__":
    main()
