"""Gets one reply from an assistant's models: truncates the history to fit, and falls back when a model is down."""

import time
from dataclasses import dataclass

from chat.agent import context_window
from chat.agent.context_window import Truncation
from chat.agent.plan import ModelReply, Notice
from chat.agent.run_recorder import RunRecorder
from chat.core import http_client
from chat.llm import ollama
from chat.llm.client import Attempt, ModelClient, RetryPolicy
from chat.llm.dialect_adapter import apply_settings
from chat.llm.errors import TRANSIENT_KINDS, ProviderError, ProviderErrorKind
from chat.llm.reply import OnDelta
from chat.llm.request import Model, Request
from chat.llm.request_body import MissingFileError

RETRY_POLICY_WITH_FALLBACK = RetryPolicy(max_attempts=2, max_delay_seconds=5)
COOLDOWN_SECONDS = 60
OUTAGE_KINDS = {
    *TRANSIENT_KINDS,
    ProviderErrorKind.CREDENTIALS,
    ProviderErrorKind.NO_CREDIT,
    ProviderErrorKind.FORBIDDEN,
    ProviderErrorKind.UNKNOWN_MODEL,
}
WRONG_URL_STATUSES = {301, 302, 303, 307, 308, 404, 405, 410}

_cooldown_deadlines: dict[tuple[str, str], float] = {}


class FallbackClient:
    """Requests the replies of one run. It tries the model of the previous reply first."""

    def __init__(
        self, models: list[Model], recorder: RunRecorder, truncation: Truncation, truncation_origin: str
    ) -> None:
        self.models = sorted(models, key=is_in_cooldown)
        self.recorder = recorder
        self.truncation = truncation
        self.truncation_origin = truncation_origin
        self.expected_origin = models[0].origin
        self.reported_notices: set[Notice] = set()  # adaptation notices apply to every step, so report each once

    async def request_reply(self, request: Request) -> ModelReply:
        for model in self.models:
            is_last = model is self.models[-1]
            try:
                model_reply, attempt = await self._request_from_model(model, request, has_fallback=not is_last)
                break
            except ProviderError as error:
                is_unavailable = is_outage(error.kind, error.status)
                if is_unavailable:
                    _start_cooldown(model, error)
                if is_last or not is_unavailable:
                    raise
        notices = [
            notice for notice in _get_adaptation_notices(request, attempt) if notice not in self.reported_notices
        ]
        self.reported_notices.update(notices)
        model_reply.notices.extend(notices)
        if model.origin != self.expected_origin:
            model_reply.notices.append(Notice.FALLBACK)
        self.models = [
            apply_settings(model, attempt.learned_settings),
            *(other_model for other_model in self.models if other_model is not model),
        ]
        self.expected_origin = self.truncation_origin = model.origin
        self.truncation = model_reply.truncation
        return model_reply

    async def _request_from_model(
        self, model: Model, request: Request, *, has_fallback: bool
    ) -> tuple[ModelReply, Attempt]:
        model = await ollama.load_context_size(http_client.get_client(), model)
        retry_policy = RETRY_POLICY_WITH_FALLBACK if has_fallback else RetryPolicy()
        # Another model may have a larger context, so it does not inherit the truncation.
        initial_truncation = (
            self.truncation if model.origin == self.truncation_origin else self.truncation.reset_for_new_model()
        )
        truncation = context_window.truncate_to_context(initial_truncation, request, model)
        while True:
            client = ModelClient(http_client.get_client(), _AttemptRecorder(self.recorder, truncation), retry_policy)
            try:
                reply, attempt = await client.request_reply(model, truncation.truncate_request(request))
            except ProviderError as error:
                next_truncation = context_window.truncate_after_error(
                    truncation, initial_truncation, request, model, error
                )
                if next_truncation == truncation:
                    raise
                truncation = next_truncation
            except MissingFileError as error:
                if error.file_id in context_window.get_new_file_ids(request.turns):
                    raise  # the user can attach it again
                truncation = truncation.reject_files({error.file_id})
            else:
                return ModelReply(reply, truncation, _get_truncation_notices(initial_truncation, truncation)), attempt


@dataclass(frozen=True, slots=True)
class _AttemptRecorder:
    """Forwards each attempt to the `RunRecorder`, with the truncation of its history."""

    recorder: RunRecorder
    truncation: Truncation

    async def begin_attempt(self, attempt: Attempt) -> OnDelta:
        return await self.recorder.begin_attempt(attempt, self.truncation)

    async def fail_attempt(self, error: ProviderError) -> None:
        await self.recorder.fail_attempt(error)


def is_outage(error_kind: str, http_status: int | None) -> bool:
    """Return whether the error is caused by the model or its provider, not by this request."""
    return error_kind in OUTAGE_KINDS or http_status in WRONG_URL_STATUSES


def _get_truncation_notices(previous: Truncation, current: Truncation) -> list[Notice]:
    conditions = {
        Notice.SHORTENED: current.is_shorter_than(previous),
        Notice.FILES_EVICTED: current.files_from > max(previous.files_from, current.turns_from),
        Notice.FILE_REJECTED: current.rejected_file_ids != previous.rejected_file_ids,
    }
    return [notice for notice, applies in conditions.items() if applies]


def _get_adaptation_notices(request: Request, attempt: Attempt) -> list[Notice]:
    """Return a notice for each option of `request` that `attempt` changed or omitted."""
    sent_request = attempt.request
    is_effort_changed = request.effort not in ("", sent_request.effort)
    is_reasoning_off = sent_request.effort in ("", "none")
    conditions = {
        Notice.CHOICE_RELAXED: request.is_choice_forced and not sent_request.is_choice_forced,
        Notice.EFFORT_ADJUSTED: is_effort_changed and not is_reasoning_off,
        Notice.EFFORT_IGNORED: is_effort_changed and is_reasoning_off and request.effort != "none",
        Notice.SEARCH_UNAVAILABLE: request.web_search and attempt.model.dialect.search_tool == "none",
    }
    return [notice for notice, applies in conditions.items() if applies]


def _start_cooldown(model: Model, error: ProviderError) -> None:
    cooldown_seconds = min(max(COOLDOWN_SECONDS, error.retry_after or 0), 10 * COOLDOWN_SECONDS)
    _cooldown_deadlines[model.base_url, model.origin] = time.monotonic() + cooldown_seconds


def is_in_cooldown(model: Model) -> bool:
    """A model in cooldown is tried last, but it is still tried."""
    return _cooldown_deadlines.get((model.base_url, model.origin), 0) > time.monotonic()
