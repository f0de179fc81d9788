"""Random compositions of subqueries, unions, joins, ranks and frames, in our SQL and in DuckDB's.

Every part has the columns `k`, `a` and `v`, so that any part can read any other.
"""

from typing import NamedTuple

SOURCES = """
CREATE STREAM s (k STRING KEY, a INT, v BIGINT, ts BIGINT) WITH (kafka_topic='s', format='JSON', timestamp='ts');
CREATE STREAM r (k STRING, a INT, v BIGINT, ts BIGINT) WITH (kafka_topic='r', value_format='JSON', timestamp='ts');
CREATE TABLE t (k STRING PRIMARY KEY, a INT PRIMARY KEY, v BIGINT, ts BIGINT) WITH (kafka_topic='t', format='JSON');
CREATE TABLE u (k STRING PRIMARY KEY, a INT PRIMARY KEY, v BIGINT, ts BIGINT) WITH (kafka_topic='u', format='JSON');
"""  # noqa: E501
KINDS = ["INNER", "LEFT", "RIGHT", "FULL"]
JOINED = "COALESCE(l.k, r.k) AS k, l.a AS a, COALESCE(l.v, -1) * 7 + COALESCE(r.v, -2) AS v"
MORE = ["", "", " AND l.a = r.a", " AND l.v < r.v", " AND l.v > 2", " AND (r.v > 3 OR l.a = 1)"]
OVER_AGGREGATES = ["COUNT(*)", "MAX(v)", "MIN(a)", "COUNT(DISTINCT v)", "AVG(v)"]
OVER_AGGREGATES += ["COUNT(a) FILTER (WHERE v > 2)"]
ROW_FUNCTIONS = ["LAG(v)", "LAG(a, 2, 9)", "LEAD(v)", "LEAD(a, 3, a)", "ROW_NUMBER()"]
ROW_FUNCTIONS += ["FIRST_VALUE(a)", "LAST_VALUE(v)"]
ROW_FRAMES = ["ROWS 3 PRECEDING", "ROWS UNBOUNDED PRECEDING"]
ROW_FRAMES += [
    "ROWS BETWEEN 4 PRECEDING AND 2 PRECEDING",
    "ROWS BETWEEN 1 PRECEDING AND 2 FOLLOWING",
]
RANGE_FRAMES = ["", "RANGE 4000 PRECEDING", "RANGE BETWEEN 5000 PRECEDING AND 1000 PRECEDING"]
RANGE_FRAMES += ["RANGE BETWEEN CURRENT ROW AND 3000 FOLLOWING"]


def timed_rows(random):
    """Table U is filled first. Then the others get rows in time order, some with equal times."""
    for k in "pqr":
        yield "u", {"k": k, "a": random.randrange(3), "v": random.randrange(8), "ts": 0}
    time_ms = 20_000
    for _ in range(60):
        name, time_ms = random.choice("ssrrt"), time_ms + random.choice([0, 500, 1000, 2000])
        time_ms += 3 * 86_400_000 * (random.random() < 0.03)
        a = random.choice([0, 1, 2] + [None] * (name != "t"))
        yield name, {"k": random.choice("pqrs"), "a": a, "v": random.randrange(8), "ts": time_ms}


class Part(NamedTuple):
    ours: str
    theirs: str
    kind: str = "STREAM"
    emit: str = ""


def fill(template, *parts, kind="STREAM"):
    ours, theirs = (template.format(*(f"({part[n]})" for part in parts)) for n in (0, 1))
    return Part(ours, theirs, kind)


