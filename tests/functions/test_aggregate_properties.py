"""Every aggregate against a naive model, in one pass, merged from parts, and retracted."""

import math
import pickle
import random
import statistics
from collections import Counter
from decimal import Decimal

import pytest
from functions.accumulators import Aggregate, Row

from tailrace.functions.aggregates import definitions
from tailrace.model.types import (
    BIGINT,
    BOOLEAN,
    BYTES,
    DOUBLE,
    STRING,
    ArrayType,
    DecimalType,
    MapType,
    Primitive,
)

MONEY = DecimalType(6, 2)
INTEGERS = ArrayType(BIGINT)
LABELS = MapType(STRING, BIGINT)
NUMBERS = (BIGINT, DOUBLE, MONEY)
COMPARABLE = (*NUMBERS, STRING, BYTES, BOOLEAN)
EVERY = (*COMPARABLE, INTEGERS, LABELS)
MAKERS = {
    BIGINT: lambda r: r.randint(-4, 4),
    DOUBLE: lambda r: r.randint(-9, 9) / 4,
    MONEY: lambda r: Decimal(r.randint(-300, 300)).scaleb(-2),
    STRING: lambda r: r.choice(["", "fan", "pump", "saw"]),
    BYTES: lambda r: r.choice([b"", b"a", b"b"]),
    BOOLEAN: lambda r: r.random() < 0.5,
    INTEGERS: lambda r: r.choices([None, 0, 1], k=r.randint(0, 2)),
    LABELS: lambda r: dict.fromkeys(r.sample("ab", r.randint(0, 2)), 1),
}


def rank(value):
    return (value != value, value if value == value else 0)


def column(rows):
    return [row.values[0] for row in rows]


def complete(rows):
    return [row for row in rows if None not in row.values]


def present(rows):
    return column(complete(rows))


def by_time(rows):
    return sorted(complete(rows), key=lambda row: (row.time, row.seq))


def distinct(values):
    return [v for i, v in enumerate(values) if not any(same(v, seen) for seen in values[:i])]


def first(values):
    return values[0] if values else None


def extreme_by(pick):
    def model(rows):
        return pick(by_time(rows), key=lambda row: rank(row.values[1])).values[0]

    return lambda rows: model(rows) if complete(rows) else None


def variance(rows):
    values = [float(value) for value in present(rows)]
    return statistics.variance(values) if len(values) > 1 else 0.0


def correlation(rows):
    xs, ys = ([float(row.values[side]) for row in complete(rows)] for side in (0, 1))
    return statistics.correlation(xs, ys) if min(len(set(xs)), len(set(ys))) > 1 else math.nan


def percentile(rows, fraction):
    values = sorted(map(float, present(rows)), key=rank)
    if not values:
        return None
    index, between = divmod(fraction * (len(values) - 1), 1)
    low, high = values[int(index)], values[int(index) + (between > 0)]
    return low * (1 - between) + high * between if between else low


def summary(rows):
    rows = by_time(rows)
    if not rows:
        return None
    picked = {
        "MIN": min(rows, key=lambda row: rank(row.values[0])),
        "MAX": max(rows, key=lambda row: rank(row.values[0])),
        "FIRST": rows[0],
        "LAST": rows[-1],
    }
    return (
        {"COUNT": len(rows), "MEAN": float(sum(column(rows))) / len(rows)}
        | {name: row.values[0] for name, row in picked.items()}
        | {f"{name}_AT": row.time for name, row in picked.items()}
    )


def quality(rows, interval_ms):
    count, expected = len({row.time for row in rows}), math.ceil(10_000 / interval_ms)
    return {
        "SOURCE_COUNT": count,
        "EXPECTED_COUNT": expected,
        "COLLECTION_RATE": min(count / expected, 1.0),
        "MISSING_COUNT": max(expected - count, 0),
        "IS_EMPTY": count == 0,
        "IS_PARTIAL": count < expected,
    }


def top_structs(rows, k):
    rows = [row for row in rows if row.values[0] is not None]
    rows.sort(key=lambda row: rank(row.values[0]), reverse=True)
    return [dict(zip(("sort_col", "col0"), row.values, strict=True)) for row in rows[:k]]


