"""Whatever is written, it is refused properly, or fails, or gives a value of its declared type."""

import random
from decimal import Decimal

import pytest
from plan.binding import FAILS, Row

from tailrace.model import types
from tailrace.model.errors import SqlError
from tailrace.plan.expressions.building import may_be_null

COLUMNS = {
    "i": ("INT", 3),
    "big": ("BIGINT", -(2**63)),
    "d": ("DOUBLE", -1.5),
    "exact": ("DECIMAL(4, 2)", Decimal("-1.25")),
    "s": ("STRING", "12"),
    "flag": ("BOOLEAN", True),
    "ts": ("TIMESTAMP", 5),
    "items": ("ARRAY<INT>", [1, None]),
    "m": ("MAP<STRING, DOUBLE>", {"12": 1.0}),
    "p": ("STRUCT<F INT>", {"F": 1}),
}
ATOMS = [*COLUMNS, "0", "-1", "0.0", "1.5", "0e0", "'2.50'", "'2020'", "NULL", "ARRAY[]"]
# @ stands for an expression and # for a type.
FORMS = [
    *(f"(@ {operator} @)" for operator in ("+", "-", "*", "/", "%", "||", "=", "<", "AND", "LIKE")),
    *("(- @)", "(NOT @)", "(@ IN (@, @))", "(@ BETWEEN @ AND @)", "(@)[@]", "(@)->f"),
    *("ARRAY[@, @]", "MAP(@ := @)", "STRUCT(f := @)", "CAST(@ AS #)", "TRANSFORM(@, i => @)"),
    *("CASE @ WHEN @ THEN @ END", "CASE WHEN flag THEN @ ELSE @ END"),
]
PYTHON_TYPES = {types.DOUBLE: float, types.STRING: str, types.BOOLEAN: bool, types.TIMESTAMP: int}


def expression(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(ATOMS)
    form = rng.choice(FORMS).replace("#", rng.choice(list(COLUMNS.values()))[0])
    return "".join(expression(rng, depth - 1) if mark == "@" else mark for mark in form)


def holds(type_, value):
    if value is None:
        return True
    match type_:
        case types.DecimalType(precision=precision, scale=scale):
            sign, digits, exponent = value.as_tuple()
            return exponent == -scale and len(digits) <= precision and (value != 0 or not sign)
        case types.ArrayType():
            return all(holds(type_.item, item) for item in value)
        case types.MapType():
            return all(holds(type_.key, k) and holds(type_.value, v) for k, v in value.items())
        case types.StructType():
            return all(holds(part, value[name]) for name, part in type_.fields)
    if type_ in types.INTEGER_RANGES:
        low, high = types.INTEGER_RANGES[type_]
        return type(value) is int and low <= value <= high
    return type(value) is PYTHON_TYPES[type_]


@pytest.mark.parametrize("null_share", [0, 0.4])
def test_value_is_of_its_type(null_share):
    rng, values = random.Random(3), 0
    for _ in range(2000):
        kept = {n: (t, None if rng.random() < null_share else v) for n, (t, v) in COLUMNS.items()}
        row, text = Row(**kept), expression(rng, 2)
        try:
            term = row.bind(text)
        except SqlError as error:
            assert error.span and error.fix, text
            continue
        if (value := row.run(term)) is not FAILS:
            assert holds(term.type, value), text
            assert value is not None or may_be_null(term), text
            values += 1
    assert values > 500
