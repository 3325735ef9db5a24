"""Provider errors, classified by how the caller can recover."""

from enum import StrEnum

from chat.llm.parts import Call


class ProviderErrorKind(StrEnum):
    UNREACHABLE = "unreachable"
    OVERLOADED = "overloaded"  # 408, 409, 5xx, or an equivalent error inside a 200
    RATE_LIMITED = "rate_limited"
    BROKEN_STREAM = "broken_stream"  # empty, cut off or unreadable
    SILENT = "silent"  # no progress before the deadline
    CREDENTIALS = "credentials"
    NO_CREDIT = "no_credit"
    FORBIDDEN = "forbidden"  # the account or its region may not use the model
    UNKNOWN_MODEL = "unknown_model"  # misspelled or retired
    TOO_LONG = "too_long"
    STALE_REASONING = "stale_reasoning"  # earlier reasoning was rejected
    FORCED_CHOICE = "forced_choice"  # a forced tool_choice was rejected
    REFUSED = "refused"


TRANSIENT_KINDS = {
    ProviderErrorKind.UNREACHABLE,
    ProviderErrorKind.OVERLOADED,
    ProviderErrorKind.RATE_LIMITED,
    ProviderErrorKind.BROKEN_STREAM,
    ProviderErrorKind.SILENT,
}


class ProviderError(Exception):
    """`detail` is the provider's message and `body` is a bounded excerpt. Neither contains the API key."""

    def __init__(
        self,
        kind: ProviderErrorKind,
        detail: str = "",
        *,
        status: int | None = None,
        body: str = "",
        retryable: bool | None = None,
        retry_after: float | None = None,
        rejected_call: Call | None = None,
    ) -> None:
        super().__init__(detail or kind.value)
        self.kind = kind
        self.detail = detail
        self.status = status
        self.body = body
        self.retryable = kind in TRANSIENT_KINDS if retryable is None else retryable
        self.retry_after = retry_after
        self.rejected_call = rejected_call  # a tool call of the model that the provider's own validation rejected
