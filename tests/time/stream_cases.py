"""Deduplication, LAG and graphs of derived streams: models, and random cases for them."""

from collections import Counter
from functools import partial

from tests.time.cases import DAY, MINUTE, NOW, Case, Model, Wait
from tests.time.join_cases import matches_in_order, random_within, stream_join_query
from tests.time.join_models import StreamJoin
from tests.time.window_cases import inserts, readings, stream, window_case


class Deduplicated(Model):
    def __init__(self, columns, for_ms):
        super().__init__()
        self.columns, self.for_ms = columns, for_ms
        self.time_ms = -1
        self.passed = []  # Each with the stream time at which it came.

    def insert(self, source, row):
        if row["ts"] is None:
            self.skipped["bad"] += 1
            return
        if row["ts"] <= self.now_ms + DAY:
            self.time_ms = max(self.time_ms, self.capped(row["ts"]))
        identity = [row[column] for column in self.columns]
        # The clock stands still, so only a record's own time can be a whole span after its like.
        own_ms = min(row["ts"], self.time_ms)
        recent = [each for each, time_ms in self.passed if own_ms - time_ms < self.for_ms]
        if None not in identity and identity in recent:
            self.skipped["duplicate"] += 1
        else:
            self.passed.append((identity, self.time_ms))
            self.rows.append({name.upper(): value for name, value in row.items()})


def deduplication_case(random):
    columns = random.choice([["dev", "ts"], ["v"], ["dev", "v"]])
    for_ms = random.choice([1, 7, 40, DAY])
    properties = f", DEDUPLICATE_BY='{', '.join(columns)}'"
    properties += f", DEDUPLICATE_FOR='{for_ms} MILLISECONDS'" * (for_ms != DAY)
    rows = []
    for row in readings(random):
        rows += [row, *random.choices([row, *rows[-20:]], k=random.randrange(2))]
    model = partial(Deduplicated, columns, for_ms)
    return Case(stream("r", properties), "SELECT * FROM r EMIT CHANGES;", inserts(rows), model)


class Lagged(Model):
    def __init__(self, least):
        super().__init__()
        self.least, self.seen = least, []

    def insert(self, source, row):
        if row["ts"] is None:
            self.skipped["bad"] += 1
        elif self.least is None or (row["v"] is not None and row["v"] >= self.least):
            time_ms = min(row["ts"], self.now_ms)
            seen = [each for each in self.seen if each["dev"] == row["dev"]]
            # Each of the two LAGs counts the row.
            self.skipped += Counter(ahead=2 * (row["ts"] > self.now_ms + MINUTE))
            if any(each["ts"] > time_ms for each in seen):
                self.skipped["old"] += 2
                self.rows.append({"V": row["v"], "LAST": None, "BEFORE_LAST": None})
                return
            own = [-1, -1, *(each["v"] for each in seen)]
            last = own[-1] if len(own) > 2 else None
            self.rows.append({"V": row["v"], "LAST": last, "BEFORE_LAST": own[-2]})
            self.seen.append(row | {"ts": time_ms})


def lag_case(random):
    least = random.choice([None, 3])
    query = (
        "SELECT v, LAG(v) OVER (PARTITION BY dev) AS last, "
        "LAG(v, 2, -1) OVER (PARTITION BY dev) AS before_last "
        f"FROM r {f'WHERE v >= {least}' if least else ''} EMIT CHANGES;"
    )
    rows = readings(random)
    if random.random() < 0.5:  # The clock is among the times, and moves.
        rows = [row | {"ts": NOW + n + random.randint(-6, 6)} for n, row in enumerate(rows)]
    steps = [step for insert in inserts(rows) for step in [insert, Wait(2)][: random.randint(1, 2)]]
    return Case(stream(), query, steps, partial(Lagged, least))


class Routed(Model):
    """Gives another model, for each record, the (source, row) pairs that `route` makes of it."""

    def __init__(self, inner, route):
        super().__init__()
        self.inner, self.route = inner(), route
        self.rows, self.skipped = self.inner.rows, self.inner.skipped

    def insert(self, source, row):
        for routed in self.route(row):
            self.inner.insert(*routed)

    def finish(self):
        self.inner.finish()


def whole_readings(random):
    return [row for row in readings(random) if None not in row.values()]


def joined_diamond_case(random, kind):
    """Two streams are derived from one, and joined. Some records reach both."""
    within = random_within(random, grace=random.random() < 0.7)
    script = stream("s") + (
        "CREATE STREAM l AS SELECT dev AS id, ts, v FROM s WHERE v % 3 <> 0;"
        "CREATE STREAM r AS SELECT dev AS id, ts, -v AS v FROM s WHERE v % 3 <> 1;"
    )

    def route(row):
        for side, sign, left_out in [("l", 1, 0), ("r", -1, 1)]:
            if row["v"] % 3 != left_out:
                yield side, {"id": row["dev"], "ts": row["ts"], "v": sign * row["v"]}

    rows = [row | {"v": number} for number, row in enumerate(whole_readings(random), 1)]
    model = partial(Routed, partial(StreamJoin, kind, within), route)
    return Case(
        script, stream_join_query(kind, within), inserts(rows, "s"), model, matches_in_order
    )


def united_diamond_case(random, window):
    """Two streams are derived from one, and both are written to a third, which is aggregated."""
    case = window_case(random, window)
    script = stream("s") + (
        "CREATE STREAM low AS SELECT * FROM s WHERE v < 6;"
        "CREATE STREAM high AS SELECT dev, ts, v + 1 AS v FROM s WHERE v > 3;"
        "CREATE STREAM r AS SELECT * FROM low; INSERT INTO r SELECT * FROM high;"
    )

    def route(row):
        if row["v"] < 6:
            yield "r", row
        if row["v"] > 3:
            yield "r", row | {"v": row["v"] + 1}

    steps = inserts(whole_readings(random), "s")
    return case._replace(script=script, steps=steps, model=partial(Routed, case.model, route))
