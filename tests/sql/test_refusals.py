"""Wrong SQL gets a position, a cause and a fix; long SQL works, and deep SQL is refused."""

import random
import re

import pytest

from tailrace.model.errors import ParseError, Script
from tailrace.sql.cursor import MAX_DEPTH
from tailrace.sql.from_grammar import MAX_JOINED_SOURCES
from tailrace.sql.parser import parse, parse_expression, parse_type

WINDOW = "SELECT 1 FROM s WINDOW"


def parsed(text):
    return list(parse(Script("test.sql", text)))


def refusal(text):
    with pytest.raises(ParseError) as caught:
        parsed(text)
    return caught.value


@pytest.mark.parametrize(
    ("text", "at", "says"),
    [
        ("SELCT a FROM s", "SELCT", "Did you mean SELECT?"),
        ("SELECT a FORM s", "FORM", "Did you mean FROM?"),
        ("SELECT a FROM s WERE a > 1", "WERE", "Did you mean WHERE?"),
        ("SELECT a FROM s x GRUOP BY a", "GRUOP", "Did you mean GROUP BY?"),
        ("SELECT a FROM s WHERE a ADN b", "ADN", "Did you mean AND?"),
        ("SELECT a FROM s EMIT CHANGE", "CHANGE", "Did you mean CHANGES?"),
        ("SELECT a, FROM s", "FROM", "Remove the comma"),
        ("SELECT a FROM s WHERE GROUP BY a", "GROUP", "Expected an expression"),
        ("SELECT a FROM s GROUP BY a WHERE b", "WHERE", "out of place"),
        ("SELECT a FROM s GROUP BY a AND b", "AND", "Separate keys with commas"),
        ("SELECT a FROM s PARTITION BY a > b", ">", "parentheses"),
        ("SELECT a FROM s\nCREATE STREAM t", "CREATE", "semicolon"),
        ("SELECT a FROM s WHERE a IN ()", ")", "Expected an expression"),
        ("SELECT a < b < c FROM s", "<", "cannot follow a comparison"),
        ("SELECT a = NOT b FROM s", "NOT", "(NOT condition)"),
        ("SELECT s.a.b FROM s", ".", "->"),
        ("SELECT (a FROM s", "FROM", "Expected ')'"),
        ("SELECT a LIKE b ESCAPE '' FROM s", "''", "one character"),
        ("SELECT case FROM s", "case", "`CASE`"),
        ("SELECT `` FROM s", "``", "cannot be empty"),
        ("SELECT 'a FROM s", "'a FROM s", "never closed"),
        ("SELECT a /* FROM s", "/* FROM s", "never closed"),
        ("SELECT a && b FROM s", "&", "AND"),
        ("SELECT 1.5x FROM s", "1.5x", "not a number"),
        ("SELECT 1e999 FROM s", "1e999", "out of range for DOUBLE"),
        ("SELECT 9223372036854775808 FROM s", "9223372036854775808", "out of range for BIGINT"),
        ("SELECT -9223372036854775809 FROM s", "-9223372036854775809", "out of range"),
        ("SELECT * FROM a JOIN b ON x WITHIN 1 DAY", "WITHIN", "out of place"),
        ("CREATE STREAM s (from INT)", "from", "quote it: `FROM`"),
        ("CREATE STREAM s (a ARRAY)", ")", "ARRAY<INT>"),
        ("CREATE STREAM s (a MAP<INT>)", ">", "MAP<STRING, INT>"),
        ("CREATE STREAM s (a INT (KEY))", "KEY", "Expected a size"),
        ("CREATE STREAM s (a INT) AS SELECT a FROM r", "AS", "Remove the list"),
        ("CREATE SOURCE STREAM s AS SELECT a FROM r", "AS", "Remove SOURCE"),
        ("CREATE STREAM s WITH (format=JSON)", "JSON", "'quotes'"),
        ("CREATE STREAM s WITH (a=1, A=2)", "A=2", "twice"),
        ("ALTER STREAM s ADD COLUMN k INT KEY", "k INT KEY", "cannot add a KEY column"),
        ("PRINT my-topic", "-", "single quotes"),
        ("PRINT t INTERVAL 0", "0", "cannot be zero"),
        ("DEFINE n = 3", "3", "single quotes"),
        (f"{WINDOW} TUMBLNG (SIZE 1 DAY)", "TUMBLNG", "Did you mean TUMBLING?"),
        (f"{WINDOW} TUMBLING (SIZE 0 DAYS)", "0 DAYS", "cannot be zero"),
        (f"{WINDOW} TUMBLING (SIZE 1.5 DAYS)", "1.5", "whole number"),
        (f"{WINDOW} TUMBLING (SIZE 1 DECADE)", "DECADE", "HOURS or DAYS"),
        (f"{WINDOW} HOPPING (SIZE 1 DAY)", ")", "ADVANCE BY"),
        (f"{WINDOW} SESSION (1 DAY, TIME PER KEY, TIME PER KEY)", "TIME PER KEY", "twice"),
        (f"{WINDOW} SESSION (999999999999 DAYS)", "999999999999 DAYS", "too long"),
    ],
)
def test_a_mistake_is_pointed_at_and_explained(text, at, says):
    error = refusal(text)
    assert error.span.text == at
    assert says in f"{error.cause} {error.fix}"


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        ("SELECT (SELECT a FROM s) FROM s", "subquery"),
        ("SELECT a FROM s WHERE a IN (SELECT a FROM t)", "subquery"),
        ("SELECT a FROM s WHERE EXISTS (SELECT a FROM t)", "subquery"),
        ("SELECT SUM(DISTINCT a) FROM s", "SUM(DISTINCT"),
        ("SELECT t AT TIME ZONE 'UTC' FROM s", "AT TIME ZONE"),
        ("SELECT DECIMAL '1.5' FROM s", "DECIMAL '...'"),
        ("SELECT a::INT FROM s", "::"),
        ("SELECT * FROM a CROSS JOIN b", "CROSS JOIN"),
        ("SELECT * FROM a, b", "CROSS JOIN"),
        ("SELECT * FROM a JOIN b USING (k)", "USING"),
        ("UPDATE t SET a = 1", "UPDATE"),
        ("DELETE FROM t", "DELETE"),
        ("CREATE SOURCE CONNECTOR c WITH ()", "connector"),
        ("SHOW CONNECTORS", "connector"),
        ("RUN SCRIPT 'a.sql'", "RUN SCRIPT"),
        ("SPOOL 'a.txt'", "SPOOL"),
        ("ALTER SYSTEM 'a'='b'", "ALTER SYSTEM"),
    ],
)
def test_what_is_not_supported_is_named(text, feature):
    error = refusal(text)
    assert feature in error.cause
    assert error.cause.endswith("is not supported.")


