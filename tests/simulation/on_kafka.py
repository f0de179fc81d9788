"""The way of running a script on a broker, where records have no one order of arrival.

The promise there is: "Inputs that lag merge by event time, and final rows agree if each partition
is in time order." So the rows are dated in the order of their steps, and are all in their topics
before any query starts. Some much later rows close every window, in every partition.
"""

import re
import time
from itertools import product
from uuid import uuid4

import tailrace
from tailrace.api.connection import Connection
from tests.simulation.driver import EARLIEST
from tests.simulation.scripts import sql_of

DAY_MS = 86_400_000
# A broker rolls a segment with times of a week ago at once, and then compacts it.
START_MS = (int(time.time() * 1000) // DAY_MS - 5) * DAY_MS
END_MS = START_MS + DAY_MS
QUIET_SECONDS = 12  # A wrong result is one that has stayed as it is for this long.
# What goes by the clock or by arrival, and so has no one answer on Kafka.
_UNTIMED = r",? IDLE TIMEOUT \d+ SECONDS|, RETENTION \d+ SECONDS|, partitions=3"


def on_kafka(address, trial):
    from tailrace.backends.kafka.backend import KafkaBackend
    from tailrace.connectors.kafka.settings import KafkaSettings

    service, partitions = f"s{uuid4().hex[:8]}", trial.steps[-1].random("kafka").choice([1, 2, 3])
    script = trial.script.rewritten(_UNTIMED, "")
    # Two sources on one topic get each record at the same time. Kafka then takes the table's first.
    for source in [each for each in script.sources if f"'{each.target}'" not in each.head]:
        script = script.without(source)
    script = _with_late_rows_joined_by_time(script)
    script = script.rewritten(r"kafka_topic='", f"partitions={partitions}, kafka_topic='{service}-")
    script = script.rewritten(
        r"^(CREATE \w+ (\w+)) AS$", rf"\1 WITH (kafka_topic='{service}-\2') AS"
    )
    rows = list(_rows_in_time_order(script, trial.steps))
    trial.calls.append(script.sql)
    trial.calls.extend(f"db.insert({name!r}, [{row}])" for name, row in rows if row["ts"] < END_MS)
    with tailrace.connect(trial.folder / "embedded") as embedded:
        embedded.execute(script.sql)
        for name, row in rows:
            embedded.insert(name, [row])
        expected = _final_rows(embedded, script)
    settings = KafkaSettings(address, own={"tailrace.idle.ms": "300"})
    with Connection(KafkaBackend(settings, str(trial.folder / "kafka"), service)) as db:
        db.engine.log.on_warning = lambda message: trial.calls.append(f"# {message}")
        db.execute(sql_of(script.sources))
        for source in script.sources:
            db.insert(source.target, [row for name, row in rows if name == source.target])
        db.execute(EARLIEST + sql_of(script.queries))
        return expected, _settled(lambda: _final_rows(db, script), expected)


def _with_late_rows_joined_by_time(script):
    """A window's row comes after its own time. So which row of a table is the latest by then
    depends on the order of arrival, unless the join goes by time.
    """
    late = script.downstream(each.target for each in script.queries if "EMIT FINAL" in each.select)
    tables = "|".join(name for name, shape in script.shapes.items() if shape == "table")

    def by_time(query):
        if query.shape != "stream" or not any(
            script.shapes[n] == "stream" for n in late & {*query.reads}
        ):
            return query
        as_of = r"JOIN \1 FOR SYSTEM_TIME AS OF l.ROWTIME r "
        return query._replace(select=re.sub(rf"JOIN ({tables}) r ", as_of, query.select))

    return script._replace(queries=tuple(map(by_time, script.queries)))


def _rows_in_time_order(script, steps):
    """No two rows have one time, as a tie between two topics has no order."""
    time_ms, written = START_MS, script.targets
    sources = [each for each in script.sources if each.target not in written]
    names = {each.target for each in sources}

    def dated(name, row):
        return name, row | {"ts": time_ms, "rowtime": time_ms}

    for step in steps:
        time_ms += min(max(step.wait_ms, 0), 12_000) + step.random("gap").choice([1, 300, 1500])
        if step.action in names and dict(step.row)["k"] is not None:
            yield dated(step.action, dict(step.row))
    for step, key, v, source in product((1, 2, 3), "abcd", range(2), sources):
        time_ms = max(time_ms + 1, START_MS + step * DAY_MS * 3 // 2)
        if source.shape == "stream":
            yield dated(source.target, {"k": key, "v": v + step})


def _final_rows(db, script):
    """The last rows are only there to move time, so what has their times is left out."""
    selects = {
        "stream": f"SELECT k, ROWTIME AS t, v FROM {{}} WHERE ROWTIME < {END_MS}",
        "table": "SELECT k, v FROM {}",
        "windows": f"SELECT k, WINDOWSTART AS s, v FROM {{}} WHERE WINDOWSTART < {END_MS}",
    }
    rows = {name: db.query(selects[script.shapes[name]].format(name)) for name in script.targets}
    errors = [re.sub(r"\s+", " ", q.error) for q in db.engine.all_queries() if q.error]
    return {"errors": errors} | {f"rows of {name}": sorted(rows[name], key=repr) for name in rows}


def _settled(read, expected):
    """Return what `read` gives once that is right twice in a row, or no longer changes."""
    before, changed_at = None, time.monotonic()
    while (now := read()) != before or now != expected:
        changed_at = changed_at if now == before else time.monotonic()
        if time.monotonic() - changed_at > QUIET_SECONDS:
            break
        before = now
        time.sleep(0.7)
    return now
