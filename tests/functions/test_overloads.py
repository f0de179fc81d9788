"""How a call finds its overload, and what it is told when there is none."""

import pytest
from functions.calling import FAILS, Calls

from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError

ROW = {
    "i": ("INT", 3),
    "b": ("BIGINT", 4),
    "d": ("DOUBLE", 0.5),
    "s": ("STRING", "a("),
    "day": ("DATE", 10),
    "ints": ("ARRAY<INT>", [1, 2]),
    "m": ("MAP<STRING, BIGINT>", {"k": 1}),
}


@pytest.mark.parametrize(
    ("sql", "type_"),
    [
        ("ABS(i)", "INTEGER"),
        ("ABS(b)", "BIGINT"),
        ("ABS(1.5)", "DECIMAL(2, 1)"),
        ("ROUND(i)", "BIGINT"),
        ("ROUND(d)", "BIGINT"),
        ("ROUND(d, 1)", "DOUBLE"),
        ("ROUND(99.95)", "DECIMAL(3, 0)"),
        ("ROUND(99.95, 1)", "DECIMAL(5, 2)"),
        ("TRUNC(0.95)", "DECIMAL(1, 0)"),
        ("SQRT(i)", "DOUBLE"),
        ("IFNULL(b, 0)", "BIGINT"),
        ("COALESCE(NULL, i, d)", "DOUBLE"),
        ("CONCAT(NULL, NULL)", "STRING"),
        ("GENERATE_SERIES(i, b)", "ARRAY<BIGINT>"),
        ("ARRAY_CONCAT(ints, ARRAY[d])", "ARRAY<DOUBLE>"),
        ("ENTRIES(m, TRUE)", "ARRAY<STRUCT<K STRING, V BIGINT>>"),
        ("TRANSFORM(ints, x => CAST(x AS STRING))", "ARRAY<STRING>"),
        ("TRANSFORM(m, (k, v) => v, (k, v) => k)", "MAP<BIGINT, STRING>"),
        ("REDUCE(ints, d, (sum, x) => sum + x)", "DOUBLE"),
    ],
)
def test_result_type_follows_from_the_least_widening(sql, type_):
    assert str(Calls(**ROW).bind(sql).type) == type_


@pytest.mark.parametrize(
    "sql",
    [
        "ABS(s)",
        "ABS()",
        "PI(1)",
        "COALESCE()",
        "IFNULL(i, s)",
        "CONCAT(s, i)",
        "CONCAT(s, TO_BYTES(s, 'utf8'))",
        "SUBSTRING(s, b)",
        "ARRAY_MAX(ARRAY[ints])",
        "ARRAY_CONTAINS(ints, s)",
        "EXPLODE(m)",
        "UCASE(x => x)",
        "FILTER(ints, TRUE)",
        "FILTER(ints, x => x)",
        "FILTER(m, x => TRUE)",
        "REDUCE(ints, 0, (sum, x) => sum + d)",
    ],
)
def test_call_that_fits_no_overload_is_refused(sql):
    with pytest.raises(AnalysisError, match="does not accept"):
        Calls(**ROW).bind(sql)


def test_refusal_names_the_types_given_and_lists_the_signatures():
    with pytest.raises(AnalysisError) as refusal:
        Calls(**ROW).bind("len(ints, 1.5)")
    assert refusal.value.cause == "Function LEN does not accept (ARRAY<INTEGER>, DECIMAL(2, 1))."
    assert "LEN(text STRING) -> INTEGER\n  LEN(data BYTES) -> INTEGER" in refusal.value.fix


@pytest.mark.parametrize("sql", ["GREATEST(i, b)", "LEAST(i, 1.5)", "LEAST(NULL, NULL)"])
def test_extreme_of_mixed_exact_numbers_needs_a_cast(sql):
    with pytest.raises(AnalysisError, match="ambiguous"):
        Calls(**ROW).bind(sql)


def test_text_is_read_as_a_time_where_one_is_needed():
    row = Calls(**ROW)
    assert row.value("GREATEST('1970-02-01', day, NULL)") == 31
    assert row.value("UNIX_TIMESTAMP('1970-01-01T00:00:02')") == 2000
    assert row.value("UNIX_DATE(s)") is FAILS


def test_bad_constant_is_refused_but_a_bad_column_fails_its_row():
    row = Calls(**ROW)
    with pytest.raises(AnalysisError, match="pattern given to REGEXP_EXTRACT"):
        row.bind("REGEXP_EXTRACT('a(', s)")
    assert row.value("REGEXP_EXTRACT(s, 'a')") is FAILS
    assert "'a('" in row.logged[0]


def test_constant_encoding_leaves_no_check_in_the_loop():
    row = Calls(**ROW)
    assert not row.bind("FROM_BYTES(CAST(NULL AS BYTES), 'hex')").routine.can_fail
    assert row.bind("FROM_BYTES(CAST(NULL AS BYTES), s)").routine.can_fail
    assert not row.bind("IFNULL(i, 0)").routine.nullable


@pytest.mark.parametrize(
    ("sql", "expected"),
    [("COALESCE({}, s)", "a("), ("LEN(CONCAT({}, s))", 2), ("GREATEST({}, i)", 3)],
)
def test_thousands_of_arguments_work(sql, expected):
    assert Calls(**ROW).value(sql.format(", ".join(["NULL"] * 3000))) == expected


def test_describing_an_unknown_function_suggests_a_known_one():
    with pytest.raises(AnalysisError, match="Did you mean UCASE"):
        Functions().describe("ucas")
