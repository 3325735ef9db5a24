"""The one way to call a model. It adapts a request to the model, retries it, and reports each HTTP attempt."""

import asyncio
import random
import time
from dataclasses import dataclass, replace
from itertools import count
from typing import Protocol

import httpx

from chat.core.limits import limits
from chat.llm import dialect_adapter, ollama
from chat.llm.encoding import build_headers, build_url, encode_request
from chat.llm.errors import ProviderError, ProviderErrorKind
from chat.llm.formats import FORMATS
from chat.llm.parts import Call, Json, Native, Reasoning, Text
from chat.llm.reply import OnDelta, Reply, Stop, Usage
from chat.llm.reply_builder import Reader
from chat.llm.request import Model, Request
from chat.llm.request_body import BodySummary
from chat.llm.response_stream import StreamReceiver, open_response
from chat.llm.token_estimate import estimate_input_tokens, estimate_output_tokens

FIRST_DELAY_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """How transient failures are retried. A request that is sent again with an adaptation is not a retry."""

    max_attempts: int | None = None  # never more than `limits.provider_attempts`
    max_delay_seconds: float = 60
    max_idle_seconds: float | None = None  # defaults to `limits.provider_silence_seconds`

    def get_delay(self, error: ProviderError, failure_count: int) -> float | None:
        """Return the seconds to wait before the next attempt, or None if there is to be none."""
        max_attempts = min(self.max_attempts or limits.provider_attempts, limits.provider_attempts)
        # An idle timeout is not retried, since a retry could double an already long wait.
        if not error.retryable or error.kind is ProviderErrorKind.SILENT or failure_count >= max_attempts:
            return None
        backoff = FIRST_DELAY_SECONDS * 2 ** (failure_count - 1) * random.uniform(0.75, 1.25)
        delay = backoff if error.retry_after is None else error.retry_after
        return delay if delay <= self.max_delay_seconds else None


class Attempt:
    """One HTTP request to a model. `model` and `request` are as adapted for sending."""

    def __init__(self, model: Model, request: Request, learned_settings: Json) -> None:
        self.model = model
        self.request = request
        self.learned_settings = learned_settings  # inferred from earlier errors; saved if this attempt succeeds
        self.body = encode_request(model, request)
        self.body_summary = BodySummary(0, "")  # set before it is recorded or sent
        self.reply: Reply | None = None
        self.error: ProviderError | None = None
        self.duration_ms = 0
        self._reader: Reader | None = None

    async def send(self, http: httpx.AsyncClient, on_delta: OnDelta, idle_timeout_seconds: float) -> Reply:
        """Raise only ProviderError. Cancellation closes the connection."""
        model, started_at = self.model, time.monotonic()
        self._reader = reader = FORMATS[model.protocol].create_reader(on_delta)
        headers, content = build_headers(model), self.body if self.body.has_files else bytes(self.body)
        if self.body.has_files:  # otherwise it would be sent chunked, which some servers reject
            headers["content-length"] = str(self.body_summary.size)
        response = open_response(http, "POST", build_url(model), headers, content, key=model.api_key)
        try:
            self.reply = await StreamReceiver(reader, model, idle_timeout_seconds).receive(response)
        except ProviderError as error:
            if not error.rejected_call:
                self.error = error
                raise
            self.reply = self._build_rejected_reply(reader, error.rejected_call)
        finally:
            self.duration_ms = round((time.monotonic() - started_at) * 1000)
        return self.reply

    def get_usage(self) -> Usage:
        """Return the usage so far. Counts that the provider has not reported are estimated."""
        usage = self._reader.get_usage() if self._reader else Usage()
        if self.reply and usage.input_tokens and usage.output_tokens:
            return usage
        parts = self.reply.parts if self.reply else self._reader.get_parts() if self._reader else ()
        if self.error and not parts:
            return usage  # nothing was generated, so only reported usage is billed
        is_final = self._reader is not None and self._reader.is_complete and usage.output_tokens > 0
        input_tokens = usage.input_tokens or estimate_input_tokens(self.request)
        output_tokens = max(usage.output_tokens, 0 if is_final else estimate_output_tokens(parts))
        is_estimate = not (is_final and usage.input_tokens)
        return replace(usage, input_tokens=input_tokens, output_tokens=output_tokens, is_estimate=is_estimate)

    def _build_rejected_reply(self, reader: Reader, call: Call) -> Reply:
        """Return a reply with `call`, which the provider rejected, so that the model gets an error result for it."""
        parts = [part for part in reader.get_parts() if isinstance(part, Text | Reasoning)]
        return Reply((*parts, call), Native(self.model.origin, "null"), Stop.END, "tool_use_failed", reader.get_usage())


class Recorder(Protocol):
    """Records every attempt. Either method may raise to cancel the model call."""

    async def begin_attempt(self, attempt: Attempt) -> OnDelta: ...

    async def fail_attempt(self, error: ProviderError) -> None: ...


@dataclass(frozen=True, slots=True)
class ModelClient:
    http: httpx.AsyncClient
    recorder: Recorder
    retry_policy: RetryPolicy = RetryPolicy()

    async def request_reply(self, model: Model, request: Request) -> tuple[Reply, Attempt]:
        """Return the reply and the attempt that produced it. Raise ProviderError if no attempt succeeds."""
        if model.dialect.context_source == "ollama":
            model = await ollama.load_context_size(self.http, model)
            ollama.check_request_size(model, request)
        idle_timeout_seconds = self.retry_policy.max_idle_seconds or limits.provider_silence_seconds
        tried_models, failure_counter = [model], count(1)
        learned_settings: Json = {}
        while True:
            attempt = Attempt(model, dialect_adapter.adapt_request(request, model.dialect), learned_settings)
            attempt.body_summary = await attempt.body.compute_summary()
            on_delta = await self.recorder.begin_attempt(attempt)
            try:
                return await attempt.send(self.http, on_delta, idle_timeout_seconds), attempt
            except ProviderError as error:
                await self.recorder.fail_attempt(error)
                settings = dialect_adapter.infer_settings(model, attempt.request, error)
                if error.kind is ProviderErrorKind.FORCED_CHOICE and attempt.request.is_choice_forced:
                    # Not learned, since a model may accept a forced choice at another reasoning effort.
                    request = replace(request, tool_choice="auto")
                elif (adapted_model := dialect_adapter.apply_settings(model, settings)) not in tried_models:
                    model, learned_settings = adapted_model, learned_settings | settings
                    tried_models.append(model)
                elif (delay := self.retry_policy.get_delay(error, next(failure_counter))) is not None:
                    await asyncio.sleep(delay)
                else:
                    raise
