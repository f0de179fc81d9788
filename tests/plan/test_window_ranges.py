"""A pull query looks only at the windows that its WHERE can match, and misses none."""

import random

import pytest

import tailrace
from tailrace.model.errors import Script
from tailrace.sql.parser import parse

HOUR_MS = 3_600_000
FIRST_MS = 1_774_656_000_000  # The day before Berlin's clocks go forward.
WINDOWS = [
    "TUMBLING (SIZE 1 HOUR, RETENTION 30 DAYS)",
    "HOPPING (SIZE 3 HOURS, ADVANCE BY 1 HOUR, RETENTION 30 DAYS)",
    "SESSION (30 MINUTES, RETENTION 30 DAYS)",
    "SLIDING (SIZE 1 HOUR, RETENTION 30 DAYS)",
    "TUMBLING (SIZE 1 DAY, RETENTION 30 DAYS, TIMEZONE 'Europe/Berlin')",
]


def fill(db, window):
    db.execute(f"""
        CREATE STREAM s (k STRING KEY, v INT) WITH (kafka_topic='s', value_format='JSON');
        CREATE TABLE t AS SELECT k, COUNT(*) AS n FROM s WINDOW {window} GROUP BY k;""")
    db.insert("s", [{"k": "a", "v": 1, "ROWTIME": FIRST_MS + n * HOUR_MS} for n in range(100)])


def condition(chance, times):
    bound, (a, b) = chance.choice(["WINDOWSTART", "WINDOWEND"]), sorted(chance.sample(times, 2))
    operator = chance.choice(["=", "<", "<=", ">", ">=", "<>"])
    return chance.choice(
        [
            f"{bound} {operator} {a}",
            f"{a} {operator} {bound}",
            f"{bound} {chance.choice(['', 'NOT'])} BETWEEN {a} AND {b}",
            f"{bound} IN ({a}, {b})",
            f"{bound} {operator} '2026-03-29T12:00:00'",
        ]
    )


@pytest.mark.parametrize("window", WINDOWS)
def test_range_gives_the_rows_of_a_scan(window):
    chance = random.Random(4)
    with tailrace.connect(clock=lambda: FIRST_MS + 100 * HOUR_MS) as db:
        fill(db, window)
        rows = db.query("SELECT * FROM t;")
        times = [row[bound] for row in rows for bound in ("WINDOWSTART", "WINDOWEND")]
        for _ in range(60):
            parts = [condition(chance, times) for _ in range(chance.randint(1, 2))]
            where = chance.choice([" AND ", " OR "]).join(parts)
            scanned = db.query(f"SELECT * FROM t WHERE NOT (NOT ({where}));")
            assert list(db.query(f"SELECT * FROM t WHERE {where};")) == list(scanned), where


@pytest.mark.parametrize("window", WINDOWS[:4])
def test_other_windows_are_not_read(window):
    where = f"WINDOWSTART >= '2026-03-29T00:00:00' AND WINDOWEND <= {FIRST_MS + 28 * HOUR_MS}"
    with tailrace.connect(clock=lambda: FIRST_MS + 100 * HOUR_MS) as db:
        fill(db, window)
        (select,) = parse(Script("test.sql", f"SELECT * FROM t WHERE {where};"))
        action, store = db.engine.plan(select), db.engine.graph.nodes["T"].table
        assert 1 <= len(list(store.values(None, action.requests[0].windows))) <= 5
