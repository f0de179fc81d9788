"""Every kind of stateful query, and seeded input for them."""

from decimal import Decimal

SOURCES = """
CREATE STREAM r (dev STRING KEY, ts BIGINT, v INT, x DOUBLE, d DECIMAL(6, 2), tags ARRAY<DOUBLE>,
    s STRUCT<a INT, m MAP<STRING, DECIMAL(4, 1)>>, b BYTES, day DATE)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');
CREATE STREAM q (dev STRING KEY, ts BIGINT, w INT)
  WITH (kafka_topic='q', value_format='JSON', timestamp='ts');
CREATE TABLE t (dev STRING PRIMARY KEY, site STRING, w INT, d DECIMAL(6, 2))
  WITH (kafka_topic='t', value_format='JSON');
CREATE TABLE u (dev STRING PRIMARY KEY, w INT) WITH (kafka_topic='u', value_format='JSON');
"""

CALLS = [
    *("ATTR(v)", "AVG(d)", "AVG(x)", "COLLECT_LIST(s)", "COLLECT_SET(x)", "COLLECT_SET(tags)"),
    *("CORRELATION(v, ts)", "COUNT(*)", "COUNT(b)", "COUNT_DISTINCT(x)", "COUNT_DISTINCT(s)"),
    *("EARLIEST_BY_OFFSET(s)", "EARLIEST_BY_OFFSET(d, 2)", "EARLIEST_BY_TIME(b)", "HISTOGRAM(dev)"),
    *("LATEST_BY_OFFSET(tags)", "LATEST_BY_OFFSET(v, 3)", "LATEST_BY_TIME(d)", "MAX(x)", "MAX(b)"),
    *("MAX_BY(s, d)", "MIN(d)", "MIN(day)", "MIN_BY(v, x)", "PERCENTILE(v, 0.5)", "STDDEV_SAMP(v)"),
    *(
        "STDDEV_SAMPLE(d)",
        "SUM(v)",
        "SUM(d)",
        "SUM(x)",
        "SUMMARY(d)",
        "SUM_LIST(tags)",
        "TOPK(x, 2)",
    ),
    *("TOPK(v, s, 2)", "TOPKDISTINCT(d, 2)", "VAR_SAMP(v)", "COUNT(*) FILTER (WHERE v > 2)"),
    "tally(v)",
]
WINDOW_CALLS = ["QUALITY(2)", "TIME_WEIGHTED_AVG(v)"]
FEW = "COUNT(*) AS n, SUM(d) AS d, LATEST_BY_OFFSET(v) AS v"


def named(calls):
    return ", ".join(f"{call} AS c{number}" for number, call in enumerate(calls))


def table(select, name="out"):
    return f"CREATE TABLE {name} AS SELECT {select};"


def stream(select, name="out"):
    return f"CREATE STREAM {name} AS SELECT {select};"


def windowed(window, emit, calls=FEW, name="out", having=""):
    return table(f"dev, {calls} FROM r WINDOW {window} GROUP BY dev {having} EMIT {emit}", name)


def rollup(child, child_emit, emit, options=""):
    calls = "SUM(n) AS n, MAX(d) AS d, COLLECT_LIST(v) AS v"
    parent = f"dev, {calls} FROM out_child WINDOW TUMBLING (SIZE 40 MILLISECONDS{options})"
    return windowed(child, child_emit, name="out_child") + table(
        f"{parent} GROUP BY dev EMIT {emit}"
    )


GRACE = "GRACE PERIOD 6 MILLISECONDS"
KINDS = {
    "tumbling": f"TUMBLING (SIZE 10 MILLISECONDS, {GRACE}",
    "hopping": f"HOPPING (SIZE 20 MILLISECONDS, ADVANCE BY 5 MILLISECONDS, {GRACE}",
    "session": f"SESSION (6 MILLISECONDS, {GRACE}",
    "sliding": f"SLIDING (SIZE 10 MILLISECONDS, {GRACE}",
}
IDLE, FILL = ", IDLE TIMEOUT 8 MILLISECONDS", ", FILL EMPTY FOR 30 MILLISECONDS"
PER_KEY, REVISE = ", TIME PER KEY", ", REVISE FOR 25 MILLISECONDS"
EMITS = ("CHANGES", "FINAL")


