"""Evaluates a JMESPath expression on JSON whose fractions are `Decimal`s."""

from decimal import Decimal
from typing import Any

import jmespath
import simplejson
from jmespath import functions, visitor

from chat.core import strict_json
from chat.core.exact_json import parse_exact_json

# jmespath checks a function's arguments by the names of their classes.
functions.TYPES_MAP["Decimal"] = "number"
functions.REVERSE_TYPES_MAP["number"] += ("Decimal",)


def evaluate_expression(expression: str, document: Any) -> Any:
    interpreter = _ExactInterpreter(jmespath.Options(custom_functions=_ExactFunctions()))
    return interpreter.visit(jmespath.compile(expression).parsed, document)


class _ExactInterpreter(visitor.TreeInterpreter):
    def visit_literal(self, node: Any, value: Any) -> Any:
        """A float literal such as `19.99` would equal no `Decimal`."""
        literal = node["value"]
        return parse_exact_json(strict_json.dumps(literal)) if isinstance(literal, float | list | dict) else literal


class _ExactFunctions(functions.Functions):
    """The built-in functions that would return a float or reject a `Decimal`."""

    @functions.signature({"types": ["array-number"]})
    def _func_avg(self, numbers: list[Decimal | int]) -> Decimal | None:
        return Decimal(sum(numbers)) / len(numbers) if numbers else None

    @functions.signature({"types": []})
    def _func_to_number(self, value: Any) -> Decimal | int | None:
        try:
            number = parse_exact_json(str(Decimal(value))) if isinstance(value, str) else value
        except ValueError, ArithmeticError:
            return None
        return number if type(number) in (Decimal, int) else None

    @functions.signature({"types": []})
    def _func_to_string(self, value: Any) -> str:
        return value if isinstance(value, str) else simplejson.dumps(value, separators=(",", ":"), ensure_ascii=False)

    @functions.signature({"types": []})
    def _func_type(self, value: Any) -> str:
        return functions.TYPES_MAP[type(value).__name__]
