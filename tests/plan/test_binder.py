from decimal import Decimal

import pytest
from plan.binding import FAILS, Row, same

from tailrace.model.errors import AnalysisError, SqlError
from tailrace.plan.expressions.building import height
from tailrace.plan.expressions.describe import describe
from tailrace.plan.expressions.rewrite import replace
from tailrace.plan.terms import Slot, free_slots
from tailrace.sql.cursor import MAX_DEPTH


@pytest.fixture
def row():
    return Row(
        a=("INT", 2),
        b=("INT", 5),
        n=("INT", None),
        s=("STRING", "x"),
        ts=("TIMESTAMP", 0),
        items=("ARRAY<INT>", [10, 20, 30]),
        none=("ARRAY<INT>", None),
        m=("MAP<STRING, INT>", {"x": 1}),
        p=("STRUCT<X INT, NEXT STRUCT<Y INT>>", {"X": 1, "NEXT": None}),
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ARRAY[items[1], items[-1], items[a], items[-a]]", [10, 30, 20, 20]),
        ("ARRAY[items[0], items[4], items[-4], items[b], items[n], none[1]]", [None] * 6),
        ("ARRAY[m[s], m['y'], p->x, p->next->y]", [1, None, 1, None]),
        ("ARRAY[NULL, a, '2.5']", [None, Decimal("2.0"), Decimal("2.5")]),
        ("ARRAY[s, 1.50, TRUE]", ["x", "1.50", "true"]),
        ("ARRAY[ARRAY[NULL], ARRAY[a]]", [[None], [2]]),
        ("ARRAY[STRUCT(x := 1), STRUCT(y := s)]", [{"X": 1, "Y": None}, {"X": None, "Y": "x"}]),
        ("MAP(s := TRUE, 7 := 'no')", {"x": True, "7": False}),
        ("STRUCT(`{0}` := a)", {"{0}": 2}),
        ("CAST(ARRAY[] AS ARRAY<INT>)", []),
        ("CASE WHEN n > 0 THEN 1 / 0 WHEN a > 0 THEN a ELSE 1e0 END", 2.0),
        ("CASE a + 1 WHEN 2 THEN 'two' WHEN 3 THEN 'three' END", "three"),
        ("CASE n WHEN n THEN 1 END", None),
        ("CASE a + 1 WHEN CASE b + 1 WHEN 6 THEN 6 END THEN 'inner' WHEN 3 THEN 'ok' END", "ok"),
        ("SQRT(a + a)", 2.0),
        ("GREATEST(ts, NULL, '1970-01-02')", 86_400_000),
        ("GREATEST('1970', '1971')", "1971"),
        ("FORMAT_DATE('2026-03-02', 'dd/MM')", "02/03"),
        ("TIMESTAMPADD(HOURS, a, TIMESTAMPSUB(second, 1, ts))", 7_199_000),
        ("TRANSFORM(items, a => a + b)", [15, 25, 35]),
        ("TRANSFORM(items, x => REDUCE(items, 0, (sum, y) => sum + x))", [30, 60, 90]),
        ("TRANSFORM(items, x => TRANSFORM(ARRAY[1], x => x)[1] + x)", [11, 21, 31]),
    ],
)
def test_expression_has_its_value_and_logs_nothing(row, text, expected):
    assert same(row.value(text), expected)
    assert row.logged == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ARRAY[a, a / 0]", [2, None]),
        ("MAP(s := a / 0)", {"x": None}),
        ("STRUCT(f := a % 0)", {"F": None}),
        ("CAST(a / 0 AS INT) IS NULL", True),
        ("IFNULL(PARSE_DATE(s, 'yyyy'), FROM_DAYS(7))", 7),
        ("IFNULL(a / 0, 7)", FAILS),
        ("PARSE_DATE(s, 'yyyy') IS NULL", FAILS),
    ],
)
def test_failure_is_contained_only_by_a_constructor_a_cast_or_an_inner_call(row, text, expected):
    assert same(row.value(text), expected)
    assert len(row.logged) == 1


