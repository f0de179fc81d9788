import math
import random
from decimal import Decimal
from fractions import Fraction

import pytest
from plan.binding import FAILS, Row, same

from tailrace.model.errors import AnalysisError
from tailrace.model.types import DOUBLE, EXACT
from tailrace.plan.terms import Value, walk

INT_MAX, BIGINT_MAX = 2**31 - 1, 2**63 - 1


@pytest.mark.parametrize(
    ("text", "type_", "expected"),
    [
        ("7 / 2", "INTEGER", 3),
        ("-7 / 2", "INTEGER", -3),
        ("-7 % 2", "INTEGER", -1),
        ("7 % -2", "INTEGER", 1),
        ("1 / 0", "INTEGER", FAILS),
        ("2147483647 + 1", "INTEGER", FAILS),
        ("2147483648 + 1", "BIGINT", 2147483649),
        ("-2147483648 / -1", "INTEGER", FAILS),
        ("-(-2147483648)", "INTEGER", FAILS),
        ("1.5 + 1", "DECIMAL(12, 1)", Decimal("2.5")),
        ("1.5 - 1.50", "DECIMAL(4, 2)", Decimal("0.00")),
        ("0 * -1.5", "DECIMAL(13, 1)", Decimal("0.0")),
        ("-(0.0)", "DECIMAL(2, 1)", Decimal("0.0")),
        ("2.0 / 3.0", "DECIMAL(8, 6)", Decimal("0.666667")),
        ("-3.0 % 1.5", "DECIMAL(2, 1)", Decimal("0.0")),
        ("1.0 / 0.0", "DECIMAL(8, 6)", FAILS),
        ("1.0 % 0", "DECIMAL(2, 1)", FAILS),
        ("1.5 * 2e0", "DOUBLE", 3.0),
        ("-1e0 / 0", "DOUBLE", -math.inf),
        ("0e0 / 0", "DOUBLE", math.nan),
        ("-5e0 % 3", "DOUBLE", -2.0),
        ("5e0 % 0", "DOUBLE", math.nan),
        ("'a' + 'b' || 'c'", "STRING", "abc"),
    ],
)
def test_result_has_the_type_and_value_of_the_rules(text, type_, expected):
    assert str(Row().bind(text).type) == type_
    assert same(Row().value(text), expected)


@pytest.mark.parametrize("type_", ["INT", "BIGINT", "DOUBLE", "DECIMAL(4, 2)"])
@pytest.mark.parametrize("operator", "+-*/%")
def test_arithmetic_on_null_is_null(type_, operator):
    row = Row(x=(type_, None))
    for text in ("x ? 2", "x ? 0", "2 ? x", "-2 ? x", "0 ? x", "x ? x", "-x"):
        assert row.value(text.replace("?", operator)) is None, text


def test_plus_gives_null_for_a_null_string_but_concatenation_passes_over_it():
    row = Row(s=("STRING", None), b=("BYTES", b"x"))
    assert row.value("s + 'a'") is None
    assert row.value("s || 'a' || NULL") == "a"
    assert row.value("b || b") == b"xx"


def test_overflow_says_what_did_not_fit():
    row = Row(x=("BIGINT", BIGINT_MAX))
    assert row.value("x + 1") is FAILS
    assert row.logged == [f"The result {BIGINT_MAX + 1} does not fit BIGINT."]


def test_constants_are_converted_and_folded_when_planned():
    term = Row(t=("DOUBLE", 0.0)).bind("t * (9.0 / 5) + 32 > 30")
    constants = [part for part in walk(term) if isinstance(part, Value)]
    assert same(constants, [Value(DOUBLE, 1.8), Value(DOUBLE, 32.0), Value(DOUBLE, 30.0)])


def test_quotient_too_long_for_any_memory_is_refused():
    with pytest.raises(AnalysisError, match="more than 100000 digits"):
        Row().bind("1.0 / (" * 45 + "3.0" + ")" * 45)


def exactly(operator, a, b):
    a, b = Fraction(a), Fraction(b)
    if operator in "/%" and b == 0:
        return None
    if operator in "/%":
        return a / b if operator == "/" else a - b * math.trunc(a / b)
    return {"+": a + b, "-": a - b, "*": a * b}[operator]


@pytest.mark.parametrize("operator", "+-*/%")
def test_integers_are_exact_or_fail(operator):
    edges = [0, 1, -1, 2, -3, 7, 46341, INT_MAX, -INT_MAX - 1]
    for a in edges:
        for b in edges:
            exact = exactly(operator, a, b)
            fits = exact is not None and -INT_MAX - 1 <= exact <= INT_MAX
            row = Row(a=("INT", a), b=("INT", b))
            for text in (f"a {operator} b", f"a {operator} ({b})"):
                assert same(row.value(text), math.trunc(exact) if fits else FAILS), (text, a, b)


@pytest.mark.parametrize("operator", "+-*/%")
def test_decimals_are_rounded_once_and_fit_their_type(operator):
    rng = random.Random(operator)

    def column():
        precision = rng.choice([1, 2, 5, 40])
        scale, units = rng.randint(0, precision), rng.randrange(1 - 10**precision, 10**precision)
        return f"DECIMAL({precision}, {scale})", EXACT.scaleb(units, -scale)

    for _ in range(100):
        a, b = column(), rng.choice([column(), ("INT", rng.randint(-8, 8))])
        row, exact = Row(a=a, b=b), exactly(operator, a[1], b[1])
        term = row.bind(f"a {operator} b")
        if exact is None:
            assert row.run(term) is FAILS
            continue
        units = math.floor(abs(exact) * 10**term.type.scale + Fraction(1, 2))
        expected = EXACT.scaleb(units if exact >= 0 else -units, -term.type.scale)
        assert same(row.run(term), expected), (a, b)
        assert units < 10**term.type.precision