def _windows():
    for kind, window in KINDS.items():
        calls = named(CALLS if kind == "session" else CALLS + WINDOW_CALLS)
        for emit in EMITS:
            yield f"{kind} {emit}", windowed(f"{window})", emit, calls)
        yield f"{kind} idle", windowed(f"{window}{IDLE})", "FINAL")
        yield f"{kind} per key", windowed(f"{window}{PER_KEY})", "CHANGES")
        yield f"{kind} per key idle", windowed(f"{window}{PER_KEY}{IDLE})", "FINAL")
        yield f"{kind} having", windowed(f"{window})", "CHANGES", having="HAVING SUM(v) % 2 = 0")
    mergeable = "COUNT(*) AS n, COUNT_DISTINCT(x) AS x, SUMMARY(d) AS d"
    yield "panes", windowed(f"{KINDS['hopping']})", "FINAL", mergeable)
    for emit in EMITS:
        yield f"fill {emit}", windowed(f"{KINDS['tumbling']}{FILL}{IDLE})", emit)
    yield "fill per key", windowed(f"{KINDS['hopping']}{FILL}{PER_KEY})", "FINAL", mergeable)
    for kind in ("tumbling", "hopping"):
        yield f"{kind} revised", windowed(f"{KINDS[kind]}{REVISE})", "FINAL")
    yield "revised per key", windowed(f"{KINDS['tumbling']}{REVISE}{PER_KEY})", "FINAL")
    zoned = "TUMBLING (SIZE 1 DAY, TIMEZONE 'Asia/Seoul', OFFSET 6 HOURS)"
    yield "zoned", windowed(zoned, "FINAL")


def _rollups():
    for child_emit in EMITS:
        for emit in EMITS:
            child = f"{KINDS['tumbling']}{IDLE})"
            yield f"rollup {emit} of {child_emit}", rollup(child, child_emit, emit)
    yield "rollup per key", rollup(f"{KINDS['tumbling']}{PER_KEY})", "FINAL", "FINAL", FILL)
    yield "rollup revised", rollup(f"{KINDS['tumbling']}{REVISE})", "FINAL", "FINAL")
    yield "rollup of sessions", rollup(f"{KINDS['session']})", "CHANGES", "FINAL")


def _joins():
    within = "WITHIN 8 MILLISECONDS GRACE PERIOD 5 MILLISECONDS"
    for kind in ("INNER", "LEFT", "RIGHT", "FULL OUTER"):
        key = "ROWKEY" if kind == "FULL OUTER" else "{}.dev"
        select = f"{key.format('r')}, d, s, w FROM r {kind} JOIN q {within} ON r.dev = q.dev"
        yield f"streams {kind}", stream(select)
        select = f"{key.format('t')}, d, u.w FROM t {kind} JOIN u ON t.dev = u.dev"
        yield f"tables {kind}", table(select)
    for kind in ("INNER", "LEFT"):
        yield f"lookup {kind}", stream(f"r.dev, v, t.d FROM r {kind} JOIN t ON r.dev = t.dev")
        yield f"foreign {kind}", table(f"t.dev, d, u.w FROM t {kind} JOIN u ON t.site = u.dev")
    idle = f"{within} IDLE TIMEOUT 8 MILLISECONDS"
    yield "streams idle", stream(f"r.dev, d, s, w FROM r LEFT JOIN q {idle} ON r.dev = q.dev")
    three = f"r JOIN q {within} ON r.dev = q.dev LEFT JOIN t ON r.dev = t.dev"
    yield "three sources", stream(f"r.dev, v, q.w, site FROM {three}")


