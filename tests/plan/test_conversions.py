import datetime as dt
import math
import random
import struct
from decimal import Decimal

import pytest
from plan.binding import FAILS, Row, same, sql_type

from tailrace.model.errors import AnalysisError
from tailrace.model.text import date_text, double_text
from tailrace.model.widening import common_type, widens


@pytest.mark.parametrize(
    ("source", "value", "target", "expected"),
    [
        ("BIGINT", 2**31, "INT", -(2**31)),
        ("INT", 5, "DOUBLE", 5.0),
        ("INT", 5, "DECIMAL(3, 2)", Decimal("5.00")),
        ("DOUBLE", -1.9, "INT", -1),
        ("DOUBLE", 1e30, "BIGINT", 2**63 - 1),
        ("DOUBLE", -math.inf, "INT", -(2**31)),
        ("DOUBLE", math.nan, "INT", 0),
        ("DOUBLE", 1.005, "DECIMAL(3, 2)", Decimal("1.01")),
        ("DOUBLE", -0.001, "DECIMAL(3, 2)", Decimal("0.00")),
        ("DECIMAL(3, 2)", Decimal("-1.25"), "DECIMAL(2, 1)", Decimal("-1.3")),
        ("DECIMAL(3, 2)", Decimal("-1.99"), "INT", -1),
        ("STRING", " 12 ", "INT", 12),
        ("STRING", "-Infinity", "DOUBLE", -math.inf),
        ("STRING", "1e2", "DECIMAL(4, 1)", Decimal("100.0")),
        ("STRING", "1e-999999999", "DECIMAL(4, 1)", Decimal("0.0")),
        ("STRING", " Ye", "BOOLEAN", True),
        ("STRING", "", "BOOLEAN", False),
        ("STRING", "1970-01-02", "DATE", 1),
        ("STRING", "00:01:02.5", "TIME", 62_500),
        ("STRING", "1970-01-01T01:00:00+01:00", "TIMESTAMP", 0),
        ("TIMESTAMP", -1, "DATE", -1),
        ("TIMESTAMP", -1, "TIME", 86_399_999),
        ("TIMESTAMP", 1500, "STRING", "1970-01-01T00:00:01.500"),
        ("DATE", 1, "TIMESTAMP", 86_400_000),
        ("TIME", 62_000, "STRING", "00:01:02"),
        ("DOUBLE", 1e7, "STRING", "1.0E7"),
        ("DECIMAL(9, 9)", Decimal("0.000000010"), "STRING", "0.000000010"),
        ("ARRAY<BOOLEAN>", [True, None], "STRING", "[true, null]"),
        ("MAP<STRING, DOUBLE>", {"a": 1.0, "b": None}, "STRING", "{a=1.0, b=null}"),
        ("STRUCT<A INT, B INT, C INT>", {"A": 1, "B": None, "C": 3}, "STRING", "Struct{A=1,C=3}"),
        ("ARRAY<STRING>", ["1", None], "ARRAY<INT>", [1, None]),
        ("MAP<STRING, INT>", {"1": 2}, "MAP<INT, STRING>", {1: "2"}),
        (
            "STRUCT<A INT, B INT>",
            {"A": 1, "B": 2},
            "STRUCT<C INT, A DOUBLE>",
            {"C": None, "A": 1.0},
        ),
    ],
)
def test_cast_converts_a_value_and_keeps_null(source, value, target, expected):
    assert same(Row(x=(source, value)).value(f"CAST(x AS {target})"), expected)
    assert Row(x=(source, None)).value(f"CAST(x AS {target})") is None


@pytest.mark.parametrize(
    ("source", "value", "target"),
    [
        ("STRING", "1.5", "INT"),
        ("STRING", "1_000", "INT"),
        ("STRING", "2147483648", "INT"),
        ("STRING", "inf", "DOUBLE"),
        ("STRING", "NaN", "DECIMAL(4, 1)"),
        ("STRING", "1e999999999", "DECIMAL(4, 1)"),
        ("STRING", "24:00", "TIME"),
        ("STRING", "2026-02-30", "DATE"),
        ("DOUBLE", 9.95, "DECIMAL(2, 1)"),
        ("DOUBLE", math.nan, "DECIMAL(2, 1)"),
        ("INT", 10, "DECIMAL(2, 1)"),
        ("ARRAY<STRING>", ["x"], "ARRAY<INT>"),
    ],
)
def test_failed_cast_is_logged_and_becomes_null(source, value, target):
    row = Row(x=(source, value))
    assert row.value(f"CAST(x AS {target}) IS NULL") is True
    assert len(row.logged) == 1


def test_text_of_a_double_reads_back():
    rng = random.Random(2)
    for _ in range(2000):
        (number,) = struct.unpack("d", rng.randbytes(8))
        assert same(float(double_text(number)), number)
    texts = [double_text(x) for x in (0.001, 0.00099, 9999999.0, -12345678.0, 5e-324, -0.0)]
    assert texts == ["0.001", "9.9E-4", "9999999.0", "-1.2345678E7", "4.9E-324", "-0.0"]