@pytest.mark.parametrize("number", ["9" * 5000, "1." + "0" * 5000, "1e" + "9" * 5000], ids=len)
def test_an_absurd_number_gets_a_short_error(number):
    for text in (f"SELECT {number} FROM s", f"SELECT 1 FROM s LIMIT {number}"):
        assert len(str(refusal(text))) < 500


@pytest.mark.parametrize(
    "layer",
    [
        "({})",
        "NOT {}",
        "- {}",
        "{}->f",
        "{}[1]",
        "a[{}]",
        "f({})",
        "(1 + {})",
        "({} OR b)",
        "ARRAY[{}]",
        "MAP('k' := {})",
        "STRUCT(f := {})",
        "CAST({} AS INT)",
        "CASE WHEN a THEN {} END",
    ],
)
def test_every_kind_of_nesting_stops_at_the_limit(layer):
    before, after = layer.split("{}")
    assert parse_expression(before * MAX_DEPTH + "a" + after * MAX_DEPTH)
    for depth in (MAX_DEPTH + 1, 3000):
        with pytest.raises(ParseError, match=f"more than {MAX_DEPTH} levels"):
            parse_expression(before * depth + "a" + after * depth)


@pytest.mark.parametrize(
    "text",
    [
        "(" * 10 + "a" + "->f->f->f->f->f->f)" * 10,
        "f(a OR b AND c = d || e + g * " * 49 + "1" + ")" * 49,
        "NOT a IN (f(x => " * 3000,
        "f(" * 30 + "CAST(a AS " + "ARRAY<" * 19 + "INT" + ">" * 19 + ")" + "->f)" * 30,
    ],
    ids=len,
)
def test_different_kinds_of_nesting_add_up(text):
    assert "levels deep" in refusal(f"SELECT {text} FROM s").cause


