"""Truncates the copy of a history that is sent to a model. The stored history is never modified.

A truncation is stored with each reply and reused by the next request, so the prefix rarely changes and prompt caches
keep hitting.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from chat.core.limits import limits
from chat.llm.errors import ProviderError, ProviderErrorKind
from chat.llm.parts import File, ModelTurn, Result, Turn, UserTurn
from chat.llm.request import Model, Request
from chat.llm.token_estimate import (
    BYTES_PER_TOKEN,
    get_file_size,
    get_preamble_size,
    get_turn_size,
)

RESERVED_OUTPUT_TOKENS = 4096
TRUNCATION_RATIO = 0.6  # fraction of the budget that a truncated history may use
MIN_CLIP_LENGTH = 500
MAX_MEDIA_COUNT = 100  # images and PDFs in one request; Anthropic's limit
EVICTION_RATIO = 0.5  # of each limit, after an eviction
OMITTED_RESULT_NOTE = "[This result was left out to save space. Call the tool again if you need it.]"
CLIPPED_RESULT_NOTE = "\n[The rest was left out to save space.]"
EVICTED_FILE_REASON = "which was left out to save space. Ask them to attach it again if you need it"
REJECTED_FILE_REASON = "which you cannot read: it was rejected as too large or unreadable. Tell the user so"

_FILE_ERROR_PATTERN = re.compile(
    r"image|\bpdfs?\b|\bfiles?\b|file_data|document|mime|media.type|vision|multimodal", re.I
)


@dataclass(frozen=True, slots=True)
class Truncation:
    """Each `*_from` field is the index of the first turn whose content of that kind is sent."""

    turns_from: int = 0
    results_from: int = 0
    reasoning_from: int = 0
    clip: int = 0  # characters kept of each result in the turn at `results_from`; 0 keeps all
    files_from: int = 0
    rejected_file_ids: tuple[int, ...] = ()  # sorted

    def __post_init__(self) -> None:
        object.__setattr__(self, "rejected_file_ids", tuple(sorted(self.rejected_file_ids)))  # JSON gives a list

    def truncate_request(self, request: Request) -> Request:
        if self == NO_TRUNCATION:
            return request
        turns = self.truncate_turns(request.turns)
        return replace(request, turns=turns, reasoning_from=max(self.reasoning_from - self.turns_from, 0))

    def reset_for_new_model(self) -> Truncation:
        return Truncation(reasoning_from=self.reasoning_from)

    def is_shorter_than(self, previous: Truncation) -> bool:
        """Compare messages and results only, not files or reasoning."""
        get_bounds = attrgetter("turns_from", "results_from", "clip")
        return get_bounds(self) != get_bounds(previous)

    def truncate_turns(self, turns: Sequence[Turn]) -> list[Turn]:
        """Return the turns that are sent, starting with `turns[turns_from]`."""
        return [self._truncate_turn(index, turns[index]) for index in range(self.turns_from, len(turns))]

    def reject_files(self, file_ids: set[int]) -> Truncation:
        return replace(self, rejected_file_ids=tuple(file_ids.union(self.rejected_file_ids)))

    def _omit_file(self, index: int, file: File) -> File:
        if file.id in self.rejected_file_ids:
            return replace(file, omission_reason=REJECTED_FILE_REASON)
        return replace(file, omission_reason=EVICTED_FILE_REASON) if index < self.files_from else file

    def _truncate_turn(self, index: int, turn: Turn) -> Turn:
        if isinstance(turn, UserTurn):
            return (
                replace(turn, files=tuple(self._omit_file(index, file) for file in turn.files)) if turn.files else turn
            )
        if not turn.results or index > self.results_from:
            return turn
        return replace(turn, results=tuple(self._truncate_result(index, result) for result in turn.results))

    def _truncate_result(self, index: int, result: Result) -> Result:
        if index < self.results_from:
            content = OMITTED_RESULT_NOTE
        else:
            content = result.content[: self.clip] + CLIPPED_RESULT_NOTE if self.clip else result.content
        return replace(result, content=content) if len(content) < len(result.content) else result

    def get_size(self, turns: Sequence[Turn], start: int = 0, stop: int | None = None) -> int:
        """Return the approximate size in bytes of `turns[start:stop]` after truncation."""
        indexes = range(len(turns))[max(start, self.turns_from) : stop]
        return sum(get_turn_size(self._truncate_turn(index, turns[index])) for index in indexes)


NO_TRUNCATION = Truncation()
# Stands for each of the oldest turns of a history over `limits.history_text_bytes`, so that indexes stay valid.
UNLOADED_TURN = UserTurn("", typed=False)


def truncate_to_context(truncation: Truncation, request: Request, model: Model) -> Truncation:
    """Extend `truncation` so that `request` fits the attachment limits and the context size of `model`, if known."""
    start_index = next((index for index, turn in enumerate(request.turns) if turn is not UNLOADED_TURN), 0)
    if truncation.turns_from < start_index:
        truncation = replace(truncation, turns_from=start_index)
    if truncation.results_from < start_index:
        truncation = replace(truncation, results_from=start_index, clip=0)
    if eviction_index := find_eviction_index(truncation.truncate_turns(request.turns)):
        truncation = replace(truncation, files_from=truncation.turns_from + eviction_index)
    if not model.context_tokens:
        return truncation
    output_tokens = min(request.max_output_tokens or RESERVED_OUTPUT_TOKENS, model.context_tokens // 4)
    budget_bytes = (model.context_tokens - output_tokens) * BYTES_PER_TOKEN - get_preamble_size(request)
    if truncation.get_size(request.turns) <= budget_bytes:
        return truncation
    return _truncate_to_size(truncation, request.turns, budget_bytes * TRUNCATION_RATIO)


def truncate_after_error(
    truncation: Truncation, initial: Truncation, request: Request, model: Model, error: ProviderError
) -> Truncation:
    """Return the truncation to try after `error`, or `truncation` itself if no alternative remains.

    `initial` is the truncation that was passed to `truncate_to_context` for the first attempt.
    """
    turns = request.turns
    if error.kind is ProviderErrorKind.STALE_REASONING:
        return replace(truncation, reasoning_from=len(turns))
    if error.kind is ProviderErrorKind.TOO_LONG:
        candidate = _truncate_to_size(truncation, turns, truncation.get_size(turns) * TRUNCATION_RATIO)
        if candidate != truncation:
            return candidate
        if not (file_ids := select_largest_files(truncation.truncate_turns(turns), TRUNCATION_RATIO)):
            return truncation
        # Truncating messages and results did not help, so restore them and omit the largest files instead.
        restored = replace(initial, reasoning_from=truncation.reasoning_from)
        return truncate_to_context(restored.reject_files({*truncation.rejected_file_ids, *file_ids}), request, model)
    baseline = replace(truncation, rejected_file_ids=initial.rejected_file_ids)
    suspect_id_sets = iterate_suspect_file_ids(baseline.truncate_turns(turns), error)
    candidates = list(dict.fromkeys([baseline, *map(baseline.reject_files, suspect_id_sets)]))
    # Try the candidates in order. If `truncation` is not among them, skip to the last, which omits the most files.
    if truncation not in candidates:
        return truncation.reject_files(set(candidates[-1].rejected_file_ids))
    return candidates[min(candidates.index(truncation) + 1, len(candidates) - 1)]


def _truncate_to_size(truncation: Truncation, turns: Sequence[Turn], target_size: float) -> Truncation:
    size = truncation.get_size(turns)
    current = truncation
    for candidate, start, stop in _iterate_truncations(truncation, turns):
        if size <= target_size:
            break
        saved_size = current.get_size(turns, start, stop) - candidate.get_size(turns, start, stop)
        current, size = candidate, size - saved_size
        if saved_size:
            truncation = candidate
    return truncation


def _iterate_truncations(truncation: Truncation, turns: Sequence[Turn]) -> Iterator[tuple[Truncation, int, int]]:
    """Yield progressively shorter truncations, least important content first, each with its changed turn range."""
    question_indexes = [index for index, turn in enumerate(turns) if isinstance(turn, UserTurn)]
    question_index, last_index = max(question_indexes, default=0), len(turns) - 1
    for index in range(truncation.results_from, question_index):
        yield (truncation := replace(truncation, results_from=index + 1, clip=0)), index, index + 1
    for index in question_indexes[:-1]:
        if index >= truncation.files_from and get_sent_files(turns[index]):
            yield (truncation := replace(truncation, files_from=index + 1)), index, index + 1
    for index in question_indexes:
        if index > (start := truncation.turns_from):
            yield (truncation := replace(truncation, turns_from=index)), start, index
    for index in range(truncation.results_from, last_index):
        yield (truncation := replace(truncation, results_from=index + 1, clip=0)), index, index + 1
    results = last_turn.results if isinstance(last_turn := turns[last_index], ModelTurn) else ()
    clip = truncation.clip or max((len(result.content) for result in results), default=0)
    while (clip := clip // 2) >= MIN_CLIP_LENGTH:
        yield replace(truncation, clip=clip), last_index, last_index + 1


def get_sent_files(turn: Turn) -> list[File]:
    """Return the files of `turn` whose content is sent."""
    return [file for file in turn.files if not file.omission_reason] if isinstance(turn, UserTurn) else []


def find_eviction_index(turns: Sequence[Turn]) -> int:
    """Return the index of the first turn that keeps its files, or 0 if all files are within the limits.

    An eviction frees half of each limit, so the prefix rarely changes. The last turn with files is never evicted.
    """
    usages = [
        (index, _get_limit_fractions(files)) for index, turn in enumerate(turns) if (files := get_sent_files(turn))
    ]
    byte_fraction, count_fraction = sum(usage[0] for _, usage in usages), sum(usage[1] for _, usage in usages)
    eviction_index = 0
    if max(byte_fraction, count_fraction) > 1:
        for index, usage in usages[:-1]:
            if max(byte_fraction, count_fraction) <= EVICTION_RATIO:
                break
            byte_fraction -= usage[0]
            count_fraction -= usage[1]
            eviction_index = index + 1
    return eviction_index


def _get_limit_fractions(files: list[File]) -> tuple[float, float]:
    """Return the fractions of the byte limit and of the count limit that `files` use."""
    byte_count, media_count = sum(file.size for file in files), sum(not file.is_text for file in files)
    return byte_count / limits.history_attachment_bytes, media_count / MAX_MEDIA_COUNT


def iterate_suspect_file_ids(turns: Sequence[Turn], error: ProviderError) -> Iterator[set[int]]:
    """Yield the sets of file ids that may have caused `error`, in the order in which to try without them.

    Providers do not identify the file.
    """
    mentions_file = bool(_FILE_ERROR_PATTERN.search(error.detail))
    is_invalid_request = error.kind is ProviderErrorKind.REFUSED and error.status in (400, 415, 422)
    # llama.cpp and Ollama return status 500 for an image that they cannot read.
    if not (is_invalid_request or (mentions_file and (error.kind is ProviderErrorKind.REFUSED or error.status == 500))):
        return
    all_ids = {file.id for turn in turns for file in get_sent_files(turn) if not file.is_text}
    new_ids = all_ids & get_new_file_ids(turns)
    if mentions_file:
        yield all_ids - new_ids  # for a limit on the number of images, or after a change of model
        yield from ({file_id} for file_id in sorted(new_ids)[-limits.attachments_per_message :])
    yield new_ids
    yield all_ids


def get_new_file_ids(turns: Sequence[Turn]) -> set[int]:
    """Return the ids of the files that were attached after the last complete reply."""
    reply_indexes = (index for index, turn in enumerate(turns) if isinstance(turn, ModelTurn) and turn.native)
    return {file.id for turn in turns[max(reply_indexes, default=0) :] for file in get_sent_files(turn)}


def select_largest_files(turns: Sequence[Turn], retained_ratio: float) -> set[int]:
    """Return the ids of the largest files, so that the others take at most `retained_ratio` of the files' tokens."""
    files = sorted(
        (file for turn in turns for file in get_sent_files(turn)), key=lambda file: (get_file_size(file), file.size)
    )
    excess_size = sum(map(get_file_size, files)) * (1 - retained_ratio)
    selected_ids = set()
    while files and excess_size >= 0:
        selected_ids.add((file := files.pop()).id)
        excess_size -= get_file_size(file)
    return selected_ids
