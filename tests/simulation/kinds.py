"""The kinds of query that scripts are made of. To add one, write a function and list it in KINDS.

Each takes a `Draft`, adds one or a few queries to it, and returns the name that the last writes.
"""

from tests.simulation.scripts import Draft, Statement

# Both sides' values show in the result, and so does a side that is missing.
JOINED = "(IFNULL(l.v, CAST(-1 AS BIGINT)) * 31 + IFNULL(r.v, CAST(-2 AS BIGINT))) % 1000 AS v"
REGROUPED = "CASE WHEN v % 2 = 0 THEN 'a' ELSE 'b' END"
RETRACTABLE = ["COUNT(*)", "SUM(v)"]
AGGREGATES = [
    *RETRACTABLE,
    *("MAX(v)", "CAST(AVG(v) AS BIGINT)", "COUNT_DISTINCT(v)"),
    *("LATEST_BY_OFFSET(v)", "EARLIEST_BY_OFFSET(v)", "LATEST_BY_TIME(v)"),
]
WEIGHTED = [
    f"CAST(ROUND(TIME_WEIGHTED_AVG(v{hold}) * 7.3) AS BIGINT)"
    for hold in ("", ", INTERVAL '3' SECOND")
]


def stream_filter(d):
    source = d.stream()
    return d.create("stream", f"SELECT k, v + 1 AS v FROM {source}{_where(d, 0.8)}", source)


def repartition(d):
    source = d.stream()
    select = f"SELECT {REGROUPED} AS k, v FROM {source} PARTITION BY {REGROUPED}"
    return d.create("stream", select, source)


def explode(d):
    source = d.stream()
    return d.create("stream", f"SELECT k, EXPLODE(ARRAY[v, v + 5]) AS v FROM {source}", source)


def lag(d):
    source = d.stream()
    select = f"SELECT k, v - LAG(v) OVER (PARTITION BY k) AS v FROM {source}"
    return d.create("stream", select, source)


def over(d):
    source = d.stream()
    function = d.pick(*AGGREGATES[:3], "COUNT_DISTINCT(v)", "LAG(v)", "LEAD(v)", "RANK()")
    frame = d.pick("", "ROWS 2 PRECEDING", "RANGE INTERVAL '3' SECOND PRECEDING")
    idle = d.maybe(0.4, f" IDLE TIMEOUT {d.seconds(2, 10)}")
    grace = d.maybe(0.6, f" GRACE PERIOD {d.seconds(0, 2, 6)}{idle}")
    call = f"{function} OVER (PARTITION BY k ORDER BY ROWTIME {frame}{grace})"
    return d.create("stream", f"SELECT k, {call} AS v FROM {source}", source)


def keep_one(d):
    source, (shape, way) = d.stream(), d.pick(("stream", "ASC"), ("table", "DESC"))
    rank = f"ROW_NUMBER() OVER (PARTITION BY k ORDER BY ROWTIME {way})"
    return d.create(shape, f"SELECT k, v FROM {source} QUALIFY {rank} = 1", source)


def top_n(d):
    """The top rows are summed by key, which gives the result the usual shape."""
    source, function = d.pick(d.stream(), d.table()), d.pick("ROW_NUMBER", "RANK", "DENSE_RANK")
    rank = f"{function}() OVER ({d.pick('', 'PARTITION BY v % 2')} ORDER BY v DESC)"
    top = f"SELECT k, v FROM {source} QUALIFY {rank} <= {d.pick(1, 3)}"
    return d.create("table", f"SELECT k, SUM(v) AS v FROM ({top}) GROUP BY k", source)


def top_in_window(d):
    window = f"TUMBLING (SIZE 4 SECONDS{d.maybe(0.5, ', GRACE PERIOD 2 SECONDS')})"
    source, emit = d.stream(), d.pick("FINAL", "CHANGES")
    sums = f"SELECT k AS own, SUM(v) AS v FROM {source} WINDOW {window} GROUP BY k"
    rows = f"SELECT {REGROUPED} AS k, v FROM ({sums})"
    rank = "ROW_NUMBER() OVER (PARTITION BY WINDOWSTART, k ORDER BY v DESC)"
    return d.create("windows", f"SELECT k, v FROM ({rows}) QUALIFY {rank} = 1 EMIT {emit}", source)


