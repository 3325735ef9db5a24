import asyncio
import json
import threading
from dataclasses import asdict, dataclass, replace
from datetime import date
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chat.tools import calculator, handlers
from chat.tools.definition import Status
from chat.tools.handlers import CallContext, ToolError, tool
from chat.tools.results import BINARY_OMITTED_MESSAGE
from chat.tools.validation import build_definition
from tests.tools.support import ALICE, call_tool, get_definition_errors


@pytest.fixture(autouse=True)
def isolated_registry(monkeypatch):
    monkeypatch.setattr(handlers, "_handlers", dict(handlers.get_handlers()))


def get_definition(name):
    fields = asdict(handlers.get_handlers()[name].build_definition())
    del fields["version_id"]
    return build_definition(**fields)


@dataclass
class Guest:
    name: str


async def test_type_hints_define_the_schema_and_convert_arguments():
    @tool()
    async def book_room(day: date, guests: list[Guest], context: CallContext, title: Literal["Dr", "Ms"] = "Ms"):
        """Books a room."""
        return {"day": day, "weekday": day.weekday(), "for": f"{title} {guests[0].name}", "by": context.caller.id}

    booking_tool = get_definition("book_room")
    assert booking_tool.description == "Books a room." and booking_tool.needs_approval
    assert list(booking_tool.parameters["properties"]) == ["day", "guests", "title"]
    assert booking_tool.parameters["required"] == ["day", "guests"]
    outcome = await call_tool(booking_tool, {"day": "2030-01-01", "guests": [{"name": "Ada"}]})
    assert json.loads(outcome.result) == {"day": "2030-01-01", "weekday": 1, "for": "Ms Ada", "by": 7}
    assert (await call_tool(booking_tool, {"day": "2030-01-01", "guests": [], "context": "forged"})).bad_arguments == (
        "context",
    )
    assert "day: " in (await call_tool(booking_tool, {"day": "soon", "guests": []})).result


async def test_blocking_handlers_run_concurrently_in_threads():
    barrier = threading.Barrier(2, timeout=10)
    tool(name="meet")(lambda: barrier.wait())
    outcomes = await asyncio.gather(call_tool(get_definition("meet")), call_tool(get_definition("meet")))
    assert sorted(outcome.result for outcome in outcomes) == ["0", "1"]


@pytest.mark.parametrize(("read_only", "status"), [(True, Status.TIMEOUT), (False, Status.OUTCOME_UNKNOWN)])
async def test_blocked_handler_times_out(read_only, status):
    release_event = threading.Event()
    tool(name="stuck", read_only=read_only)(lambda: release_event.wait())
    outcome = await call_tool(replace(get_definition("stuck"), timeout_seconds=0.05))
    release_event.set()
    assert outcome.status == status


async def test_only_a_tool_error_is_shown_to_the_model():
    @tool(name="fail")
    def raise_error(raises_tool_error: bool):
        raise ToolError("No rooms left.") if raises_tool_error else KeyError("internal detail")

    handled_outcome, crashed_outcome = [
        await call_tool(get_definition("fail"), {"raises_tool_error": flag}) for flag in (True, False)
    ]
    assert handled_outcome.result == '{"error": "No rooms left."}' and handled_outcome.status == Status.FAILED
    assert crashed_outcome.status == Status.OUTCOME_UNKNOWN
    assert "internal detail" not in crashed_outcome.result and "internal detail" in crashed_outcome.response


def test_handler_modules_in_settings_are_imported(settings, tmp_path, monkeypatch):
    (tmp_path / "our_handlers.py").write_text("from chat.tools.handlers import tool\ntool(name='ping')(lambda: 1)")
    monkeypatch.syspath_prepend(tmp_path)
    settings.TOOLCHAT_HANDLERS = ["our_handlers"]
    assert "ping" in [definition.name for definition in handlers.list_definitions()]


def test_invalid_registration_and_config_are_rejected():
    with pytest.raises(ValueError, match="already registered"):
        tool(name="calculate")(lambda: 1)
    with pytest.raises(TypeError, match="by name"):
        tool(name="loose")(lambda *values: 1)
    assert "calculate" in get_definition_errors("python", config={"handler": "os.system"})["config"]
    assert "named expression" in get_definition_errors("python", config={"handler": "calculate"})["config"]


async def test_current_time_uses_the_time_zone_and_rejects_an_unknown_one():
    assert "+05:30" in (await call_tool(get_definition("current_time"), {"timezone": "Asia/Kolkata"})).result
    for zone in ("Mars/Olympus", "../zone", "Europe", ""):
        assert "no time zone" in (await call_tool(get_definition("current_time"), {"timezone": zone})).result


@pytest.mark.parametrize(
    ("expression", "expected"),
    [("0.1 + 0.2", 0.3), (" 2 × 3^2", 18), ("2**100", 2**100), ("-sqrt(16) / max(1, 8)", -0.5), ("round(pi, 2)", 3.14)],
)
async def test_calculator_evaluates_expression(expression, expected):
    assert json.loads((await call_tool(get_definition("calculate"), {"expression": expression})).result) == {
        "result": expected
    }


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        *[
            (text, "too large")
            for text in ("9**9**9", "factorial(10**9)", "round(1, -10**9)", "1e999", "9**999*9**999")
        ],
        *[(text, "not a number") for text in ("open('a')", "(1).real", "'a' * 9", "[1]", "True", "1 << 9")],
        ("1 / 0", "zero"),
        ("(-1) ** 0.5", "real number"),
        ("2 +", "not an arithmetic"),
        pytest.param("-" * 999 + "1", "not an arithmetic", id="deep"),
    ],
)
def test_calculator_rejects_invalid_expression(expression, reason):
    with pytest.raises(ValueError, match=reason):
        calculator.evaluate_expression(expression)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"0129.+-*/%^(),", "999", "e", "factorial(", "log(", "round(", "\0"]), max_size=9))
def test_any_expression_returns_a_bounded_number_or_raises_value_error(tokens):
    try:
        assert abs(calculator.evaluate_expression("".join(tokens))) < calculator.MAGNITUDE_LIMIT
    except ValueError as error:
        assert str(error)


async def test_write_is_ok_when_its_result_cannot_be_serialized():
    cyclic = []
    cyclic.append(cyclic)
    tool(name="write")(lambda: cyclic)
    outcome = await call_tool(get_definition("write"))
    assert outcome.status == Status.OK and "Do not repeat" in outcome.result


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"limit": float("inf")}, '{"limit": "Infinity"}'),
        ("снег".encode(), "снег"),
        (b"%PDF-1.4", f'{{"note": "The result is binary (8 bytes). {BINARY_OMITTED_MESSAGE}"}}'),
    ],
)
async def test_return_value_is_serialized_accurately(value, expected):
    tool(name="read")(lambda: value)
    assert (await call_tool(get_definition("read"))).result == expected


async def test_blocked_handlers_delay_only_their_own_user():
    release_event = threading.Event()
    tool(name="block")(lambda: release_event.wait())
    tool(name="ping")(lambda: "pong")
    tasks = [asyncio.create_task(call_tool(get_definition("block"))) for _ in range(40)]
    await asyncio.sleep(0)
    other_user_outcome = await call_tool(
        replace(get_definition("ping"), timeout_seconds=10), caller=replace(ALICE, id=8)
    )
    queued_outcome = await call_tool(replace(get_definition("ping"), timeout_seconds=0.05))
    release_event.set()
    await asyncio.gather(*tasks)
    assert (other_user_outcome.result, queued_outcome.status) == ("pong", Status.TIMEOUT)