def each(types, *others):
    return [(type_, *others) for type_ in types]


# A name, the argument lists to try, and the model, which is given the rows and the literals.
MODELS = [
    ("COUNT", [()], len),
    ("COUNT", each(EVERY), lambda rows: len(present(rows))),
    ("COUNT_DISTINCT", each(EVERY), lambda rows: len(distinct(present(rows)))),
    ("SUM", each(NUMBERS), lambda rows: sum(present(rows))),
    ("SUM_LIST", [(INTEGERS,)], lambda rows: sum(v or 0 for vs in present(rows) for v in vs)),
    ("AVG", each(NUMBERS), lambda rows: (summary(rows) or {}).get("MEAN")),
    ("MIN", each(COMPARABLE), lambda rows: min(present(rows), key=rank, default=None)),
    ("MAX", each(COMPARABLE), lambda rows: max(present(rows), key=rank, default=None)),
    ("MIN_BY", [(LABELS, key) for key in COMPARABLE], extreme_by(min)),
    ("MAX_BY", [(LABELS, key) for key in COMPARABLE], extreme_by(max)),
    ("EARLIEST_BY_OFFSET", each(EVERY), lambda rows: first(present(rows))),
    ("EARLIEST_BY_OFFSET", [(BIGINT, False)], lambda rows, _: first(column(rows))),
    ("EARLIEST_BY_OFFSET", each(EVERY, 3), lambda rows, n: present(rows)[:n]),
    ("EARLIEST_BY_OFFSET", [(BIGINT, 3, False)], lambda rows, n, _: column(rows)[:n]),
    ("LATEST_BY_OFFSET", each(EVERY), lambda rows: first(present(rows)[::-1])),
    ("LATEST_BY_OFFSET", [(BIGINT, False)], lambda rows, _: first(column(rows)[::-1])),
    ("LATEST_BY_OFFSET", each(EVERY, 3), lambda rows, n: present(rows)[-n:]),
    ("LATEST_BY_OFFSET", [(BIGINT, 3, False)], lambda rows, n, _: column(rows)[-n:]),
    ("EARLIEST_BY_TIME", each(EVERY), lambda rows: first(column(by_time(rows)))),
    ("LATEST_BY_TIME", each(EVERY), lambda rows: first(column(by_time(rows))[::-1])),
    ("COLLECT_LIST", each(EVERY), column),
    ("STRING_AGG", [(STRING,)], lambda rows: ",".join(present(rows)) if present(rows) else None),
    ("COLLECT_SET", each(EVERY), lambda rows: distinct(column(rows))),
    ("HISTOGRAM", [(STRING,)], lambda rows: dict(Counter(present(rows)))),
    (
        "ATTR",
        each(EVERY),
        lambda rows: rows[0].values[0] if len(distinct(column(rows))) == 1 else None,
    ),
    ("TOPK", each(COMPARABLE, 3), lambda rows, k: sorted(present(rows), key=rank)[::-1][:k]),
    ("TOPK", each(COMPARABLE, LABELS, 3), top_structs),
    (
        "TOPKDISTINCT",
        each(COMPARABLE, 3),
        lambda rows, k: distinct(sorted(present(rows), key=rank))[::-1][:k],
    ),
    ("PERCENTILE", [(t, p) for t in NUMBERS for p in (0, 0.3, 0.5, 1)], percentile),
    ("VAR_SAMP", each(NUMBERS), variance),
    ("STDDEV_SAMP", each(NUMBERS), lambda rows: math.sqrt(variance(rows))),
    ("STDDEV_SAMPLE", each(NUMBERS), lambda rows: math.sqrt(variance(rows))),
    ("CORRELATION", [(x, y) for x in NUMBERS for y in NUMBERS], correlation),
    ("SUMMARY", each(NUMBERS), summary),
    ("QUALITY", [(1500,), (5000,)], quality),
]
CASES = [(name, arguments, model) for name, lists, model in MODELS for arguments in lists]
FINITE_ONLY = {"VAR_SAMP", "STDDEV_SAMP", "STDDEV_SAMPLE", "CORRELATION"}
RETRACTABLE = FINITE_ONLY | {"COUNT", "SUM", "SUM_LIST", "AVG", "COLLECT_LIST", "HISTOGRAM", "ATTR"}
RETRACTABLE |= {"STRING_AGG"}