def test_types_stop_at_the_limit():
    assert parse_type("ARRAY<" * MAX_DEPTH + "INT" + ">" * MAX_DEPTH).name == "ARRAY"
    with pytest.raises(ParseError, match="levels deep"):
        parse_type("STRUCT<f " * (MAX_DEPTH + 1))


def test_joins_stop_at_the_limit():
    text = "SELECT * FROM s" + " JOIN t ON a = b" * (MAX_JOINED_SOURCES - 1)
    assert len(parsed(text)[0].joins) == MAX_JOINED_SOURCES - 1
    assert "at most 32 sources" in refusal(text + " JOIN t ON a = b").cause


def test_long_flat_input_works():
    assert len(parse_expression(" OR ".join(["a = 1"] * 5000)).operands) == 5000
    assert len(parse_expression(" + ".join(["a"] * 5000)).rest) == 4999
    assert len(parse_expression(f"a IN ({', '.join(['1'] * 10_000)})").items) == 10_000
    assert len(parse_expression(f"CASE {'WHEN a THEN 1 ' * 1000} END").branches) == 1000
    assert len(parsed(f"CREATE STREAM s ({', '.join(['a INT'] * 1000)})")[0].columns) == 1000


def test_a_damaged_script_parses_or_gets_a_whole_error():
    script = """
        CREATE TABLE s (k INT PRIMARY KEY, m MAP<INT, STRUCT<f DECIMAL(4, 2)>>) WITH (a='b');
        CREATE TABLE t AS SELECT s.*, f(x => -x[1]->f, ?) g, CASE WHEN a IS NULL THEN 1.5 END
          FROM s LEFT JOIN r WITHIN (1 DAY, 2 DAYS) ON a NOT BETWEEN 1 AND CAST(b AS INT)
          WINDOW HOPPING (SIZE 2 DAYS, ADVANCE BY 1 DAY, FILL EMPTY) GROUP BY (a, ${v}) EMIT FINAL;
        EXPLAIN INSERT INTO s (k) VALUES (ARRAY[1]); PRINT t LIMIT 1; DESCRIBE t; DEFINE v = 'w';
        ASSERT NULL VALUES t (k) KEY (1); DROP TABLE IF EXISTS t; SHOW ALL TOPICS; PAUSE ALL
    """
    pieces = re.findall(r"\s*(?:\$\{v\}|\w+|->|=>|\S)", script)
    rng = random.Random(7)
    refused = 0
    for _ in range(600):
        damaged = list(pieces)
        at = rng.randrange(len(pieces))
        damaged[at : at + rng.choice([0, 1, 2, 999])] = rng.choices(pieces, k=rng.randrange(3))
        text = "".join(damaged)
        try:
            list(parse(Script("test.sql", text), {"v": "b"}, [1]))
        except ParseError as error:
            refused += 1
            assert error.fix and 0 <= error.span.start <= error.span.end <= len(text), text
    assert 300 < refused < 600


@pytest.mark.parametrize("test", ["NOT EXISTS", "a NOT IN", "NOT a IN", "a <> ALL"])
def test_advice_on_a_subquery_covers_rows_with_no_match(test):
    fix = refusal(f"SELECT a FROM s WHERE {test} (SELECT a FROM t)").fix
    assert "For NOT IN or NOT EXISTS, write LEFT JOIN" in fix and "IS NULL" in fix
