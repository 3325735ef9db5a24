"""A model's reply, its streamed deltas and its token usage."""

from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from chat.llm.parts import Native, Part


class Delta(NamedTuple):
    """More text for one part of a reply in progress. `part` counts parts from 0 in order of appearance.

    For a call, `text` continues the arguments and `name` is the tool's. `text` never holds a lone surrogate.
    """

    part: int
    kind: str
    text: str
    name: str = ""


type OnDelta = Callable[[Delta], None]


class Stop(StrEnum):
    END = "end"
    LENGTH = "length"
    PAUSE = "pause"  # a provider-side tool needs another request
    REFUSAL = "refusal"


@dataclass(slots=True)
class Usage:
    """Input includes cached tokens and output includes reasoning, for every provider."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost: Decimal | None = None  # as the provider reported it, in its own unit
    is_estimate: bool = False  # the provider did not report all of the counts


@dataclass(frozen=True, slots=True)
class Reply:
    parts: tuple[Part, ...]
    native: Native
    stop: Stop
    stop_reason: str  # as the provider reported it
    usage: Usage = field(default_factory=Usage)