class Composer:
    def __init__(self, random):
        self.random = random

    def pick(self, *choices):
        return self.random.choice(choices)

    def query(self):
        kinds = self.stream, self.table, self.ranked, self.framed
        return self.pick(*kinds, *kinds, self.windowed)(2)

    def source(self):
        where = self.pick("", "", " WHERE v > 1")
        return fill(f"SELECT k, a, v, ts FROM {self.pick('s', 'r')}{where}")

    def stream(self, depth):
        if not depth:
            return fill("SELECT k, a, v FROM {} x", self.source())
        if self.random.random() < 0.3:
            return self.timed_join()
        template = self.pick(
            "SELECT k, a, v + 1 AS v FROM {} x WHERE v % 3 > 0",
            "WITH w AS {} SELECT k, a, v FROM w UNION ALL SELECT k, NULL, a FROM w",
            "SELECT * FROM {} x UNION ALL SELECT * FROM {} y",
            "SELECT * FROM {} x UNION SELECT * FROM {} y",
            "SELECT DISTINCT k, a, v % 2 AS v FROM {} x",
            f"SELECT {JOINED} FROM {{}} l JOIN {{}} r ON l.v = r.v AND l.k = r.k{self.pick(*MORE)}",
            f"SELECT {JOINED} FROM {{}} l {self.pick('INNER', 'LEFT')} JOIN u r "
            f"ON l.a = r.a AND r.k = l.k{self.pick(*MORE)}",
        )
        return fill(template, self.stream(depth - 1), self.stream(depth - 1))

    def timed_join(self):
        low, high = self.pick((-2, 2), (0, 3), (1, 4), (-3, -1), (0, 0))
        bounds = self.pick(
            f"r.ts BETWEEN l.ts + {low}000 AND l.ts + {high}000",
            f"r.ts - {low}000 > l.ts AND l.ts + {high}000 >= r.ts",
        )
        on = f"l.k = r.k AND {bounds}{self.pick(*MORE)}"
        template = f"SELECT {JOINED} FROM {{}} l {self.pick(*KINDS)} JOIN {{}} r ON {on}"
        return fill(template, self.source(), self.source())

    def ranked(self, depth):
        """Ties are broken by all that is shown, or else are all kept."""
        function = self.pick("ROW_NUMBER", "ROW_NUMBER", "RANK", "DENSE_RANK")
        order = self.pick("v", "v DESC", "a DESC NULLS FIRST, v", "k DESC")
        order += ", v, k, a" * (function == "ROW_NUMBER")
        rows, kind, emit = self.pick(self.stream, self.table)(depth - 1), "TABLE", ""
        partition = self.pick("", "PARTITION BY k", "PARTITION BY v % 2, a")
        if self.random.random() < 0.3:
            rows, emit = self.windows(2000), self.pick("EMIT FINAL", "EMIT CHANGES")
            partition = self.pick("PARTITION BY ws", "PARTITION BY v % 2, ws", "PARTITION BY k")
        rank = f"{function}() OVER ({partition} ORDER BY {order})"
        test = self.pick("= 1", "<= 1", "<= 3", "< 3", "= 2", "BETWEEN 2 AND 4", "IN (1, 3)")
        template = self.pick(
            f"SELECT k, a, v FROM {{}} x QUALIFY {rank} {test}",
            f"SELECT k, a, v * 10 + n AS v FROM (SELECT *, {rank} AS n FROM {{}} x) WHERE n {test}",
        )
        return fill(template, rows, kind=kind)._replace(emit=emit)

    def framed(self, depth):
        """No frame depends on the order of rows that ORDER BY does not tell apart."""
        grace = self.pick("GRACE PERIOD 0 SECONDS", "GRACE PERIOD 3 SECONDS")
        partition = self.pick("", "PARTITION BY k", "PARTITION BY a")

        order, frames, functions = self.pick(
            ("ts", RANGE_FRAMES, [*OVER_AGGREGATES, "RANK()", "DENSE_RANK()"]),
            ("ts, v, k, a", ROW_FRAMES, OVER_AGGREGATES + ROW_FUNCTIONS),
        )

        def call():
            function = self.pick(*functions)
            frame = "" if function.startswith(("LAG", "LEAD")) else self.pick(*frames)
            return f"COALESCE({function} OVER ({partition} ORDER BY {order} {frame} GRACE), -1)"

        part = fill(f"SELECT k, a, {call()} * 100 + {call()} AS v FROM {{}} x", self.source())
        return Part(part.ours.replace("GRACE", grace), part.theirs.replace("GRACE", ""))

    def table(self, depth):
        if not depth:
            return fill(f"SELECT k, a, v FROM {self.pick('t', 't', 'u')}", kind="TABLE")
        if self.random.random() < 0.4:
            template = self.pick(
                "SELECT k, 1 AS a, SUM(v) AS v FROM {} x WHERE v >= 0 GROUP BY k",
                "SELECT k, MIN(a) AS a, MAX(v) + COUNT(DISTINCT v) AS v FROM {} x GROUP BY k",
                "SELECT k, a, CAST(a AS BIGINT) AS v FROM {} x WHERE a >= 0 GROUP BY k, a",
                "SELECT 'p' AS k, 1 AS a, COUNT(*) AS v FROM {} x HAVING COUNT(*) > 0",
            )
            return fill(template, self.pick(self.stream, self.table)(depth - 1), kind="TABLE")
        on = self.pick("l.k = r.k", "l.a = r.a", "l.v % 3 = r.a", "l.a = r.a AND l.k = r.k")
        join = f"SELECT {JOINED} FROM {{}} l {self.pick(*KINDS)} JOIN {{}} r ON {on}"
        template = self.pick(
            *[join + self.pick(*MORE)] * 3,
            "SELECT DISTINCT k, a % 2 AS a, v % 2 AS v FROM {} x",
            "SELECT * FROM {} x UNION ALL SELECT * FROM {} y",
            "SELECT k, a, v FROM {} x WHERE v % 3 > 0",
        )
        return fill(template, self.table(depth - 1), self.table(depth - 1), kind="TABLE")

    def windows(self, advance_ms):
        """Besides the usual columns, it has the window's start as `ws`."""
        source, group = self.source(), self.pick("k", "k", "")
        items = f"{group or repr('p')} AS k, 1 AS a, SUM(v) AS v"
        window = f"HOPPING (SIZE 6 SECONDS, ADVANCE BY {advance_ms} MILLISECONDS)"
        starts = f"SELECT *, (ts // {advance_ms} - i) * {advance_ms} AS ws FROM ({source.theirs})"
        return Part(
            f"SELECT {items}, WINDOWSTART AS ws FROM ({source.ours}) WINDOW {window} "
            f"{group and 'GROUP BY k'}",
            f"SELECT {items}, ws FROM ({starts}, range({6000 // advance_ms}) n(i)) GROUP BY ALL",
        )

    def windowed(self, depth):
        advance_ms, emit = self.pick(2000, 6000), self.pick("EMIT FINAL", "EMIT CHANGES")
        left, right = self.windows(advance_ms), self.windows(advance_ms)
        kind = "STREAM" if emit == "EMIT FINAL" else "TABLE"
        join = f"SELECT {JOINED} FROM {{}} l {self.pick(*KINDS)} JOIN {{}} r ON "
        top = fill("SELECT 'p' AS k, 1 AS a, MAX(v) AS v, ws FROM {} x GROUP BY ws", left)
        lookup = f"SELECT {JOINED} FROM {{}} l {self.pick('INNER', 'LEFT')} JOIN u r ON "
        choices = [
            fill(f"{join}l.ws = r.ws AND l.k = r.k{self.pick(*MORE)}", left, right, kind=kind),
            fill(f"{join}l.ws = r.ws AND l.v >= r.v", left, top, kind=kind),
            fill(f"{lookup}l.k = r.k AND l.v % 3 = r.a", left, kind="TABLE"),
            fill("SELECT k, 1 AS a, SUM(v) AS v FROM {} x GROUP BY k", left, kind="TABLE"),
        ]
        if kind == "STREAM":
            inside = "l.k = r.k AND l.ts >= r.ws AND l.ts < r.ws + 6000"
            choices += [fill(join + inside, self.source(), right)] * 2
        return self.pick(*choices)._replace(emit=emit)