def over(cases):
    ids = [f"{name}({', '.join(map(str, arguments))})" for name, arguments, _ in cases]
    return pytest.mark.parametrize(("name", "arguments", "model"), cases, ids=ids)


def same(a, b):
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, abs_tol=1e-9) or (a != a and b != b)
    return a == b


def samples(arguments, *, finite):
    """Yield a source of randomness and some rows, with many ties and NULLs."""
    types = [each for each in arguments if isinstance(each, Primitive) or each in MAKERS]
    for seed in range(40):
        r = random.Random(seed)

        def value(type_, r=r):
            if type_ == DOUBLE and not finite and r.random() < 0.25:
                return float(r.choice(["nan", "inf", "-inf"]))
            return None if r.random() < 0.2 else MAKERS[type_](r)

        count = r.choice([0, 1, 2, 3, 12])
        yield r, [Row(tuple(map(value, types)), r.randrange(5), seq) for seq in range(count)]


def test_every_aggregate_has_a_model():
    across_windows = {"TIME_WEIGHTED_AVG", "INCREASE", "RATE", "DURATION_WHERE"}  # Tested apart.
    learnt = {"RHYTHM", "EXPECTED_COUNT"}  # In test_rhythms.py.
    assert {name for name, *_ in MODELS} | across_windows | learnt == set(definitions())


def test_only_the_aggregates_that_accept_a_table_can_retract():
    bound = {name: Aggregate(name, *arguments).function for name, arguments, _ in CASES}
    assert {name for name, function in bound.items() if function.retract} == RETRACTABLE


@over(CASES)
def test_each_result_matches_the_model_and_outlasts_later_rows(name, arguments, model):
    aggregate = Aggregate(name, *arguments)
    for _, rows in samples(arguments, finite=name in FINITE_ONLY):
        acc = aggregate.state()
        results = [aggregate.result(acc)]
        for row in rows:
            aggregate.add(acc, row)
            results.append(aggregate.result(acc))
            acc = pickle.loads(pickle.dumps(acc)) if row.seq % 5 == 4 else acc
        for count, result in enumerate(results):
            assert same(result, model(rows[:count], *aggregate.literals)), rows[:count]


@over(CASES)
def test_merging_any_split_equals_one_pass_and_shares_nothing(name, arguments, model):
    aggregate = Aggregate(name, *arguments)
    for r, rows in samples(arguments, finite=name in FINITE_ONLY):
        homes = [r.randrange(4) for _ in rows]
        if aggregate.function.ordered:
            homes.sort()
        parts = [
            [row for row, home in zip(rows, homes, strict=True) if home == i] for i in range(4)
        ]
        states = [aggregate.state(part) for part in parts]
        aggregate.result(states[1])
        before = repr(states)
        acc = aggregate.state()
        for state in states:
            aggregate.merge(acc, state)
        assert same(aggregate.result(acc), model(rows, *aggregate.literals)), parts
        again = [row._replace(seq=row.seq + len(rows)) for row in rows]
        for row in again:
            aggregate.add(acc, row)
        assert same(aggregate.result(acc), model(rows + again, *aggregate.literals)), parts
        assert repr(states) == before


@over([case for case in CASES if case[0] in RETRACTABLE])
def test_retract_undoes_add(name, arguments, model):
    aggregate = Aggregate(name, *arguments)
    for r, rows in samples(arguments, finite=name in FINITE_ONLY | {"SUM", "AVG"}):
        acc = aggregate.state(rows)
        while rows:
            # Of equal values, a list loses the last.
            index = -1 if name in ("COLLECT_LIST", "STRING_AGG") else r.randrange(len(rows))
            aggregate.retract(acc, rows.pop(index))
            assert same(aggregate.result(acc), model(rows)), rows


@over(CASES)
def test_an_empty_window_counts_zero_and_is_otherwise_null(name, arguments, model):
    aggregate = Aggregate(name, *arguments)
    is_known = name in ("COUNT", "COUNT_DISTINCT", "QUALITY")
    assert aggregate.empty() == (model([], *aggregate.literals) if is_known else None)
