"""OVER w means what the WINDOW clause says of w."""

import pytest

import tailrace
from tailrace.model.errors import ParseError

STREAM = "CREATE STREAM r (k STRING, v INT) WITH (kafka_topic='r', value_format='JSON');"
W, U = "(PARTITION BY k ORDER BY ROWTIME ROWS 1 PRECEDING)", "(ORDER BY ROWTIME)"


def rows_of(query):
    with tailrace.connect() as db:
        db.execute(STREAM)
        rows = db.subscribe(f"{query} EMIT CHANGES")
        db.insert("r", [{"ROWTIME": v, "k": "ab"[v % 2], "v": v} for v in range(8)])
        return list(rows.poll())


@pytest.mark.parametrize(
    "query",
    [
        "SELECT 1 + SUM(v) OVER {w} AS s, COUNT(*) OVER {u} n FROM r {clause}",
        "SELECT v FROM r WHERE v > 1 {clause} QUALIFY SUM(v) OVER {w} > 6",
        "SELECT MAX(s) OVER {u} FROM (SELECT SUM(v) OVER {w} AS s FROM r {clause}) t {clause}",
    ],
)
def test_named_window_gives_the_rows_of_its_definition(query):
    named = rows_of(query.format(w="w", u="u", clause=f"WINDOW w AS {W}, u AS {U}"))
    assert named == rows_of(query.format(w=W, u=U, clause="")) != []


@pytest.mark.parametrize(
    ("query", "says"),
    [
        ("SELECT SUM(v) OVER w FROM r", "no window W"),
        (f"SELECT SUM(v) OVER w FROM (SELECT v FROM r WINDOW w AS {W})", "no window W"),
        (f"SELECT v FROM r WINDOW w AS {W}, w AS {U}", "two windows W"),
        (f"SELECT SUM(v) OVER (w ROWS 1 PRECEDING) FROM r WINDOW w AS {U}", "cannot be extended"),
        (f"SELECT v FROM r WINDOW w AS {U} ORDER BY SUM(v) OVER w", "SELECT list and QUALIFY"),
        ("SELECT v FROM r WINDOW w AS (ORDER BY SUM(v) OVER w)", "SELECT list and QUALIFY"),
        (f"SELECT v FROM r WINDOW w AS {U} WHERE v > 1", "after HAVING"),
    ],
)
def test_wrong_use_is_explained(query, says):
    with pytest.raises(ParseError, match=says):
        rows_of(query)


def test_over_can_still_be_an_alias():
    assert rows_of("SELECT ABS(v) over FROM r")[1] == {"OVER": 1}
