"""Whatever our parsers are given, the outcome is a result or a TailraceError.

A fuzzer yields, for ever, a case and the call that tries it. For a longer run than the tests':
PYTHONPATH=tests python -m limits.fuzzers [--seconds N] [--seed N] [FUZZER...]
"""

import csv
import io
import json
import os
import random
import re
import shutil
import sys
import traceback
import warnings
from argparse import ArgumentParser
from contextlib import closing, redirect_stderr, redirect_stdout, suppress
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from unittest.mock import patch

from factory.plant import Clock, Plant, infra, message, reading
from limits.mutations import (
    NUMBERS,
    TEXTS,
    damaged_json,
    mutate_bytes,
    mutate_sql,
    mutate_value,
    sql_text,
    sql_tokens,
)
from servers.tailrace import Tailrace

import tailrace
from tailrace.cli.main import main
from tailrace.factory.stores.embedded import open_embedded
from tailrace.functions.registry import Functions
from tailrace.model.patterns import compile_pattern

TESTS = Path(__file__).parents[1]
COLUMNS = {
    "k": ("STRING KEY", "a"),
    "ts": ("TIMESTAMP", "2026-06-08T10:00:00Z"),
    "i": ("INT", 1),
    "big": ("BIGINT", 2),
    "d": ("DOUBLE", 1.5),
    "exact": ("DECIMAL(6, 2)", 1.25),
    "s": ("STRING", "x"),
    "flag": ("BOOLEAN", True),
    "raw": ("BYTES", "AA=="),
    "dt": ("DATE", "2026-06-08"),
    "tm": ("TIME", "10:00:00"),
    "items": ("ARRAY<INT>", [1, 2]),
    "m": ("MAP<STRING, DOUBLE>", {"a": 1.0}),
    "p": ("STRUCT<f STRING, g ARRAY<DOUBLE>>", {"f": "y", "g": [2.5]}),
}
ROW = {name: value for name, (_, value) in COLUMNS.items()}
STREAM = f"""CREATE STREAM r ({", ".join(f"{name} {kind}" for name, (kind, _) in COLUMNS.items())})
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');"""
WINDOWED = """SELECT k, SUM(i) AS n, AVG(d) AS mean, MAX(exact) AS most FROM r
  WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY k EMIT CHANGES;"""


def scripts(rng, folder):
    """The SQL tests' scripts with a statement or two damaged, in memory and in a data folder."""
    texts = [path.read_text() for path in sorted(TESTS.glob("sql_cases/*.sql"))]
    cases = [" ".join(sql_tokens(each)) for text in texts for each in re.split("--@test.*", text)]
    cases = [re.findall(r" ?((?:'[^']*'|[^;'])+);", each) for each in cases if ";" in each]
    words = sorted(set(sql_tokens("\n".join(texts))))

    def run(statements, data):
        with tailrace.connect(data) as db:
            for statement in statements:
                with suppress(tailrace.TailraceError):
                    db.execute(statement)
            db.finish()

    while True:
        statements = [each for each in rng.choice(cases) if not each.startswith("ASSERT")]
        for at in rng.choices(range(len(statements)), k=2):
            statements[at] = mutate_sql(rng, statements[at], words)
        yield statements, partial(run, statements, _some_folder(rng, folder))


def _some_folder(rng, folder):
    """Now and then, an empty data folder."""
    shutil.rmtree(folder / "data", ignore_errors=True)
    return folder / "data" if rng.random() < 0.2 else None


def calls(rng, folder):
    """Every function, with arguments of any type at their extremes."""
    functions = Functions()
    examples = [sql for name in functions.names() for sql in functions.describe(name).examples]
    atoms = [*COLUMNS, *map(str, NUMBERS), *map(sql_text, TEXTS), "NULL"]
    aggregates = [name for name in functions.names() if functions.kind(name) == "aggregate"]

    def run(select, rows, data):
        with tailrace.connect(data) as db:
            db.execute(STREAM)
            if data:
                kind = "TABLE" if "GROUP BY" in select else "STREAM"
                db.execute(f"CREATE {kind} kept AS {select}")
            with db.subscribe(select) as results:
                db.insert("r", rows)
                db.finish()
                results.poll()

    while True:
        call = rng.choice(examples)
        tokens = sql_tokens(call)
        places = [at for at, token in enumerate(tokens) if token[0] in "'0123456789"]
        for at in rng.sample(places, min(len(places), rng.randint(1, 2))):
            is_text = tokens[at][0] == "'"
            alike = ["s", sql_text(rng.choice(TEXTS))] if is_text else ["i", "big", "d", "exact"]
            tokens[at] = rng.choice(rng.choice([alike, alike, atoms]))
        select = f"SELECT k, {' '.join(tokens)} FROM r EMIT CHANGES"
        if rng.random() < 0.3:
            arguments = [rng.choice(list(COLUMNS)), *rng.choices(atoms, k=rng.choice([0, 0, 1]))]
            window = rng.choice(["", "WINDOW SESSION (1 HOUR)", "WINDOW TUMBLING (SIZE 1 DAY)"])
            call = f"{rng.choice(aggregates)}({', '.join(arguments)})"
            select = f"SELECT k, {call} FROM r {window} GROUP BY k EMIT CHANGES"
        rows = [ROW, *(_odd_row(rng) for _ in range(8))]
        yield (select, rows), partial(run, select, rows, _some_folder(rng, folder))


