"""What `tailrace infer` prints must read the file that it was made from."""

import csv
import gzip
import io
import json
import random
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from tailrace.backends.memory import MemoryBackend
from tailrace.cli.main import main
from tailrace.engine.driver.arguments import Arguments
from tailrace.engine.driver.driver import Driver
from tailrace.engine.engine import Engine
from tailrace.engine.scripts.runner import ScriptRunner
from tailrace.model.errors import Script

NAMES = ["id", "ID", "Id", "ts", "time", "select", "Flow rate", "é", "ß", "a.b", "a`b", "it's"]
NAMES += ["1st", "${x}", "rowtime", "ROWTIME", "a->b", "created_at", '"q"', "key", "$deleted"]
SKIPPED = r"(\d+) of the records are skipped"
START = datetime(2026, 3, 2, 10, 15, tzinfo=UTC)
SPELLINGS = [
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%d %H:%M:%S.%f",
    "%Y/%m/%d %H:%M:%S",
    "%d/%m/%Y %H:%M:%S",
    "%m/%d/%Y %I:%M:%S %p",
    "%d.%m.%Y %H:%M",
    "%d-%b-%Y %H:%M:%S",
    "%B %d, %Y %H:%M",
    "%d/%b/%Y:%H:%M:%S +0000",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%Y%m%dT%H%M%SZ",
]


@pytest.fixture
def infer(tmp_path, capsys):
    def run(name, content, *options, status=0):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        assert main(["infer", str(path), "--name", "s", *options]) == status
        return capsys.readouterr()

    return run


@pytest.fixture
def read_back(tmp_path):
    def run(sql, name, columns="*"):
        engine, out = Engine(MemoryBackend()), tmp_path / "out.jsonl"
        runner = ScriptRunner(engine)
        runner.define([Script("inferred", f"{sql} SELECT {columns} FROM s EMIT CHANGES;")], {})
        with Driver(engine, runner, Arguments([str(tmp_path / name)], [str(out)])) as driver:
            driver.read()
        said = re.search(SKIPPED, sql)
        assert engine.log.tally["skipped", "bad"] == int(said[1] if said else 0), sql
        return list(map(json.loads, out.read_bytes().splitlines()))

    return run


def maker(rng, depth=0):
    """Return a function that makes one column's values."""

    def moment():
        return START + timedelta(minutes=rng.randrange(10**6))

    spelling, scale = rng.choice(SPELLINGS), rng.choice([1, 1.0, 10**3, 10**6, 10**9])
    odd = ["", " ", "007", "1,5", "12.000", "1e999", "NaN", "true", "a\nb", '"', "2026-02-30", "[1"]
    kinds = [
        lambda: rng.randrange(-99, 99),
        lambda: rng.choice([1, 2**31, 2**63, -(10**30), 10**40]),
        lambda: round(rng.uniform(-2000, 2000), rng.choice([0, 1, 3])),
        lambda: rng.random() < 0.5,
        lambda: rng.choice(odd),
        lambda: moment().strftime(spelling),
        lambda: moment().date().isoformat(),
        lambda: rng.choice(["1969-12-31T23:00:00Z", "2026-03-02", "10:15:00"]),
        lambda: int(moment().timestamp()) * scale,
    ]
    if depth < 3 and rng.random() < 0.3:
        inner = {name: maker(rng, depth + 1) for name in rng.sample(NAMES, rng.randrange(4))}
        item = maker(rng, depth + 1)
        kinds = [lambda: record(rng, inner), lambda: [item() for _ in range(rng.randrange(3))]]
    chosen = rng.sample(kinds, rng.choice([1, 1, 1, 2])) + [lambda: None] * (rng.random() < 0.2)
    return lambda: rng.choice(chosen)()


def record(rng, makers):
    return {name: make() for name, make in makers.items() if rng.random() < 0.97}


def as_csv(names, records, separator):
    writer = csv.writer(text := io.StringIO(), delimiter=separator)
    writer.writerow(names)
    for each in records:
        values = map(each.get, names)
        writer.writerow(json.dumps(v) if isinstance(v, list | dict) else v for v in values)
    return text.getvalue()


@pytest.mark.parametrize("seed", range(60))
def test_statement_reads_all_records_but_those_said_to_have_no_time(seed, infer, read_back):
    rng = random.Random(seed)
    makers = {name: maker(rng) for name in rng.sample(NAMES, rng.randrange(1, 7))}
    records = [{"n": n} | record(rng, makers) for n in range(rng.randrange(1, 15))]
    lines = "".join(json.dumps(each) + "\n" for each in records)
    files = {
        "a.jsonl": lines,
        "a.jsonl.gz": gzip.compress(lines.encode()),
        "a.json": json.dumps(records, indent=rng.choice([None, 2])),
        "a.csv": as_csv(["n", *makers], records, rng.choice(",;\t|")),
    }
    for name, content in files.items():
        sql = infer(name, content, "--dates", "day-first").out
        numbers, said = [row["N"] for row in read_back(sql, name)], re.search(SKIPPED, sql)
        assert numbers == sorted(set(numbers) & set(range(len(records)))), sql
        assert len(numbers) == len(records) - int(said[1] if said else 0), sql


