"""Orders an assistant's models by their recent rates of failed requests and invalid tool calls."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache, reduce
from operator import or_
from typing import Any

from django.db.models import Q
from django.utils import timezone

from chat.agent.retry_policy import is_outage
from chat.models import AssistantVersion, ModelCall
from chat.models.candidates import Candidate

# Outages are brief and invalid calls are persistent, so their windows differ. A demotion expires with its samples.
FAILURE_WINDOW = timedelta(minutes=30)
MISTAKE_WINDOW = timedelta(hours=24)
MAX_SAMPLE_SIZE = 500
MIN_SAMPLE_SIZE = 20
DEMOTION_MARGIN = 0.05
CACHE_SECONDS = 30
Z_SCORE = 1.96


@dataclass(frozen=True, slots=True)
class Sample:
    bad: int = 0
    total: int = 0
    bad_request_ids: tuple[int, ...] = ()

    @classmethod
    def from_outcomes(cls, is_bad_by_id: dict[int, bool]) -> Sample:
        bad_request_ids = tuple(pk for pk, is_bad in is_bad_by_id.items() if is_bad)
        return cls(len(bad_request_ids), len(is_bad_by_id), bad_request_ids)

    @property
    def is_sufficient(self) -> bool:
        return self.total >= MIN_SAMPLE_SIZE

    @property
    def rate_lower_bound(self) -> float:
        """The lower bound of the Wilson score interval, so that a small sample does not demote a model."""
        if not (self.is_sufficient and self.bad):
            return 0
        error_margin = Z_SCORE * math.sqrt(self.bad * (1 - self.bad / self.total) + Z_SCORE**2 / 4)
        return (self.bad + Z_SCORE**2 / 2 - error_margin) / (self.total + Z_SCORE**2)


type ModelKey = tuple[int, str]  # a provider's id and a model's name
type ModelSamples = tuple[Sample, Sample]  # failures and mistakes


@dataclass(frozen=True, slots=True)
class ModelScore:
    candidate: Candidate
    configured_rank: int  # starts at 1
    failures: Sample
    mistakes: Sample
    demoted: bool
    risk: float
    paused: bool = False  # set only for display; the retry policy applies the pause

    @property
    def risk_percent(self) -> float:
        return self.risk * 100


def order_candidates(version: AssistantVersion, candidates: list[Candidate], current_origin: str) -> list[Candidate]:
    """Return `candidates` by score, with `current_origin` first to preserve its prompt cache and reasoning."""
    if not version.route_by_reliability or len(candidates) < 2:
        return candidates
    ranked_candidates = [score.candidate for score in score_models(version, candidates)]
    return sorted(ranked_candidates, key=lambda candidate: candidate.model.origin != current_origin)


def score_models(version: AssistantVersion, candidates: list[Candidate]) -> list[ModelScore]:
    """Return scores in the configured order, with those over `DEMOTION_MARGIN` above the lowest risk last."""
    model_samples = get_recent_samples(candidates)
    if not version.tools:
        model_samples = [(failures, Sample()) for failures, _mistakes in model_samples]
    risks = [failures.rate_lower_bound + mistakes.rate_lower_bound for failures, mistakes in model_samples]
    scores = [
        ModelScore(candidate, configured_rank, *samples, demoted=risk > min(risks) + DEMOTION_MARGIN, risk=risk)
        for configured_rank, (candidate, samples, risk) in enumerate(
            zip(candidates, model_samples, risks, strict=True), start=1
        )
    ]
    return sorted(scores, key=lambda score: score.risk if score.demoted else 0)


def get_recent_samples(candidates: list[Candidate]) -> list[ModelSamples]:
    """Return the samples of each candidate. All cache misses are loaded in one query."""
    cache = get_sample_cache(int(time.monotonic() // CACHE_SECONDS))
    keys = [(candidate.provider.pk, candidate.model.name) for candidate in candidates]
    if missing_keys := set(keys) - cache.keys():
        calls = _load_recent_calls(missing_keys)
        cache.update({key: _build_samples(calls[key]) for key in missing_keys})
    return [cache[key] for key in keys]


@lru_cache(maxsize=1)
def get_sample_cache(_period_index: int) -> dict[ModelKey, ModelSamples]:
    return {}


def _load_recent_calls(keys: set[ModelKey]) -> defaultdict[ModelKey, list[Any]]:
    recent_calls = ModelCall.objects.filter(started_at__gte=timezone.now() - MISTAKE_WINDOW).order_by("-started_at")
    recent_calls = recent_calls.exclude(purpose=ModelCall.Purpose.CONNECTION_TEST)  # it may have tried other settings
    conditions = [
        Q(pk__in=recent_calls.filter(provider=provider, model=model)[:MAX_SAMPLE_SIZE]) for provider, model in keys
    ]
    columns = ("id", "provider", "model", "started_at", "status", "fault", "http_status", "calls", "bad_calls")
    calls = defaultdict(list)
    for row in ModelCall.objects.filter(reduce(or_, conditions)).values_list(*columns, named=True):
        calls[row.provider, row.model].append(row)
    return calls


def _build_samples(calls: list[Any]) -> ModelSamples:
    """Count failures and mistakes. A request that was rejected for its content counts in neither sample."""
    window_start = timezone.now() - FAILURE_WINDOW
    failure_flags, mistake_flags = {}, {}
    for call in calls:
        is_down = is_outage(call.fault, call.http_status)
        if (is_down or call.status == ModelCall.Status.OK) and call.started_at >= window_start:
            failure_flags[call.id] = is_down
        if call.calls:
            mistake_flags[call.id] = call.bad_calls > 0
    return Sample.from_outcomes(failure_flags), Sample.from_outcomes(mistake_flags)
