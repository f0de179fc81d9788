"""Each limit is as docs/limits.md says: a job at it works, and one past it is told why not."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from limits.trials import TRIALS, limit_of, query, stream, value, window

import tailrace
from tailrace.functions.scalar import regexes

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "limits.md").read_text()


@pytest.mark.parametrize("label", TRIALS)
def test_limit_holds_under_a_cap_on_memory_and_time(label, tmp_path):
    limit = limit_of(label)
    (beyond,) = re.findall(rf"^\| {re.escape(label)}[^|]*\| {limit:,} \| (.*) \|", PAGE, re.M)
    done = subprocess.run(
        [sys.executable, "-m", "limits.trials", label],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(ROOT / "tests")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    at, (past, message) = json.loads(done.stdout)
    assert at == ["works", ""]
    assert past == ("refused" if beyond == "Refused" else "logged")
    assert re.search(rf"{limit}|{limit:,}|{limit / 2**10:g} KB|{limit / 2**20:g} M", message)


def test_length_alone_is_not_limited():
    assert value(" OR ".join(f"v = {n}" for n in range(5000))) is None
    assert value(", ".join(f"v + {n}" for n in range(1000))) is None
    assert query(f"SELECT v FROM s WHERE v IN ({', '.join(map(str, range(10_000)))})") is None


@pytest.mark.parametrize(
    "call",
    [
        "REGEXP_EXTRACT(?, a)",
        "REGEXP_EXTRACT_ALL(?, a)",
        "REGEXP_REPLACE(a, ?, '')",
        "REGEXP_SPLIT_TO_ARRAY(a, ?)",
    ],
)
def test_endless_backtracking_is_a_failure_of_its_row_alone(call, monkeypatch):
    monkeypatch.setattr(regexes, "MAX_MATCH_SECONDS", 0.2)
    with tailrace.connect() as db:
        db.execute(stream(columns="a STRING"))
        rows = db.subscribe(f"SELECT {call} AS found FROM s EMIT CHANGES", ["(a|a)*b$"])
        db.insert("s", [{"a": "a" * 60 + "b!"}, {"a": "ab"}])
        assert [row["FOUND"] is None for row in rows.poll()] == [True, False]
        assert "took over" in db.log[0].message


def test_long_plain_pattern_is_found():
    assert value("LEN(REGEXP_EXTRACT(?, ?)) + 0", "9" * 20_000, "9" * 20_000) is None


@pytest.mark.parametrize("pattern", ["((a{99}){99}){99}", "(" * 40 + "a" + ")+" * 40])
def test_repeats_that_multiply_are_refused(pattern):
    with pytest.raises(tailrace.SqlError, match="over 100,000 parts"):
        value("REGEXP_EXTRACT(?, 'a')", pattern)


@pytest.mark.parametrize(
    ("sql", "more"),
    [
        ("INSERT INTO s VALUES ('\ud800')", {}),
        ("INSERT INTO s VALUES ('${x}')", {"variables": {"x": "\udc80"}}),
        ("INSERT INTO s VALUES (?)", {"parameters": ["\ud800"]}),
        ("CREATE STREAM t AS SELECT ? AS m FROM s", {"parameters": [{"\ud800": 1}]}),
    ],
    ids=["text", "variable", "parameter", "key"],
)
def test_half_a_character_is_refused(sql, more, tmp_path):
    with tailrace.connect(tmp_path) as db:
        db.execute(stream(columns="a STRING"))
        with pytest.raises(tailrace.SqlError, match="not valid Unicode"):
            db.execute(sql, **more)


def test_half_a_character_is_refused_in_a_repeated_lookup(tmp_path):
    with tailrace.connect(tmp_path) as db:
        table = stream(columns="k STRING PRIMARY KEY, v INT").replace("STREAM", "SOURCE TABLE")
        db.execute(table)
        assert db.query("SELECT v FROM s WHERE k = ?", ["a"]) == []
        with pytest.raises(tailrace.SqlError, match="not valid Unicode"):
            db.query("SELECT v FROM s WHERE k = ?", ["\ud800"])


@pytest.mark.parametrize(
    "kind", ["TUMBLING (SIZE 3000000 DAYS", "HOPPING (SIZE 3000000 DAYS, ADVANCE BY 1000000 DAYS"]
)
def test_zoned_window_may_reach_past_the_calendar(kind):
    assert window(f"{kind}, TIMEZONE 'Europe/Berlin')") is None
