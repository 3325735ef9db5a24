"""Prometheus metrics, on a port of their own so that the public address never serves them."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from django.core.management import CommandError
from django.db import DatabaseError, connection
from django.db.models import Count, Min
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from prometheus_client import REGISTRY, Counter, Gauge, Histogram, disable_created_metrics, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from chat.models import Run

type Fields = Mapping[str, Any]
type View = Callable[[HttpRequest], HttpResponse]

DURATION_BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
MODEL_LABELS = ("provider", "model")

runs = Counter("toolchat_runs", "Runs that ended.", ["status", "failure"])
run_seconds = Histogram("toolchat_run_seconds", "From a question to the end of its run.", buckets=DURATION_BUCKETS)
model_calls = Counter("toolchat_model_calls", "Requests to providers.", [*MODEL_LABELS, "status", "failure"])
first_text_seconds = Histogram(
    "toolchat_first_text_seconds", "From a request to its first text.", MODEL_LABELS, buckets=DURATION_BUCKETS
)
tokens = Counter("toolchat_tokens", "Tokens that providers reported.", [*MODEL_LABELS, "direction"])
tool_calls = Counter("toolchat_tool_calls", "Tool calls.", ["tool", "status"])
tool_seconds = Histogram("toolchat_tool_seconds", "Duration of the calls that ran.", ["tool"], buckets=DURATION_BUCKETS)
responses = Counter("toolchat_http_responses", "HTTP responses.", ["view", "code"])
response_seconds = Histogram("toolchat_http_seconds", "From a request to its response's headers.", ["view"])
sockets = Gauge("toolchat_sockets", "Sockets open on this process.")


def start_metrics_server(address: str, count_sockets: Callable[[], int]) -> None:
    sockets.set_function(count_sockets)
    host, _, port = address.rpartition(":")
    disable_created_metrics()
    REGISTRY.register(ActiveRunCollector())
    try:
        start_http_server(int(port), host.strip("[]") or "127.0.0.1")
    except (OSError, ValueError, OverflowError) as error:
        hint = "TOOLCHAT_METRICS_ADDRESS takes a free port, as in 9100 or 0.0.0.0:9100"
        raise CommandError(f"Cannot serve metrics at {address}: {error}. {hint}.") from None


def count_run(run: Fields) -> None:
    runs.labels(run["status"], run["failure"]).inc()
    run_seconds.observe(run["duration_ms"] / 1000)


def count_model_call(call: Fields) -> None:
    model = call["provider"], call["model"]
    model_calls.labels(*model, call["status"], call["failure"]).inc()
    tokens.labels(*model, "input").inc(call["input_tokens"])
    tokens.labels(*model, "output").inc(call["output_tokens"])
    if call["first_text_ms"] is not None:
        first_text_seconds.labels(*model).observe(call["first_text_ms"] / 1000)


def count_tool_call(call: Fields) -> None:
    tool_calls.labels(call["tool"] or "", call["status"]).inc()
    if call["duration_ms"] is not None:
        tool_seconds.labels(call["tool"] or "").observe(call["duration_ms"] / 1000)


def time_requests(get_response: View) -> View:
    def handle_request(request: HttpRequest) -> HttpResponse:
        started_at = time.monotonic()
        response = get_response(request)
        view = request.resolver_match.view_name if request.resolver_match else ""
        responses.labels(view, response.status_code).inc()
        response_seconds.labels(view).observe(time.monotonic() - started_at)
        return response

    return handle_request


class ActiveRunCollector(Collector):
    """Queries the database at each scrape, so that every node reports the same values."""

    def collect(self) -> Iterator[GaugeMetricFamily]:
        rows = Run.objects.filter(finished_at=None).values_list("status").annotate(Count("pk"), Min("created_at"))
        try:
            stats_by_status = {
                status: (count, timezone.now() - oldest_created_at) for status, count, oldest_created_at in rows
            }
        except DatabaseError:
            stats_by_status = None
        finally:
            connection.close()  # each scrape has a thread of its own
        yield GaugeMetricFamily(
            "toolchat_database_up", "Whether the database answers.", value=stats_by_status is not None
        )
        if stats_by_status is None:
            return
        counts = GaugeMetricFamily("toolchat_active_runs", "Unfinished runs on all nodes.", labels=["status"])
        ages = GaugeMetricFamily("toolchat_oldest_run_seconds", "Age of the oldest of those.", labels=["status"])
        for status in (Run.Status.QUEUED, Run.Status.RUNNING, Run.Status.AWAITING_APPROVAL):
            count, age = stats_by_status.get(status, (0, None))
            counts.add_metric([status], count)
            ages.add_metric([status], age.total_seconds() if age else 0)
        yield from (counts, ages)
