"""Model calls outside a run: titles, checks, tool trials and connection tests. They count in usage and quotas."""

from dataclasses import dataclass, field
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from chat.core import http_client
from chat.core.unicode import to_storable
from chat.llm.client import Attempt, ModelClient, RetryPolicy
from chat.llm.errors import ProviderError
from chat.llm.reply import OnDelta, Reply
from chat.llm.request import Request, remove_provider_tools
from chat.models import ModelCall
from chat.models.candidates import Candidate
from chat.runs.monitoring import report_model_calls
from chat.runs.usage import build_usage_fields

RETRY_POLICY = RetryPolicy(max_attempts=2, max_delay_seconds=5)


@dataclass(slots=True)
class CallRecorder:
    """Collects attempts in memory until `save`. It stores no content, so erasure has nothing to remove."""

    candidate: Candidate
    purpose: ModelCall.Purpose
    user_id: int | None
    attempts: list[tuple[datetime, Attempt]] = field(default_factory=list)

    async def request_reply(self, request: Request, retry_policy: RetryPolicy = RETRY_POLICY) -> Reply:
        """Call the model without the tools that its provider would run. The caller must then call `save`."""
        client = ModelClient(http_client.get_client(), self, retry_policy)
        reply, _attempt = await client.request_reply(*remove_provider_tools(self.candidate.model, request))
        return reply

    def complete_and_save(self, request: Request, retry_policy: RetryPolicy = RETRY_POLICY) -> Reply:
        """For synchronous views and commands."""
        try:
            return http_client.run_blocking(self.request_reply(request, retry_policy))
        finally:
            self.save()

    async def begin_attempt(self, attempt: Attempt) -> OnDelta:
        self.attempts.append((timezone.now(), attempt))
        return lambda _delta: None

    async def fail_attempt(self, error: ProviderError) -> None:
        """Do nothing: `save` reads the error from `Attempt.error`."""

    @transaction.atomic
    def save(self) -> list[ModelCall]:
        calls = ModelCall.objects.bulk_create(self._build_row(*entry) for entry in self.attempts)
        # A connection test may use settings that are not the stored ones.
        if self.purpose != ModelCall.Purpose.CONNECTION_TEST:
            for _started_at, attempt in self.attempts:
                if attempt.reply:
                    self.candidate.provider.save_learned_settings(attempt.model.name, attempt.learned_settings)
        saved_calls = ModelCall.objects.filter(pk__in=[call.pk for call in calls])
        transaction.on_commit(lambda: report_model_calls(saved_calls), robust=True)
        return calls

    def _build_row(self, started_at: datetime, attempt: Attempt) -> ModelCall:
        provider, model_name = self.candidate.provider, attempt.model.name
        call = ModelCall(
            purpose=self.purpose,
            user_id=self.user_id,
            provider_id=provider.pk,
            model=model_name,
            status=ModelCall.Status.INTERRUPTED,
            started_at=started_at,
            duration_ms=attempt.duration_ms,
            currency=provider.currency,
            recipe={},
            awaits_tally=True,
            **build_usage_fields(attempt.get_usage(), provider.pk, model_name, self.candidate.profile),
        )
        if attempt.reply:
            call.status, call.stop_reason = ModelCall.Status.OK, to_storable(attempt.reply.stop_reason)[:60]
        elif error := attempt.error:
            call.status, call.fault, call.http_status = ModelCall.Status.FAILED, error.kind, error.status
        return call
