"""Arithmetic on a parsed expression. Nothing is executed as code, and no number grows without bound."""

import ast
import math
import operator
from collections.abc import Callable

type Number = int | float

MAX_LENGTH = 1000
MAX_DIGITS = 1000
MAGNITUDE_LIMIT = 10**MAX_DIGITS


def _compute_power(base: Number, exponent: Number) -> Number:
    if abs(base) > 1 and exponent * math.log10(abs(base)) > MAX_DIGITS:
        raise OverflowError
    return base**exponent


def _compute_factorial(number: int) -> int:
    if number > MAX_DIGITS:
        raise OverflowError
    return math.factorial(number)


def _round_number(number: Number, digits: int = 0) -> Number:
    if abs(digits) > MAX_DIGITS:
        raise OverflowError
    return round(number, digits)


OPERATORS: dict[type[ast.AST], Callable[..., Number]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _compute_power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
MATH_FUNCTION_NAMES = (
    "sqrt cbrt exp log log2 log10 sin cos tan asin acos atan atan2 degrees radians floor ceil gcd hypot"
)
FUNCTIONS: dict[str, Callable[..., Number]] = {
    **{name: getattr(math, name) for name in MATH_FUNCTION_NAMES.split()},
    "abs": abs,
    "min": min,
    "max": max,
    "ln": math.log,
    "pow": _compute_power,
    "round": _round_number,
    "factorial": _compute_factorial,
}
CONSTANTS = {"pi": math.pi, "e": math.e}
NAMES = [*FUNCTIONS, *CONSTANTS]
SYMBOL_TRANSLATIONS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-", "π": "pi", "\n": " "})


def evaluate_expression(expression: str) -> Number:
    """Raise `ValueError` with the reason if `expression` cannot be evaluated."""
    if len(expression) > MAX_LENGTH:
        raise ValueError(f"expression has {len(expression)} characters; the maximum is {MAX_LENGTH}")
    try:
        result = _evaluate_node(ast.parse(expression.translate(SYMBOL_TRANSLATIONS).strip(), mode="eval").body)
    except SyntaxError, RecursionError, MemoryError:
        raise ValueError("it is not an arithmetic expression") from None
    except ZeroDivisionError:
        raise ValueError("it divides by zero") from None
    except OverflowError:
        raise ValueError("a number is too large") from None
    except TypeError as error:
        raise ValueError(str(error)) from None
    # Round to the 15 significant digits that a float guarantees, so that 0.1 + 0.2 gives 0.3.
    return result if isinstance(result, int) else float(f"{result:.15g}")


def _evaluate_node(node: ast.expr) -> Number:
    result: object
    match node:
        case ast.Constant(value) if type(value) in (int, float):
            result = value
        case ast.Name(name) if name in CONSTANTS:
            result = CONSTANTS[name]
        case ast.UnaryOp(operator_node, operand) if type(operator_node) in OPERATORS:
            result = OPERATORS[type(operator_node)](_evaluate_node(operand))
        case ast.BinOp(left, operator_node, right) if type(operator_node) in OPERATORS:
            result = OPERATORS[type(operator_node)](_evaluate_node(left), _evaluate_node(right))
        case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS:
            result = FUNCTIONS[name](*map(_evaluate_node, arguments))
        case _:
            raise ValueError(f"{ast.unparse(node)} is not a number, an operation or a known function")
    if not isinstance(result, int | float):
        raise ValueError("the result is not a real number")
    if not abs(result) < MAGNITUDE_LIMIT:
        raise OverflowError
    return result
