"""Random windowed queries and their readings. Times are a few ms apart, so edges are often hit."""

from functools import partial
from operator import itemgetter

from tests.time.cases import Case, Insert, Wait, at
from tests.time.window_models import AGGREGATES, CONDITIONS, MODELS, Window

START = at("10:00")
FAR_AHEAD = at("2200-01-01T00:00Z")
OPTIONS = {
    "TUMBLING": ("offset", "fill", "per_key", "idle", "revise"),
    "HOPPING": ("offset", "fill", "per_key", "idle", "revise"),
    "SESSION": ("per_key", "idle"),
    "SLIDING": ("per_key", "idle"),
}


def stream(name="r", properties="", columns="dev VARCHAR KEY, ts BIGINT, v INT"):
    return (
        f"CREATE STREAM {name} ({columns}) "
        f"WITH (KAFKA_TOPIC='{name}', VALUE_FORMAT='JSON', TIMESTAMP='ts'{properties});"
    )


def readings(random, count=60, keys="abc", start_ms=START, unit_ms=1):
    """Mostly in order, with ties, stragglers, jumps, nulls and a few from the far future."""
    time_ms, disorder = start_ms, random.choice([0, 0.1, 0.4])
    for _ in range(count):
        time_ms += unit_ms * random.choice([0, 1, 1, 1, 2, 3, 5, random.randrange(50)])
        behind_ms = unit_ms * random.randrange(30) * (random.random() < disorder)
        row = {"dev": random.choice(keys), "ts": time_ms - behind_ms, "v": random.randrange(10)}
        spoil = [{}, {"v": None}, {"dev": None}, {"ts": None}, {"ts": FAR_AHEAD}]
        yield row | random.choices(spoil, [85, 10, 2, 1, 2])[0]


def inserts(rows, source="r"):
    return [Insert(source, [row]) for row in rows]


def with_waits(random, steps):
    for step in steps:
        yield step
        while random.random() < 0.15:
            yield Wait(random.choice([1, 3, 5, 10, 25]))


def near_the_clock(random, case):
    """Return a case whose clock keeps pace with the readings, so that many are ahead of it.

    Now and then the clock is set back, unless silence is measured by it.
    """
    steps, start_ms = [], START + random.choice([-30, 0, 10])
    lengths = [1, 2, 3, 5, 10, 30] + [-8] * ("IDLE" not in case.script + case.query)
    for step in case.steps:
        steps.append(step)
        if random.random() < 0.5:
            steps.append(Wait(random.choice(lengths)))
    return case._replace(steps=steps, start_ms=start_ms)


def random_window(random, kind, final, options=()):
    size_ms = random.choice([4, 6, 10, 12])
    is_idle = "idle" in options and (final or kind != "SLIDING")
    return Window(
        kind,
        size_ms,
        advance_ms=random.randint(2, size_ms) if kind == "HOPPING" else None,
        grace_ms=random.choice([None, 0, 1, 5, 10, 25]),
        final=final,
        offset_ms=random.randint(1, size_ms - 1) if "offset" in options else 0,
        fill_ms=random.choice([12, 24, 31, 200]) if "fill" in options else None,
        per_key="per_key" in options,
        idle_ms=random.choice([3, 10]) if is_idle else None,
        revise_ms=random.choice([1, 7, 20, 100]) if final and "revise" in options else None,
    )


def some_options(random, kind):
    return [option for option in OPTIONS[kind] if random.random() < 0.5]


def window_query(window, aggregates, having=None, source="r", least=None):
    calls = ", ".join(f"{call} AS a{number}" for number, call in enumerate(aggregates))
    return (
        f"SELECT dev, WINDOWSTART AS ws, WINDOWEND AS we, {calls} FROM {source} {window.sql} "
        f"{'' if least is None else f'WHERE v >= {least} '}"
        f"GROUP BY dev {f'HAVING {having} ' if having else ''}{window.emit};"
    )


def window_case(random, window, aggregates=None, rows=None, least=None):
    # Merged sessions put their lists end to end; no rule says how panes or blocks do.
    calls = [call for call in AGGREGATES if call != "COLLECT_LIST(v)" or window.kind == "TUMBLING"]
    aggregates = aggregates or random.sample(calls, random.randint(1, 4))
    having = random.choice([None, None, *CONDITIONS])
    steps = inserts(rows or readings(random))
    is_by_window_then_key = window.kind in ("TUMBLING", "HOPPING") and not window.per_key
    return Case(
        stream(),
        window_query(window, aggregates, having, least=least),
        list(with_waits(random, steps)) if window.idle_ms else steps,
        partial(MODELS[window.kind], window, aggregates, having, least),
        None if is_by_window_then_key else itemgetter("DEV"),
    )