def _odd_row(rng):
    numbers = {"i": [0, -1, 2**31 - 1, -(2**31)], "big": [0, 2**63 - 1, -(2**63), None]}
    numbers |= {"d": [-0.0, 1e308, float("nan"), float("inf")], "s": TEXTS}
    row = ROW | {name: rng.choice(values) for name, values in numbers.items()}
    name = rng.choice(list(ROW))
    return row | {name: mutate_value(rng, row[name])}


def windows(rng, folder):
    """Any window with any options, over times from the first to the last that there are."""
    spans = ["0 SECONDS", "1 MILLISECOND", "7 SECONDS", "1 HOUR", "1 DAY", "3000000 DAYS"]
    kinds = ["TUMBLING (SIZE @", "HOPPING (SIZE @, ADVANCE BY @", "SESSION (@", "SLIDING (SIZE @"]
    options = ["GRACE PERIOD @", "RETENTION @", "IDLE TIMEOUT @", "TIME PER KEY", "OFFSET @"]
    options += ["FILL EMPTY FOR 1 MINUTE", "TIMEZONE 'Australia/Lord_Howe'"]
    measures = ["COUNT(*)", "TIME_WEIGHTED_AVG(d)", "LATEST_BY_OFFSET(p)", "STDDEV_SAMPLE(d)"]
    times = [0, 1, 7000, 10**12, 10**12 + 3_600_000, 253_370_764_799_999, 253_402_300_799_999]

    def run(select, rows, data):
        with tailrace.connect(data, clock=(clock := Clock())) as db:
            db.execute(f"{STREAM} CREATE TABLE t AS {select}")
            for row in rows:
                db.insert("r", row)
                clock.now_ms += 3_600_000
                db.tick()
            db.finish()
            db.query("SELECT * FROM t")

    while True:
        window = ", ".join([rng.choice(kinds), *rng.sample(options, rng.randrange(4))])
        window = re.sub("@", lambda _: rng.choice([*spans, f"{2**63 - 1} MILLISECONDS"]), window)
        emit = rng.choice(["CHANGES", "FINAL"])
        select = f"SELECT k, {rng.choice(measures)} FROM r WINDOW {window}) GROUP BY k EMIT {emit}"
        rows = [{"k": rng.choice("ab"), "ts": at, "d": 1.5} for at in rng.choices(times, k=6)]
        yield (select, rows), partial(run, select, rows, _some_folder(rng, folder))


def time_patterns(rng, folder):
    """Below SQL, a pattern or a text that is refused raises ValueError."""
    letters = "GuyDMLdQqYwWEecFahKkHmsSAnNVzOXxZp"
    zones = [None, "UTC", "Asia/Seoul", "America/New_York", "+18:00", *TEXTS[:14]]

    def run(text, time_ms, zone, seed):
        with suppress(ValueError):
            pattern = compile_pattern(text)
            written = pattern.format(time_ms, zone).encode(errors="replace")
            for each in written, mutate_bytes(random.Random(seed), written):
                for parse in pattern.parse, pattern.parse_local, pattern.parse_leading:
                    with suppress(ValueError):
                        parse(each.decode(errors="replace"), zone)

    while True:
        fields = [rng.choice(letters) * rng.choice([1, 1, 2, 2, 3, 4, 5, 19]) for _ in range(4)]
        parts = rng.choices(
            [*fields, *"[]'-: ", "'T'", "''", "yyyy-MM-dd", "é"], k=rng.randint(1, 6)
        )
        time_ms = rng.choice([0, -1, 2**63 - 1, -(2**63), *rng.sample(range(-(10**14), 10**15), 4)])
        case = "".join(parts), time_ms, rng.choice(zones[: rng.choice([5, 99])]), rng.random()
        yield case, partial(run, *case)


def files(rng, folder):
    """`run` and `infer` over damaged JSON Lines, JSON and CSV."""

    def run(name, data, query, output):
        (path := folder / name).write_bytes(data)
        (folder / "q.sql").write_text(STREAM + query)
        bindings = ["--input", path, "--output", folder / output, "--log", folder / "log.jsonl"]
        with patch.dict(os.environ, TAILRACE_DEBUG="1"), patch("gc.disable"):
            main(list(map(str, ["run", folder / "q.sql", *bindings])))
            main(["infer", str(path)])

    while True:
        name = rng.choice(["in.jsonl", "in.json", "in.csv"])
        rows = [damaged_json(rng, ROW) for _ in range(rng.randint(1, 6))]
        data = b"[" + b",".join(rows) + b"]" if name == "in.json" else b"\n".join(rows)
        if name == "in.csv":
            data = _damaged_csv(rng)
        query = rng.choice([WINDOWED, "SELECT * FROM r EMIT CHANGES;"])
        case = name, data, query, rng.choice(["out.jsonl", "out.csv"])
        yield case, partial(run, *case)


