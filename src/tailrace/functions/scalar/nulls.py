"""Functions that pick one of their arguments."""

from collections.abc import Sequence
from typing import Any

from tailrace.functions.routines import Argument
from tailrace.functions.scalar.ordering import greatest_of, least_of
from tailrace.functions.signatures import Call, Inline, Integer, Ordered, String, T, calling, scalar
from tailrace.model.errors import AnalysisError
from tailrace.model.types import DOUBLE, NULL, DecimalType, is_numeric

# Python's compiler recurses once for each link of a conditional expression.
_LONGEST_CHAIN = 8


@scalar(examples={"AS_VALUE('press')": "press"}, can_fail=False)
def as_value(key: T) -> Inline[T]:
    """Return the argument. Selected this way, a key column is copied into the record's value."""
    return Inline(f"{key}")


@scalar(examples={"COALESCE(NULL, 0, 4)": 0}, can_fail=False)
def coalesce(first: T | None, *others: T | None, call: Call) -> Inline[T | None]:
    """Return the first argument that is not NULL, or NULL if all are."""
    if len(others) > _LONGEST_CHAIN:
        return calling(_first_present, first, *others)
    *values, last = first, *others
    return Inline(
        "".join(f"{value} if {value} is not None else " for value in values) + f"{last}",
        never_null=any(each.is_constant and each.value is not None for each in call.arguments),
    )


def _first_present(*values: object) -> object:
    return next((value for value in values if value is not None), None)


@scalar(examples={"IFNULL(NULL, 4)": 4, "IFNULL(0, 4)": 0}, can_fail=False)
def ifnull(value: T | None, fallback: T | None, *, call: Call) -> Inline[T | None]:
    """Return the value, or the fallback if the value is NULL."""
    return coalesce(value, fallback, call=call)


@scalar(examples={"NULLIF(-999, -999)": None, "NULLIF(21, -999)": 21}, can_fail=False)
def nullif(value: T, unwanted: T | None) -> Inline[T | None]:
    """Return NULL if the two are equal, and otherwise the first."""
    return Inline(f"None if {value} == {unwanted} else {value}")


@scalar(examples={"GREATEST(3, NULL, 8)": 8}, can_fail=False)
def greatest(first: Ordered | None, *others: Ordered | None, call: Call) -> Inline[Ordered | None]:
    """Return the largest argument that is not NULL. NaN is larger than any number.

    Numbers of different types need a CAST, unless one of them is a DOUBLE.
    """
    _require_one_kind("GREATEST", call.arguments)
    return calling(greatest_of, _tuple(first, *others))


@scalar(examples={"LEAST('idle', NULL, 'busy')": "busy"}, can_fail=False)
def least(first: Ordered | None, *others: Ordered | None, call: Call) -> Inline[Ordered | None]:
    """Return the smallest argument that is not NULL. It takes the same types as GREATEST."""
    _require_one_kind("LEAST", call.arguments)
    return calling(least_of, _tuple(first, *others))


def _tuple(*operands: Any) -> str:
    return f"({', '.join(operands)},)"


def _require_one_kind(name: str, arguments: Sequence[Argument]) -> None:
    """Refuse what ksqlDB finds ambiguous."""
    types = [argument.type for argument in arguments if argument.type != NULL]
    numbers = {"DECIMAL" if isinstance(t, DecimalType) else str(t) for t in types if is_numeric(t)}
    if not types or (len(numbers) > 1 and DOUBLE not in types):
        given = ", ".join(str(argument.type) for argument in arguments)
        raise AnalysisError(
            f"The result type of {name}({given}) is ambiguous.",
            fix="CAST the arguments to one type.",
        )


@scalar(examples={"ELT(2, 'low', 'high')": "high", "ELT(3, 'low', 'high')": None}, can_fail=False)
def elt(position: Integer, *choices: String | None) -> String | None:
    """Return the choice at a position, counting from 1, or NULL if there is none."""
    return choices[position - 1] if 1 <= position <= len(choices) else None


@scalar(examples={"FIELD('high', 'low', 'high')": 2, "FIELD(NULL, NULL)": 0}, can_fail=False)
def field(text: String | None, *choices: String | None) -> Integer:
    """Return the position of a text among the choices, counting from 1; 0 if absent or NULL."""
    return choices.index(text) + 1 if text is not None and text in choices else 0