def _others():
    yield "totals", table(f"dev, {named(CALLS)} FROM r GROUP BY dev")
    for key in ("x", "d", "tags", "b, day", "x, d"):
        grouped = f"WITH (format='JSON') AS SELECT {key}, COUNT(*) AS n FROM r GROUP BY {key}"
        yield f"key {key}", f"CREATE TABLE out {grouped};"
    # NaN in input is NULL, but a query can compute one, and then state holds it.
    nans = "COLLECT_SET(x / x) AS seen, COUNT_DISTINCT(x / x) AS n, MAX(x / x) AS top"
    yield "computed NaN", table(f"x / x AS ratio, {nans} FROM r GROUP BY x / x")
    yield "window key x", table(f"x, {FEW} FROM r WINDOW {KINDS['session']}) GROUP BY x")
    yield "having", table(f"dev, {FEW} FROM r GROUP BY dev HAVING SUM(v) % 2 = 0")
    retracting = ["COUNT(*)", "SUM(d)", "AVG(w)", "COLLECT_LIST(w)", "HISTOGRAM(dev)", "tally(w)"]
    yield "table totals", table(f"site, {named(retracting)} FROM t GROUP BY site")
    yield "table filter", table("* FROM t WHERE w > 2")
    lags = "LAG(s) OVER (PARTITION BY dev) AS s, LAG(d, 2) OVER (PARTITION BY x) AS d"
    yield "lag", stream(f"dev, {lags} FROM r")
    repeats = "deduplicate_by='dev, v', deduplicate_for='20 MILLISECONDS'"
    declared = f"(dev STRING KEY, ts BIGINT, v INT) WITH (kafka_topic='r', {repeats}"
    source = f"CREATE STREAM once {declared}, value_format='JSON', timestamp='ts');"
    yield "repeats", source + stream("* FROM once")


SCENARIOS = dict([*_windows(), *_rollups(), *_joins(), *_others()])


class Tally:
    """A Python aggregate whose state has every kind of container."""

    def init(self):
        return {"seen": set(), "by": {}, "pair": (0, 2**70)}

    def add(self, state, value: int):
        state["seen"].add(value)
        state["by"][value, "n"] = state["by"].get((value, "n"), 0) + 1
        state["pair"] = state["pair"][0] + value, state["pair"][1] + 1

    def retract(self, state, value: int):
        state["by"][value, "n"] -= 1

    def merge(self, state, other):
        state["seen"] |= other["seen"]
        for key, count in other["by"].items():
            state["by"][key] = state["by"].get(key, 0) + count

    def result(self, state) -> str:
        return repr((sorted(state["seen"]), sorted(state["by"].items()), state["pair"]))


def steps(random, script, count, double=7.5):
    """Return inserts, as (source, rows), and pauses, as ("wait", ms)."""
    words = script.replace("once", "r").replace(";", " ").split()
    sources = [name for name in "rqtu" if name in words]
    made, time_ms = [], 1000
    for _ in range(count):
        if "IDLE" in script and random.random() < 0.2:
            made.append(("wait", random.choice([3, 9, 25])))
            time_ms += made[-1][1]
            continue
        source, rows = random.choice(sources), []
        for _ in range(random.choice([1, 1, 2, 5])):
            time_ms += random.choice([0, 1, 1, 2, 4, 12])
            rows.append(_row(random, source, time_ms, double))
        made.append((source, rows))
    return made


def _row(random, source, time_ms, double):
    def maybe(*values):
        return random.choice([*values, *values, None])

    dev, number = random.choice("aabc"), maybe(1, 2, 3, 4)
    decimal = maybe(Decimal("1.50"), Decimal("1.5"), Decimal("-0.25"), Decimal("0"), Decimal("-0"))
    time_ms += random.choice([0, 0, 0, 0, 0, 0, -3, -7, -30, 10**13])
    if source in "tu":
        row = {"dev": dev, "site": maybe(*"abc"), "w": number, "d": decimal, "ROWTIME": time_ms}
        return row | {"$deleted": random.random() < 0.2}
    return {
        "dev": dev,
        "ts": time_ms,
        "v": number,
        "w": number,
        "d": decimal,
        "x": maybe(double, 0.0, -0.0, 2.5),
        "tags": maybe([], [0.0, None], [-0.0, None], [double, 1.0]),
        "s": maybe({"a": number, "m": {"k": Decimal("0.5")}}, {"a": None, "m": {}}),
        "b": maybe(b"", b"\xff\x00"),
        "day": maybe("2026-03-02", "1969-12-31"),
    }