def test_types_names_and_a_nested_time(infer):
    row = {"id": 1, "from": "x", "Flow rate": 1.5, "tags": [{"k": True}], "by": {"7": 1}}
    row["meta"] = {"sentAt": 1772446500, "day": "2026-03-02"}
    assert infer("a.jsonl", json.dumps(row)).out == (
        "-- These also hold times: meta->day.\n"
        "CREATE STREAM s (\n"
        "  id BIGINT,\n"
        "  `from` STRING,\n"
        "  `Flow rate` DOUBLE,\n"
        "  tags ARRAY<STRUCT<k BOOLEAN>>,\n"
        "  by MAP<STRING, BIGINT>,\n"
        "  meta STRUCT<sentAt BIGINT, day DATE>\n"
        ") WITH (kafka_topic='s', value_format='JSON', timestamp='meta->sentAt',"
        " timestamp_unit='SECONDS');\n"
    )


@pytest.mark.parametrize("spelling", [*SPELLINGS, 1, 10**3, 10**6, 10**9])
def test_times_are_read_as_they_were_meant(spelling, infer, read_back):
    moments = [START + timedelta(days=days, hours=days) for days in (0, 5, 20)]
    seconds = [int(each.timestamp()) for each in moments]
    if isinstance(spelling, str):
        rows = [{"v": 1, "time": each.strftime(spelling)} for each in moments]
    else:
        rows = [{"v": 1, "time": each * spelling} for each in seconds]
    sql = infer("a.csv", as_csv(["v", "time"], rows, ",")).out
    assert read_back(sql, "a.csv", "ROWTIME t") == [{"T": each * 1000} for each in seconds]


def test_ambiguous_dates_are_said_and_not_guessed(infer, read_back):
    said = infer("a.csv", "at,v\n01/02/2026 10:00,1\n")
    assert "ambiguous (day-first or month-first)" in said.err and "timestamp=" not in said.out
    for order, month, day in [("day-first", 2, 1), ("month-first", 1, 2)]:
        sql = infer("a.csv", None, "--dates", order).out
        time_ms = datetime(2026, month, day, 10, tzinfo=UTC).timestamp() * 1000
        assert read_back(sql, "a.csv", "ROWTIME t") == [{"T": time_ms}]


@pytest.mark.parametrize(
    "text",
    [
        "a;b\n1,5;007\n2,5;010\n",
        "Monthly report\n\na,b\n1.5,007\n2.5,010\n",
        "Report,,\na,b,\n1.5,007,\n2.5,010,\n",
        ",a,b\n0,1.5,007\n1,2.5,010\n",
        "a\tb\r\n1.5\t007\r\n2.5\t010".encode("utf-16"),
    ],
)
def test_header_is_found_in_a_file_as_people_save_it(text, infer, read_back):
    rows = read_back(infer("a.csv", text).out, "a.csv")
    assert rows == [{"A": 1.5, "B": "007"}, {"A": 2.5, "B": "010"}]


def test_sample_is_bounded_and_doubts_are_said(infer):
    said = infer("a.jsonl", '{"a": 1, "\\u001b": 2}\n{oops\n{"a": "x"}\n', "--sample", "2")
    assert "first 2 records" in said.out and "a BIGINT" in said.out and "\x1b" not in said.out
    assert "line 2" in said.err and "left out" in said.err
    assert "thousands" in infer("a.csv", "a;b\n12.000;x\n").err
    assert 'a is a STRING, as "2a" is not' in infer("a.csv", "a,b\n1,x\n2a,x\n2,x\n").err


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [("a.csv", "", "empty"), ("a.txt", "{", "neither"), ("a.json", "[]", "No column")],
)
def test_file_with_no_columns_names_the_cause(name, text, cause, infer):
    assert cause in infer(name, text, status=1).err


def test_parquet_keeps_its_own_types(infer, read_back, tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {
        "at": arrow.array([1772446500123456789], arrow.timestamp("ns", "Asia/Seoul")),
        "big": arrow.array([2**64 - 1], arrow.uint64()),
        "price": [Decimal("1.50")],
        "kind": arrow.array(["a"]).dictionary_encode(),
        "days": [[date(1970, 1, 3)]],
        "m": arrow.array([[(1, b"a")]], arrow.map_(arrow.int8(), arrow.binary())),
        "s": arrow.array([{"t": 10**6 + 1}], arrow.struct([("t", arrow.time64("ns"))])),
    }
    parquet.write_table(arrow.table(columns), tmp_path / "a.parquet")
    (row,) = read_back(infer("a.parquet", None).out, "a.parquet", "ROWTIME t, *")
    at = 1772446500123
    assert list(row.values()) == [at, at, 2**64 - 1, 1.5, "a", [2], {"1": "YQ=="}, {"T": 1}]