def shared_topic(d):
    """A stream is joined to a table that is declared over the same topic."""
    columns = "k STRING {}KEY, v BIGINT, ts BIGINT"
    stream = d.declare("stream", columns.format(""), "timestamp='ts'")
    timestamp = d.maybe(0.5, "timestamp='ts'")
    return lookup(
        d, stream, d.declare("table", columns.format("PRIMARY "), timestamp, topic=stream)
    )


def insert_into(d):
    """The target is a new declared stream, or a derived one that may have readers already."""
    derived = [name for name in d.named("stream") if name.startswith("q")]
    sources = [d.stream() for _ in range(d.pick(1, 2))]
    target = d.pick(None, *derived)
    if target is None or d.script.downstream([target]).intersection(sources):
        once = d.maybe(0.4, f"deduplicate_by='k', deduplicate_for='{d.seconds(3, 20)}'")
        target = d.declare("stream", "k STRING KEY, v BIGINT", once)
    for number, source in enumerate(sources):
        select = f"SELECT k, v + {100 * number + 100} AS v FROM {source}{_where(d, 0.3)}"
        d.add(Statement(target, "stream", f"INSERT INTO {target}", select, (source,)))
    return target


def stream_join(d):
    left = d.stream()
    right, kind = d.stream(left), d.pick("INNER", "LEFT", "RIGHT", "FULL")
    select = f"SELECT {_key(kind)}, {JOINED} FROM {left} l {kind} JOIN {right} r {_within(d, kind)}"
    return d.create("stream", f"{select} ON l.k = r.k", left, right)


def lookup(d, left=None, right=None):
    left, right = left or d.stream(), right or d.table()
    as_of = d.maybe(0.3, " FOR SYSTEM_TIME AS OF l.ROWTIME")
    join = f"{left} l {d.pick('INNER', 'LEFT')} JOIN {right}{as_of} r ON l.k = r.k"
    return d.create("stream", f"SELECT l.k AS k, {JOINED} FROM {join}", left, right)


def own_aggregate(d):
    source = d.stream()
    return lookup(d, source, aggregate(d, source))


def three_way_join(d):
    left, table, kind = d.stream(), d.table(), d.pick("INNER", "LEFT")
    right = d.stream(left)
    joins = (
        f"{kind} JOIN {right} m {_within(d, kind)} ON l.k = m.k LEFT JOIN {table} r ON l.k = r.k"
    )
    return d.create(
        "stream", f"SELECT l.k AS k, {JOINED} FROM {left} l {joins}", left, right, table
    )


def table_join(d):
    left = d.table()
    right, kind = d.table(left), d.pick("INNER", "LEFT", "FULL")
    on = d.pick("l.k", "l.k", REGROUPED.replace("v %", "l.v %")) if kind != "FULL" else "l.k"
    select = f"SELECT {_key(kind)}, {JOINED} FROM {left} l {kind} JOIN {right} r ON {on} = r.k"
    return d.create("table", select, left, right)


def table_filter(d):
    source = d.pick(d.table(), *d.named("windows"))
    select = f"SELECT k, v + 1 AS v FROM {source}{_where(d, 0.8)}"
    return d.create(d.script.shapes[source], select, source)


def aggregate(d, source=None):
    source = source or d.stream()
    select = f"SELECT k, {d.pick(*AGGREGATES)} AS v FROM {source}{_where(d, 0.2)} GROUP BY k"
    return d.create("table", select + _having(d), source)


def table_aggregate(d):
    source = d.table()
    select = f"SELECT {REGROUPED} AS k, {d.pick(*AGGREGATES[:5])} AS v FROM {source}"
    return d.create("table", f"{select} GROUP BY {REGROUPED}{_having(d)}", source)


