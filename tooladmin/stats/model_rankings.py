"""The current model order of each assistant that routes by reliability."""

from dataclasses import dataclass, replace
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from chat.agent import retry_policy
from chat.models import Assistant, ModelCall
from chat.models.candidates import Candidate, load_candidates
from chat.runs import model_router

ROUTING_PARAMETERS = {
    "failure_minutes": model_router.FAILURE_WINDOW // timedelta(minutes=1),
    "mistake_hours": model_router.MISTAKE_WINDOW // timedelta(hours=1),
    "max_sample_size": model_router.MAX_SAMPLE_SIZE,
    "min_sample_size": model_router.MIN_SAMPLE_SIZE,
    "margin_percent": round(model_router.DEMOTION_MARGIN * 100),
    "cache_seconds": model_router.CACHE_SECONDS,
}


@dataclass(frozen=True, slots=True)
class ModelRanking:
    assistant: Assistant
    scores: list[model_router.ModelScore]


def build_rankings() -> list[ModelRanking]:
    assistants = Assistant.objects.filter(retired_at=None, published__route_by_reliability=True)
    assistants = assistants.select_related("published").order_by("name")
    versions = {assistant: assistant.published for assistant in assistants if assistant.published}
    model_keys = [model_key for version in versions.values() for model_key in version.model_keys]
    candidates_by_key = {
        (candidate.provider.pk, candidate.model.name): candidate
        for candidate in (load_candidates(model_keys) if model_keys else [])
    }
    model_router.get_recent_samples(list(candidates_by_key.values()))  # fills the cache in one batch
    paused_keys = {key for key, candidate in candidates_by_key.items() if _is_paused(candidate)}
    rankings = []
    for assistant, version in versions.items():
        candidates = [
            candidates_by_key[model_key]
            for model_key in dict.fromkeys(version.model_keys)
            if model_key in candidates_by_key
        ]
        scores = [
            replace(score, paused=(score.candidate.provider.pk, score.candidate.model.name) in paused_keys)
            for score in model_router.score_models(version, candidates)
        ]
        rankings.append(ModelRanking(assistant, sorted(scores, key=lambda score: score.paused)))
    return rankings


def get_bad_request_ids(provider_id: int, model: str, sample_name: str) -> tuple[int, ...]:
    """Return the requests that routing counts in the model's sample of `failures` or of `mistakes`."""
    for failures, mistakes in model_router.get_recent_samples(load_candidates([(provider_id, model)])):
        return (failures if sample_name == "failures" else mistakes).bad_request_ids
    return ()


def _is_paused(candidate: Candidate) -> bool:
    """Return whether runs try this model last because it has just failed."""
    if not settings.TOOLCHAT_CLUSTER:
        return retry_policy.is_in_cooldown(candidate.model)
    # Workers keep the pause in their own memory, so a web node infers it from the latest request.
    requests = ModelCall.objects.filter(provider=candidate.provider, model=candidate.model.name, run__isnull=False)
    latest = requests.only("started_at", "duration_ms", "fault", "http_status").order_by("-started_at").first()
    if not latest or not retry_policy.is_outage(latest.fault, latest.http_status):
        return False
    ended_at = latest.started_at + timedelta(milliseconds=latest.duration_ms or 0)
    return timezone.now() - ended_at < timedelta(seconds=retry_policy.COOLDOWN_SECONDS)