def _damaged_csv(rng):
    writer = csv.writer(text := io.StringIO(), delimiter=rng.choice(",;\t"))
    writer.writerow(ROW)
    for _ in range(4):
        writer.writerow(json.dumps(v) if isinstance(v, dict) else v for v in _odd_row(rng).values())
    data = text.getvalue().encode(errors="surrogatepass")
    for _ in range(rng.randrange(3)):
        data = mutate_bytes(rng, data)
    return data


def factory_messages(rng, folder):
    """A damaged message is taken or refused, and the graph is still made."""
    workloads = [{"namespace": "n", "name": "w", "status": "Running", "restart_count": 0}]
    equipment = {"workloads": workloads, "devices": {"camera": {"available": True}}}
    image = {"s3_key": "a/b.jpg", "s3_bucket": "b", "event_type": "fire", "size_bytes": 5}
    with closing(open_embedded(folder / "factory", clock=(clock := Clock()))) as stores:
        plant = Plant(stores, clock)
        for second in count(0, 20):
            cluster = infra(second)
            cluster["payload"] |= equipment
            sent = [reading(second), cluster, message("image_snapshot", second, image)]
            sent += [each | {"payload": mutate_value(rng, each["payload"])} for each in sent]
            bodies = [damaged_json(rng, each) for each in sent]
            yield bodies, lambda: (plant.wait_until(second), plant.send(*bodies))  # noqa: B023


def requests(rng, folder):
    """No body makes the server fail."""
    settings = {"properties": {"auto.offset.reset": "earliest"}, "sessionVariables": {"v": "a"}}
    lookup = {"sql": "SELECT * FROM t WHERE k = '${v}';", **settings}
    bodies = {
        "/ksql": {"ksql": "INSERT INTO r (k, ts) VALUES ('${v}', '2026-01-01');", **settings},
        "/query": lookup,
        "/query-stream": {"sql": "SELECT * FROM r LIMIT 3;", **settings},
        "/close-query": {"queryId": "TRANSIENT_0"},
        "/inserts-stream": {"target": "r"},
        "/topics/r": ROW,
    }

    def run(path, body):
        with server.open(path, body) as reply:
            text = reply.read()
        assert reply.status < 500 and b'"error_code":500' not in text, text[:300]
        assert "Traceback" not in server.log() and "has stopped" not in server.log(), server.log()

    with Tailrace(folder) as server:
        server.ksql(f"{STREAM} CREATE TABLE t AS {WINDOWED}")
        while True:
            path = rng.choice(list(bodies))
            lines = [bodies[path], *[ROW] * 3 * (path in ("/inserts-stream", "/topics/r"))]
            body = b"\n".join(damaged_json(rng, each) for each in lines)
            yield (path, body), partial(run, path, body)


FUZZERS = {
    each.__name__: each
    for each in (scripts, calls, windows, time_patterns, files, factory_messages, requests)
}


def faults(name, seed, folder, turns):
    """Return the first case of each fault, by where it was raised."""
    found = {}
    with (
        closing(FUZZERS[name](random.Random(seed), folder)) as cases,
        open(os.devnull, "w") as void,
    ):
        for _, (case, attempt) in zip(turns, cases, strict=False):
            try:
                with warnings.catch_warnings(), redirect_stdout(void), redirect_stderr(void):
                    warnings.filterwarnings("error", ".* has stopped")
                    attempt()
            except tailrace.TailraceError:
                pass
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)[-3:]
                where = " > ".join(f"{Path(each.filename).name}:{each.lineno}" for each in frames)
                found.setdefault(where, f"{error!a:.400}\n  {case!a:.1500}")
    return found


def fuzz():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=FUZZERS, metavar="FUZZER")
    parser.add_argument("--seconds", type=float, default=60, help="for each fuzzer")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options, total = parser.parse_args(), 0
    for name in options.names:
        numbers, end = count(), monotonic() + options.seconds
        turns = takewhile(lambda _, end=end: monotonic() < end, numbers)
        with TemporaryDirectory() as folder:
            found = faults(name, options.seed, Path(folder), turns)
        print(f"{name}, seed {options.seed}: {len(found)} faults in {next(numbers) - 1:,} cases")
        print("".join(f"{where}: {fault}\n" for where, fault in found.items()), end="", flush=True)
        total += len(found)
    return bool(total)


if __name__ == "__main__":
    sys.exit(fuzz())
