"""Queries in which one step holds rows back, and a later step has another input too.

Each has the same question in standard SQL, which DuckDB answers over all records at once.
"""

from typing import NamedTuple

from tests.time.cases import MINUTE, Insert

SOURCES = ("a", "k", "r")
STREAMS = "".join(
    f"CREATE STREAM {name} (id INT, v INT, ts BIGINT)"
    f" WITH (kafka_topic='@{name}', value_format='JSON', timestamp='ts');"
    for name in SOURCES
)


class Held(NamedTuple):
    """`x` is the stream that holds rows back. `{grace}` stands for a GRACE PERIOD, or nothing."""

    x: str  # Its columns are id, v and w.
    standard: str  # It also gives each row's time, as `t`.


class Later(NamedTuple):
    query: str
    standard: str


def _near(later, earlier, before, after):
    return f"{later} BETWEEN {earlier} - {before * MINUTE} AND {earlier} + {after * MINUTE}"


_PAIRS = "SELECT a.id AS id, a.v AS v, k.v AS w"
_STANDARD_PAIRS = (
    f"{_PAIRS}, GREATEST(a.ts, k.ts) AS t FROM a LEFT JOIN k"
    f" ON a.id = k.id AND {_near('k.ts', 'a.ts', 0, 5)}"
)
_COUNTS = "SELECT id, MAX(v) AS v, CAST(COUNT(*) AS INT) AS w"
HELD = {
    "outer join": Held(
        f"{_PAIRS} FROM a LEFT JOIN k WITHIN (0 SECONDS, 5 MINUTES) {{grace}} ON a.id = k.id",
        _STANDARD_PAIRS,
    ),
    "bound in ON": Held(
        f"{_PAIRS} FROM a LEFT JOIN k {{grace}} ON a.id = k.id AND {_near('k.ts', 'a.ts', 0, 5)}",
        _STANDARD_PAIRS,
    ),
    "OVER": Held(
        "SELECT id, v, SUM(v) OVER (PARTITION BY id ORDER BY ts {grace}) AS w FROM a",
        "SELECT id, v, SUM(v) OVER (PARTITION BY id ORDER BY ts) AS w, ts AS t FROM a",
    ),
    "windows": Held(
        f"{_COUNTS} FROM a WINDOW TUMBLING (SIZE 3 MINUTES {{comma_grace}}) GROUP BY id",
        f"{_COUNTS}, MAX(ts) AS t FROM a GROUP BY id, ts // {3 * MINUTE}",
    ),
    "sessions": Held(
        f"{_COUNTS} FROM a WINDOW SESSION (2 MINUTES {{comma_grace}}) GROUP BY id",
        f"""{_COUNTS}, MAX(ts) AS t FROM (
          SELECT *, SUM(starts) OVER (PARTITION BY id ORDER BY ts) AS session FROM (
            SELECT *, COALESCE(ts - LAG(ts) OVER (PARTITION BY id ORDER BY ts), 0)
              > {2 * MINUTE} AS starts FROM a)) GROUP BY id, session""",
    ),
}

_BOTH = "(SELECT id, v, w FROM x UNION ALL SELECT id, v, v FROM r)"
_STANDARD_BOTH = "(SELECT id, v, w, t FROM x UNION ALL SELECT id, v, v, ts FROM r)"
_TRIPLES = "SELECT x.id AS id, x.v AS v, w, r.v AS rv"
LATER = {
    "inner join": Later(
        f"{_TRIPLES} FROM x JOIN r WITHIN (2 MINUTES, 0 SECONDS) {{grace}} ON x.id = r.id",
        f"{_TRIPLES} FROM x JOIN r ON x.id = r.id AND {_near('r.ts', 't', 2, 0)}",
    ),
    "left join": Later(
        f"{_TRIPLES} FROM x LEFT JOIN r WITHIN 2 MINUTES {{grace}} ON x.id = r.id",
        f"{_TRIPLES} FROM x LEFT JOIN r ON x.id = r.id AND {_near('r.ts', 't', 2, 2)}",
    ),
    "optional side": Later(
        "SELECT r.id AS id, r.v AS rv, x.v AS v"
        " FROM r LEFT JOIN x WITHIN (0 SECONDS, 4 MINUTES) {grace} ON x.id = r.id",
        f"SELECT r.id, r.v, x.v FROM r LEFT JOIN x ON x.id = r.id AND {_near('t', 'r.ts', 0, 4)}",
    ),
    "window": Later(
        f"SELECT id, COUNT(*) AS n, SUM(v) AS total FROM {_BOTH}"
        " WINDOW TUMBLING (SIZE 4 MINUTES {comma_grace}) GROUP BY id",
        f"SELECT id, COUNT(*), SUM(v) FROM {_STANDARD_BOTH} GROUP BY id, t // {4 * MINUTE}",
    ),
    "OVER": Later(
        "SELECT id, v, SUM(v) OVER (PARTITION BY id ORDER BY ROWTIME {grace}) AS total"
        f" FROM {_BOTH}",
        f"SELECT id, v, SUM(v) OVER (PARTITION BY id ORDER BY t) FROM {_STANDARD_BOTH}",
    ),
}


def with_grace(sql, minutes):
    grace = "" if minutes is None else f"GRACE PERIOD {minutes} MINUTES"
    return sql.format(grace=grace, comma_grace=grace and f", {grace}")


def emit(*queries):
    return "EMIT FINAL" if any("WINDOW" in each for each in queries) else "EMIT CHANGES"


def in_one_query(held, later):
    return f"WITH x AS ({held.x}) {later.query} {emit(held.x, later.query)};"


def derived_stream(held):
    """Only a stream can be read by a join, so windows go through a union with no other rows."""
    no_rows = " UNION ALL SELECT id, v, v FROM k WHERE v < 0" * ("WINDOW" in held.x)
    rows = f"SELECT id, v, w FROM ({held.x}){no_rows}"
    return f"CREATE STREAM x WITH (kafka_topic='@x') AS {rows} {emit(held.x)};"


def sorted_records(random, count=90):
    """Return records in time order. Each source in turn is quiet for up to hours."""
    records, time_ms, active = [], 0, SOURCES
    for number in range(count):
        if random.random() < 0.2:
            active = random.choice([SOURCES, SOURCES, ("r",), ("r",), ("a", "k"), ("k", "r")])
        time_ms += random.choice(
            [0, 1, MINUTE // 2, MINUTE, MINUTE, 20 * MINUTE * (len(active) < 3)]
        )
        row = {"id": random.randrange(2), "v": number, "ts": time_ms}
        records.append(Insert(random.choice(active), [row]))
    return records


def expected(duckdb, held, later, records):
    for name in SOURCES:
        rows = (row for source, (row,) in records if source == name)
        values = ", ".join(["(0, -1, 0)", *(str(tuple(row.values())) for row in rows)])
        select = f"SELECT * FROM (VALUES {values}) AS v(id, v, ts) WHERE v >= 0"
        duckdb.execute(f"CREATE OR REPLACE TABLE {name} AS {select}")
    rows = duckdb.execute(f"WITH x AS ({held.standard}) {later.standard}").fetchall()
    return sorted(rows, key=repr)


def as_tuples(rows):
    return sorted((tuple(row.values()) for row in rows), key=repr)