def aligned_window(d):
    is_final = d.pick(True, False)
    size = d.pick(
        "TUMBLING (SIZE 4 SECONDS", f"HOPPING (SIZE 4 SECONDS, ADVANCE BY {d.seconds(1, 3)}"
    )
    options = [
        d.maybe(0.3 * is_final, f"REVISE FOR {d.seconds(5, 60)}"),
        d.maybe(0.25, f"FILL EMPTY FOR {d.seconds(4, 12)}"),
        d.maybe(0.1, "OFFSET 4 SECONDS" if "TUMBLING" in size else "OFFSET 1 SECOND"),
    ]
    return _window(d, size, is_final, options, AGGREGATES + WEIGHTED)


def session_window(d):
    return _window(d, f"SESSION ({d.seconds(1, 3)}", d.pick(True, False), [], AGGREGATES)


def sliding_window(d):
    return _window(d, f"SLIDING (SIZE {d.seconds(2, 5)}", d.pick(True, False), [], AGGREGATES)


def window_over_join(d):
    left, kind = d.stream(), d.pick("INNER", "LEFT")
    right, idle = d.stream(left), d.maybe(0.5, f", IDLE TIMEOUT {d.seconds(2, 10)}")
    join = f"{left} l {kind} JOIN {right} r {_within(d, kind)} ON l.k = r.k"
    window = (
        f"WINDOW TUMBLING (SIZE 4 SECONDS{idle}) GROUP BY l.k EMIT {d.pick('FINAL', 'CHANGES')}"
    )
    return d.create(
        "windows", f"SELECT l.k AS k, COUNT(r.v) AS v FROM {join} {window}", left, right
    )


def rollup(d):
    source = d.pick(*d.named("windows") or [d.pick(aligned_window, session_window)(d)])
    size = d.pick("TUMBLING (SIZE 12 SECONDS", "HOPPING (SIZE 24 SECONDS, ADVANCE BY 12 SECONDS")
    options = [
        size,
        d.maybe(0.2, "GRACE PERIOD 2 SECONDS"),
        d.maybe(0.1, "FILL EMPTY FOR 24 SECONDS"),
    ]
    key, value = d.pick("k", "k", REGROUPED), d.pick(*RETRACTABLE, "MAX(v)")
    window = f"WINDOW {', '.join(filter(None, options))})"
    select = f"SELECT {key} AS k, {value} AS v FROM {source} {window} GROUP BY {key}{_having(d)}"
    return d.create("windows", f"{select} EMIT {d.pick('FINAL', 'CHANGES')}", source)


def union(d):
    left, right = d.stream(), d.stream()
    select = f"SELECT k, v FROM {left} UNION {d.pick('ALL', '')} SELECT k, v + 1 FROM {right}"
    return d.create("stream", f"SELECT k, v FROM ({select}){_where(d, 0.3)}", left, right)


def distinct(d):
    source = d.pick(d.stream, d.table)()
    select = f"SELECT DISTINCT {REGROUPED} AS k, v % 3 AS v FROM {source}"
    return d.create("table", f"SELECT k, SUM(v) AS v FROM ({select}) GROUP BY k", source)


def nested_aggregate(d):
    source = d.stream()
    inner = f"SELECT {d.pick(*AGGREGATES)} AS v FROM {source} {d.pick('GROUP BY k', '')}"
    outer = f"SELECT {REGROUPED} AS k, {d.pick(*RETRACTABLE)} AS v FROM a GROUP BY {REGROUPED}"
    return d.create("table", f"WITH a AS ({inner}) {outer}", source)


def interval_join(d):
    left, right, kind = d.stream(), d.stream(), d.pick("INNER", "LEFT")
    near = " AND r.ROWTIME BETWEEN l.ROWTIME - INTERVAL '1' SECOND AND l.ROWTIME + 2000"
    on = f"l.k = r.k{d.maybe(0.8, near)}{d.maybe(0.6, ' AND l.v % 5 <> r.v % 5')}"
    select = f"SELECT l.k AS k, {JOINED} FROM {left} l {kind} JOIN {right} r ON {on}"
    return d.create("stream", select, left, right)


