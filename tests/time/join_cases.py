"""Random joins and table aggregates, and rows for them. Each row's `v` is its own."""

from functools import partial

from tests.time.cases import DELETED, Case, Insert
from tests.time.join_models import (
    ForeignKeyJoin,
    LookupJoin,
    StreamJoin,
    TableJoin,
    TableTotals,
    Within,
)
from tests.time.window_cases import readings, stream

COLUMNS = "id VARCHAR KEY, ts BIGINT, ref VARCHAR, v INT"
STREAMS = stream("l", columns=COLUMNS) + stream("r", columns=COLUMNS)


def table(name):
    return (
        f"CREATE TABLE {name} (id VARCHAR PRIMARY KEY, ref VARCHAR, v INT) "
        f"WITH (KAFKA_TOPIC='{name}', VALUE_FORMAT='JSON');"
    )


def random_within(random, *, grace):
    bounds = random.choices([0, 1, 4, 10, 30], k=2)
    return Within(*bounds, random.choice([0, 1, 5, 20]) if grace else None)


def stream_join_query(kind, within):
    key = {"FULL": "ROWKEY", "RIGHT": "r.id"}.get(kind, "l.id")
    return (
        f"SELECT {key} AS k, l.v AS lv, r.v AS rv, GREATEST(l.ts, r.ts) AS t "
        f"FROM l {kind} JOIN r {within.sql} ON l.id = r.id EMIT CHANGES;"
    )


def stream_join_case(random, kind, *, grace, idle_ms=None):
    within = random_within(random, grace=grace)._replace(idle_ms=idle_ms)
    keys, sides = random.choice(["a", "aaaab", "abcdef"]), random.choice(["lr", "lllr", "lrrr"])
    steps = [
        Insert(random.choice(sides), [{"id": row["dev"], "ts": row["ts"], "v": number}])
        for number, row in enumerate(readings(random, 80, keys))
    ]
    model = partial(StreamJoin, kind, within)
    return Case(STREAMS, stream_join_query(kind, within), steps, model, matches_in_order)


def matches_in_order(row):
    """The unmatched rows that one record lets go may come in any order."""
    return (0, row["LV"] or 0, row["RV"] or 0) if None in (row["LV"], row["RV"]) else (1,)


def changes(random, sides="lr", deleting="lr"):
    steps = []
    for number in range(1, 60):
        side, key = random.choice(sides), random.choice("abcd")
        row = {"id": key, "ref": random.choice([*"abcde", None]), "v": number}
        is_deletion = side in deleting and random.random() < 0.25
        steps.append(Insert(side, [{"id": key, DELETED: True} if is_deletion else row]))
    return steps


def table_join_query(key, kind, on):
    return f"SELECT {key} AS k, l.v AS lv, r.v AS rv FROM l {kind} JOIN r ON {on} EMIT CHANGES;"


def lookup_join_case(random, kind):
    script = f"CREATE STREAM l ({COLUMNS}) WITH (KAFKA_TOPIC='l', FORMAT='JSON');"
    query = table_join_query("l.ref", kind, "l.ref = r.id")
    return Case(
        script + table("r"), query, changes(random, deleting="r"), partial(LookupJoin, kind)
    )


def table_join_case(random, kind):
    key = {"FULL": "ROWKEY", "RIGHT": "r.id"}.get(kind, "l.id")
    query = table_join_query(key, kind, "l.id = r.id")
    return Case(table("l") + table("r"), query, changes(random), partial(TableJoin, kind))


def foreign_key_case(random, kind):
    query = table_join_query("l.id", kind, "l.ref = r.id")
    return Case(table("l") + table("r"), query, changes(random), partial(ForeignKeyJoin, kind))


def table_totals_case(random):
    fewest = random.choice([0, 1, 2])
    having = f"HAVING COUNT(*) >= {fewest}" if fewest else ""
    query = (
        f"SELECT ref AS k, COUNT(*) AS n, SUM(v) AS s FROM l GROUP BY ref {having} EMIT CHANGES;"
    )
    return Case(table("l"), query, changes(random, "l"), partial(TableTotals, fewest))