@pytest.mark.parametrize(
    ("text", "culprit", "cause"),
    [
        ("a = '2'", "a = '2'", "Cannot compare a (INTEGER) with '2' (STRING)"),
        ("a <> NULL", "a <> NULL", "Cannot compare with NULL"),
        ("items < items", "items < items", "has no order"),
        ("TRUE > FALSE", "TRUE > FALSE", "has no order"),
        ("ts > 5", "ts > 5", "Cannot compare ts (TIMESTAMP)"),
        ("ts > 'noon'", "'noon'", "noon"),
        ("a IN (1, s)", "s", "s (STRING) does not go with the INTEGER"),
        ("a IN (1, 'one')", "'one'", "'one' is not a valid INTEGER"),
        ("items IN (ARRAY[TRUE])", "TRUE", "does not go with the INTEGER"),
        ("a IN (ARRAY[1])", "ARRAY[1]", "This ARRAY stands where INTEGER"),
        ("a + s + 1", "a + s", "Cannot apply + to a (INTEGER) and s (STRING)"),
        ("NULL + NULL", "NULL + NULL", "Cannot apply +"),
        ("s || a", "s || a", "Cannot apply ||"),
        ("-s", "s", "Cannot put - before"),
        ("a AND TRUE", "a", "AND needs a BOOLEAN"),
        ("NOT s", "s", "NOT needs a BOOLEAN"),
        ("a LIKE 'x'", "a", "LIKE works on strings"),
        ("ARRAY[]", "ARRAY[]", "empty or only NULL"),
        ("MAP()", "MAP()", "empty or only NULL"),
        ("MAP(NULL := 1)", "MAP(NULL := 1)", "empty or only NULL"),
        ("STRUCT(f := NULL)", "STRUCT(f := NULL)", "empty or only NULL"),
        ("MAP(items := 1)", "MAP(items := 1)", "The keys of a MAP cannot be"),
        ("STRUCT(f := 1, F := 2)", "F", "already a field named F"),
        ("CASE WHEN TRUE THEN NULL END", "CASE WHEN TRUE THEN NULL END", "Every branch"),
        ("CASE WHEN TRUE THEN 1 ELSE '1' END", "'1'", "those before it give INTEGER"),
        ("CASE WHEN a THEN 1 END", "a", "WHEN needs a BOOLEAN"),
        ("CAST(s AS ARRAY<INT>)", "CAST(s AS ARRAY<INT>)", "Cannot CAST s (STRING)"),
        ("CAST(a AS DATE)", "CAST(a AS DATE)", "Cannot CAST"),
        ("CAST(a AS DECIMAL(2, 3))", "DECIMAL(2, 3)", "not a valid type"),
        ("CAST(a AS DECIMAL)", "DECIMAL", "missing or wrong"),
        ("CAST(a AS FLOAT)", "FLOAT", "no type FLOAT"),
        ("p->z", "z", "has no field Z"),
        ("m->x", "x", "has no field X"),
        ("p['x']", "p", "cannot take a subscript"),
        ("items[s]", "s", "Cannot index an ARRAY"),
        ("m[1]", "1", "Cannot look up"),
        ("SQRTT(a)", "SQRTT", "no function SQRTT"),
        ("1 + SQRT(s)", "SQRT(s)", "does not accept"),
        ("REDUCE(items, 0, (x, X) => x)", "X", "already a variable named X"),
        ("TRANSFORM(items, a => SUM(a))", "a", "cannot read the lambda variable A"),
    ],
)
def test_mistake_is_refused_with_position_cause_and_fix(row, text, culprit, cause):
    with pytest.raises(AnalysisError) as caught:
        row.bind(text)
    assert caught.value.span.text == culprit
    assert cause in caught.value.cause
    assert caught.value.fix


