from hypothesis import given
from hypothesis import strategies as st

from chat.agent.context_window import NO_TRUNCATION, truncate_after_error
from chat.llm.errors import ProviderError, ProviderErrorKind
from chat.llm.parts import Call, ModelTurn, Result, Text, UserTurn
from chat.llm.request import Request
from tests.llm.helpers import build_model


def truncate_further(truncation, request):
    error = ProviderError(ProviderErrorKind.TOO_LONG)
    return truncate_after_error(truncation, NO_TRUNCATION, request, build_model(), error)


def build_step(*sizes):
    return ModelTurn(tuple(Call("a", "tool", "{}") for _ in sizes), tuple(Result("r" * size) for size in sizes))


sizes = st.sampled_from([1, 100, 3000, 20_000])
steps = st.lists(
    st.lists(sizes, min_size=1, max_size=3).map(lambda result_sizes: build_step(*result_sizes)), max_size=3
)


@st.composite
def generate_history(draw):
    turns = []
    for index in range(draw(st.integers(1, 6))):
        turns += [UserTurn(f"{index}" * draw(sizes)), *draw(steps), ModelTurn((Text("a" * draw(sizes)),))]
    return turns[:-1]


@given(generate_history())
def test_truncation_terminates_and_retains_last_question_and_whole_turns(turns):
    request, truncation = Request(turns), NO_TRUNCATION
    question_index = max(index for index, turn in enumerate(turns) if isinstance(turn, UserTurn))
    for _ in range(30):
        if (next_truncation := truncate_further(truncation, request)) == truncation:
            break
        assert next_truncation.get_size(turns) < truncation.get_size(turns)
        truncation = next_truncation
        sent_turns = truncation.truncate_request(request).turns
        assert isinstance(sent_turns[0], UserTurn) and sent_turns[question_index - len(turns)] == turns[question_index]
        assert all(len(turn.calls) == len(turn.results) for turn in sent_turns if isinstance(turn, ModelTurn))
    else:
        raise AssertionError("truncation did not converge in 30 iterations")


def test_truncation_order_is_old_results_then_old_turns_then_latest_result():
    turns = [UserTurn("q" * 3000), build_step(9000), ModelTurn((Text("a"),)), UserTurn("next"), build_step(3000)]
    request = Request(turns)
    first = truncate_further(NO_TRUNCATION, request)
    second = truncate_further(first, request)
    third = truncate_further(second, request)
    assert (first.turns_from, first.results_from) == (0, 2)
    assert second.truncate_request(request).turns == turns[3:]
    assert 1000 < len(third.truncate_request(request).turns[-1].results[0].content) < 2000
