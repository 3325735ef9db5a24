"""Finds each check's latest result that still describes the published configuration."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import chain

from django.db.models import F, Window
from django.db.models.functions import RowNumber

from chat.models import AssistantVersion, Tool, ToolVersion
from tooladmin.checks.assertions import Expectation
from tooladmin.models.checks import Check, Trial

MAX_TRIALS_PER_CHECK = 20
# Versions are compared by what affects a trial, since a rollback or a publication can copy a version under a new id.
TOOL_FIELDS = ("name", "description", "parameters", "kind", "config")
ASSISTANT_FIELDS = (
    *("system_prompt", "tool_choice", "parallel_tool_calls", "max_steps", "effort", "max_output_tokens"),
    "extra_body",
)


@dataclass(frozen=True, slots=True)
class PublishedResult:
    verdict: str  # "outdated" if the check or the published configuration changed after every trial
    evaluation_id: int


def get_published_results(checks: Sequence[Check]) -> dict[int, PublishedResult]:
    """Return the results by check id. A check that never ran has none."""
    trials = list(
        Trial.objects.filter(of_check__in=checks)
        .exclude(verdict=Trial.Verdict.PENDING)
        .annotate(recency=Window(RowNumber(), partition_by=F("of_check"), order_by="-pk"))
        .filter(recency__lte=MAX_TRIALS_PER_CHECK)
        .order_by("pk")
        .defer("replies", "detail")
        .prefetch_related("assistant_version")
    )
    checks_by_id = {check.pk: check for check in checks}
    configuration = PublishedConfiguration(trials)
    outdated = {trial.check_number: PublishedResult("outdated", trial.evaluation_id) for trial in trials}
    return outdated | {
        trial.check_number: PublishedResult(trial.verdict, trial.evaluation_id)
        for trial in trials
        if configuration.matches_trial(checks_by_id[trial.check_number], trial)
    }


class PublishedConfiguration:
    def __init__(self, trials: Iterable[Trial]) -> None:
        published_tools = Tool.objects.filter(retired_at=None, published__isnull=False)
        self.version_ids = dict(published_tools.values_list("pk", "published"))
        tried_ids = set(chain.from_iterable(trial.tool_versions for trial in trials))
        superseded = ToolVersion.objects.filter(pk__in=tried_ids.difference(self.version_ids.values()))
        # Maps a tried version to the published one with the same content.
        self.equivalent_ids = {
            version.pk: version.tool.published_id
            for version in superseded.select_related("tool__published")
            if version.tool.published and _has_equal_fields(version, version.tool.published, TOOL_FIELDS)
        }

    def matches_trial(self, check: Check, trial: Trial) -> bool:
        """Return whether running `check` now would repeat `trial`."""
        if not (published := check.assistant.published):
            return False
        expectation = Expectation(check.expect, check.tool.name if check.tool else "", check.arguments, check.text)
        published_tool_ids = {self.version_ids[pk] for pk in published.tools if pk in self.version_ids}
        return (
            json.dumps(trial.expectation, sort_keys=True) == json.dumps(asdict(expectation), sort_keys=True)
            and (trial.provider_id, trial.model) == (published.provider_id, published.model)
            and _has_equal_fields(trial.assistant_version, published, ASSISTANT_FIELDS)
            and {self.equivalent_ids.get(pk, pk) for pk in trial.tool_versions} == published_tool_ids
        )


def _has_equal_fields[V: (ToolVersion, AssistantVersion)](first: V, second: V, field_names: Iterable[str]) -> bool:
    return all(getattr(first, name) == getattr(second, name) for name in field_names)