@pytest.mark.parametrize(
    "text",
    [
        "a + b",
        " + ".join("ab" * 20),
        "CASE a + 1 WHEN 3 THEN b END",
        "CAST(a + 1 BETWEEN 1 AND b AS STRING)",
        "TRANSFORM(items, x => x + a)",
        f"a IN ({', '.join(map(str, range(100)))})",
    ],
)
def test_expression_is_found_again_inside_another(row, text):
    key = row.bind(text)
    slot = Slot(key.type, "KEY")
    outer = row.bind(f"CASE LEN('a') WHEN 1 THEN ({text}) END")
    assert free_slots(replace(outer, lambda term: slot if term == key else None)) == [slot]


def test_mistake_deep_inside_lambdas_is_found_in_one_pass(row):
    with pytest.raises(AnalysisError, match="no column WRONG"):
        row.bind("REDUCE(items, '2026', (text, x) => " * 20 + "wrong" + ")" * 20)


def test_start_of_a_short_chain_is_a_part_of_it(row):
    key, slot = row.bind("a + b"), Slot(row.slots["A"].type, "KEY")
    replaced = replace(row.bind("a + b + 1"), lambda term: slot if term == key else None)
    assert describe(replaced) == "KEY + 1"


def test_terms_that_compute_different_values_differ(row):
    many = ", ".join(map(str, range(100)))
    texts = [f"a IN ({many}, 100)", f"a IN ({many}, 101)", "s IN ('a', 'b')", "s IN ('a'', ''b')"]
    texts += ["s LIKE 'a%'", "s LIKE 'a%' ESCAPE 'a'", "STRUCT(f := a)", "STRUCT(g := a)"]
    terms = [row.bind(text) for text in texts]
    assert [terms.count(term) for term in terms] == [1] * len(terms)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" OR ".join(f"a = {n}" for n in range(5000, 0, -1)), True),
        (" + ".join(["a"] * 5000), 10_000),
        (f"a IN ({', '.join(map(str, range(10_000)))})", True),
        (f"a IN ({', '.join(f'b - {n}' for n in range(1000))})", True),
        (f"CASE a + 997 {' '.join(f'WHEN {n} THEN {-n}' for n in range(1000))} END", -999),
    ],
    ids=["OR", "+", "IN", "IN of expressions", "WHEN"],
)
def test_long_flat_expression_stays_shallow(row, text, expected):
    term = row.bind(text)
    assert height([term]) < 16
    assert row.run(term) == expected
    assert len(describe(term)) <= 200


@pytest.mark.parametrize(
    "form",
    [
        "({} + a - a + a - a + a - a + a - a)",
        "ABS({})",
        "ARRAY[{}][1]",
        "CAST({} AS INT)",
        "CASE {} + 0 WHEN 2 THEN 2 END",
        "TRANSFORM(ARRAY[1], x => {})[1]",
    ],
)
def test_deepest_nesting_that_parses_also_runs(row, form):
    text, term = "a", None
    for _ in range(MAX_DEPTH):
        try:
            term = row.bind(form.format(text))
        except SqlError as error:
            assert "nested more than" in error.cause
            break
        text = form.format(text)
    assert row.run(term) == 2
    assert replace(term, lambda _: None) == row.bind(text)
    assert describe(term)


@pytest.mark.parametrize(
    "text",
    [
        "(A + B) * -A - (B - 1)",
        "NOT (A = 1) AND (B < 2 OR N IS NOT NULL)",
        "A IN (1, 2, B)",
        "S LIKE 'it''s!%' ESCAPE '!' OR S LIKE S",
        "CASE WHEN P->X > 1 THEN M['k'] ELSE NULL END",
        "CAST(ITEMS[1] AS STRING) || UCASE(S)",
        "STRUCT(F := ARRAY[A, 1], G := MAP('k' := A), H := ARRAY[1.5])",
        "TRANSFORM(ITEMS, (X) => X + 1)",
        " + ".join("AB" * 10),
    ],
)
def test_description_reads_as_the_sql(row, text):
    assert describe(row.bind(text)) == text