def test_text_of_a_date_reaches_beyond_four_digit_years():
    assert [date_text(days) for days in (-719_529, 2_932_897)] == ["-0001-12-31", "+10000-01-01"]


def test_both_types_widen_to_their_common_type():
    names = ["INT", "BIGINT", "DECIMAL(3, 2)", "DECIMAL(25, 0)", "DOUBLE", "STRING"]
    forms = ["{}", "ARRAY<{}>", "MAP<STRING, {}>", "STRUCT<A {}>", "STRUCT<B INT, A {}>"]
    types = [sql_type(form.format(name)) for name in names for form in forms]
    for a in types:
        for b in types:
            common = common_type(a, b)
            assert (common is None) == (common_type(b, a) is None)
            assert widens(a, common) and widens(b, common) if common else not widens(a, b)


@pytest.mark.parametrize(
    ("text", "type_", "expected"),
    [
        ("NULL", "ARRAY<INT>", None),
        ("1", "DOUBLE", 1.0),
        ("1", "DECIMAL(3, 2)", Decimal("1.00")),
        ("1.50", "DECIMAL(2, 1)", Decimal("1.5")),
        ("1.1e0", "DECIMAL(2, 1)", Decimal("1.1")),
        ("'12'", "BIGINT", 12),
        ("'no'", "BOOLEAN", False),
        ("'1970-01-01T00:00:01'", "TIMESTAMP", 1000),
        ("LEN('abc')", "DECIMAL(2, 1)", Decimal("3.0")),
        ("LEN('abc')", "DECIMAL(1, 1)", FAILS),
        ("ARRAY[]", "ARRAY<INT>", []),
        ("MAP('a' := ARRAY['1', 2])", "MAP<STRING, ARRAY<DOUBLE>>", {"a": [1.0, 2.0]}),
        ("STRUCT(b := '1970-01-03')", "STRUCT<A INT, B DATE>", {"A": None, "B": 2}),
    ],
)
def test_value_is_converted_for_its_column(text, type_, expected):
    assert same(Row().assign(text, type_), expected)


@pytest.mark.parametrize(
    ("text", "type_", "message"),
    [
        ("1", "STRING", "1 (INTEGER) stands where STRING is needed"),
        ("1.0", "INT", "(DECIMAL(2, 1)) stands where INTEGER"),
        ("2147483648", "INT", "(BIGINT) stands where INTEGER"),
        ("'1.5'", "INT", "stands where INTEGER"),
        ("1.25", "DECIMAL(2, 1)", "more decimal places"),
        ("10", "DECIMAL(2, 1)", "does not fit"),
        ("ARRAY[1]", "INT", "This ARRAY stands where INTEGER"),
    ],
)
def test_value_that_would_lose_something_is_refused(text, type_, message):
    with pytest.raises(AnalysisError) as caught:
        Row().assign(text, type_)
    assert message in caught.value.cause


@pytest.mark.parametrize(
    ("value", "type_", "expected"),
    [
        (True, "BOOLEAN", True),
        (2**40, "BIGINT", 2**40),
        (10**20, "DECIMAL(21, 0)", Decimal(10**20)),
        (Decimal("1E+2"), "DECIMAL(3, 0)", Decimal(100)),
        ("' OR {0} --", "STRING", "' OR {0} --"),
        (bytearray(b"a"), "BYTES", b"a"),
        (dt.datetime(1970, 1, 1, 0, 0, 1), "TIMESTAMP", 1000),
        (dt.datetime.fromisoformat("1970-01-01T09:00+09:00"), "TIMESTAMP", 0),
        (dt.date(1969, 12, 31), "DATE", -1),
        (dt.time(0, 1), "TIME", 60_000),
        ([1, 2.5, None], "ARRAY<DOUBLE>", [1.0, 2.5, None]),
        ({"a": 1}, "MAP<STRING, INTEGER>", {"a": 1}),
    ],
)
def test_parameter_is_a_value_of_its_natural_type(value, type_, expected):
    term = Row().bind("?", value)
    assert str(term.type) == type_
    assert same(term.value, expected)


def test_dict_parameter_stands_for_a_struct_where_one_is_wanted():
    type_, given, stored = "STRUCT<A INT, B STRING>", {"b": "x", "a": 1}, {"A": 1, "B": "x"}
    row = Row(s=(type_, stored))
    assert same(row.assign("?", type_, given), stored)
    assert row.value(f"s = ? AND s IN (?) AND CAST(? AS {type_})->a = 1", *[given] * 3) is True


def test_parameter_without_a_sql_type_is_refused():
    endless = []
    endless.append(endless)
    for value in (object(), Decimal("1E+999999"), endless, {(1,): 1}):
        with pytest.raises(AnalysisError):
            Row().bind("?", value)
