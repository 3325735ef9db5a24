"""Logs and counts a run and its calls after it ends, from the stored rows, which adds no work to streaming."""

import logging
from typing import Any

from django.db import transaction
from django.db.models import F, QuerySet

from chat.core.log_formatters import RUN_LOGGER_NAME
from chat.models import ModelCall, Run, ToolCall
from chat.runs import metrics

logger = logging.getLogger(RUN_LOGGER_NAME)


def report_on_commit(run: Run, **kwargs: Any) -> None:
    transaction.on_commit(lambda: report_run(run), robust=True)


def report_model_calls(calls: QuerySet[ModelCall]) -> None:
    for call in calls.order_by("pk").values(
        "run", "model", "status", "fault", "duration_ms", "first_text_ms", "input_tokens", "output_tokens",
        model_call=F("pk"), provider_name=F("provider__name"),
    ):  # fmt: skip
        fields = {**call, "provider": call["provider_name"], "failure": call["fault"]}
        logger.info("A model call ended.", extra=fields)
        metrics.count_model_call(fields)


def report_run(run: Run) -> None:
    report_model_calls(ModelCall.objects.filter(run=run.pk))
    # Use the version's name: `ToolCall.name` is arbitrary model output, unsuitable for a metric label.
    tool_calls = ToolCall.objects.filter(run=run.pk)
    for call in tool_calls.values("status", "duration_ms", tool_call=F("pk"), tool=F("version__name")):
        logger.info("A tool call ended.", extra={"run": run.pk, **call})
        metrics.count_tool_call(call)
    assert run.finished_at
    fields = {
        "conversation": run.conversation_id,
        "user": run.user_id,
        "status": run.status,
        "failure": run.failure,
        "duration_ms": round((run.finished_at - run.created_at).total_seconds() * 1000),
    }
    logger.info("A run ended.", extra={"run": run.pk, **fields})
    metrics.count_run(fields)