def row_join(d):
    left, right, kind = d.table(), d.table(), d.pick("INNER", "LEFT", "RIGHT", "FULL")
    on = d.pick("l.v % 3 = r.v % 3", "l.k = r.k AND l.v <= r.v")
    pairs = f"SELECT IFNULL(l.k, r.k) AS k, {JOINED} FROM {left} l {kind} JOIN {right} r ON {on}"
    return d.create("table", f"SELECT k, SUM(v) AS v FROM ({pairs}) GROUP BY k", left, right)


def window_join(d):
    sources = d.stream(), d.stream()
    left, right = (
        f"(SELECT k, SUM(v) AS v FROM {each} WINDOW TUMBLING (SIZE 4 SECONDS) GROUP BY k)"
        for each in sources
    )
    on = "l.k = r.k AND l.WINDOWSTART = r.WINDOWSTART"
    select = f"SELECT l.k AS k, {JOINED} FROM {left} l {d.pick('INNER', 'LEFT')} JOIN {right} r"
    shape, emit = d.pick(("stream", "FINAL"), ("windows", "CHANGES"))
    return d.create(shape, f"{select} ON {on} EMIT {emit}", *sources)


def window_lookup(d):
    left, right = d.pick(*d.named("windows") or [aligned_window(d)]), d.table()
    join = f"{left} l {d.pick('INNER', 'LEFT')} JOIN {right} r ON l.k = r.k"
    return d.create("windows", f"SELECT l.k AS k, {JOINED} FROM {join}", left, right)


KINDS = [
    *(union, distinct, nested_aggregate, interval_join, row_join, window_join, window_lookup),
    *(stream_filter, repartition, explode, lag, insert_into, shared_topic),
    *(stream_join, stream_join, lookup, own_aggregate, three_way_join, table_join),
    *(table_filter, aggregate, table_aggregate),
    *(aligned_window, aligned_window, session_window, sliding_window, rollup, rollup),
    *(window_over_join, over, keep_one, top_n, top_in_window),
]


def random_script(random):
    draft = Draft(random)
    for _ in range(random.randint(2, 4)):
        random.choice(KINDS)(draft)
    read = {name for query in draft.script.queries for name in (query.target, *query.reads)}
    return draft.script._replace(sources=tuple(s for s in draft.script.sources if s.target in read))


def _window(d, size, is_final, options, aggregates):
    may_idle = is_final or "SLIDING" not in size
    options = [
        d.maybe(0.5, f"GRACE PERIOD {d.seconds(0, 2, 6)}"),
        d.maybe(0.15, f"RETENTION {d.seconds(12, 40)}"),
        d.maybe(0.4 * may_idle, f"IDLE TIMEOUT {d.seconds(2, 10)}"),
        d.maybe(0.3, "TIME PER KEY"),
        *options,
    ]
    source, window = d.stream(), ", ".join(filter(None, [size, *options]))
    select = f"SELECT k, {d.pick(*aggregates)} AS v FROM {source} WINDOW {window}){_where(d, 0.25)}"
    emit = "FINAL" if is_final else "CHANGES"
    return d.create("windows", f"{select} GROUP BY k{_having(d)} EMIT {emit}", source)


def _within(d, kind):
    idle = d.maybe(0.5 * (kind != "INNER"), f" IDLE TIMEOUT {d.seconds(2, 10)}")
    within = d.pick(d.seconds(1, 3), "(1 SECOND, 3 SECONDS)")
    return f"WITHIN {within}" + d.maybe(0.6, f" GRACE PERIOD {d.seconds(0, 2, 6)}{idle}")


def _key(kind):
    return {"FULL": "ROWKEY", "RIGHT": "r.k"}.get(kind, "l.k") + " AS k"


def _where(d, chance):
    return d.maybe(chance, f" WHERE v % 3 <> {d.pick(0, 1)}")


def _having(d):
    return d.maybe(0.2, " HAVING COUNT(*) % 3 <> 2")
