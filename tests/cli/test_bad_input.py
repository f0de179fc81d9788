"""Wrong SQL, wrong records and very long statements, from the command line to the rows."""

import json

import pytest

WITH = "WITH (kafka_topic='r', value_format='JSON', timestamp='ts')"
READINGS = f"CREATE STREAM readings (dev STRING, ts BIGINT, watts INT) {WITH};\n"
COPY = READINGS + "SELECT watts FROM readings EMIT CHANGES;"


def reading(ts, watts=1):
    return {"dev": "a", "ts": ts, "watts": watts}


def test_mistake_gets_its_position_cause_and_fix(folder):
    done = folder.run(READINGS + "SELECT wats FROM readings EMIT CHANGES;", status=2)
    assert done.stderr.splitlines() == [
        "q.sql:2:8: Stream READINGS has no column WATS.",
        "  SELECT wats FROM readings EMIT CHANGES;",
        "         ^^^^",
        "Did you mean WATTS? The columns are DEV, TS, WATTS.",
    ]


def test_what_is_not_supported_is_named_before_any_output_is_touched(folder):
    folder.write("out.jsonl", '{"DEV": "kept"}\n')
    script = READINGS + "SELECT dev FROM readings ORDER BY dev EMIT CHANGES;"
    assert "ORDER BY" in folder.run(script, "--output out.jsonl", status=2).stderr
    assert folder.read("out.jsonl") == '{"DEV": "kept"}\n'


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("run", 2, "SCRIPT.sql"),
        ("run missing.sql", 2, "Cannot read missing.sql"),
        ("run q.sql --workers 0", 2, "from 1 to 64"),
        ("run q.sql --format xml", 2, "jsonl"),
        ("run q.sql --define x", 2, "NAME=VALUE"),
        ("run q.sql --functions missing.py", 2, "missing.py"),
        ("run q.sql --input missing.jsonl", 1, "missing.jsonl"),
        ("run q.sql --input *.csv", 1, "No file matches"),
        ("run q.sql --input junk.jsonl", 1, "No record of junk.jsonl could be used"),
        ("run q.sql --input in.jsonl --output no/out.jsonl", 1, "no/out.jsonl"),
        ("run q.sql --input in.jsonl --log no/log.jsonl", 1, "no/log.jsonl"),
    ],
)
@pytest.mark.slow
def test_exit_status_tells_wrong_usage_from_other_failures(folder, arguments, status, words):
    folder.write("q.sql", COPY)
    folder.write("in.jsonl", [reading(1)])
    folder.write("junk.jsonl", [reading(None), "{oops"])
    assert words in folder.call(arguments, status).stderr


def test_each_skipped_record_is_logged_and_costs_no_neighbour(folder):
    rows = [
        reading(5000),
        '{"dev": "a", "ts": 50',
        reading(5001, "many"),
        reading(None),
        reading("noon"),
        reading(10),
        reading(10**14),
        reading(5000),
        reading(5002),
    ]
    folder.write("in.jsonl", rows)
    script = READINGS.replace("timestamp=", "deduplicate_by='ts', timestamp=")
    script += """SELECT COUNT(watts) AS n FROM readings
        WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 0 SECONDS) GROUP BY dev EMIT FINAL;"""
    done = folder.run(script, "--input in.jsonl --log log.jsonl")
    assert done.values == [(2,)]
    assert "Skipped 7 records: 4 bad, 1 duplicate, 1 early, 1 late." in done.stderr
    assert done.stderr.count(": bad: ") == 3
    log = list(map(json.loads, folder.read("log.jsonl").splitlines()))
    lines = folder.read("in.jsonl").splitlines()
    reasons = enumerate(["bad"] * 4 + ["late", "early", "duplicate"], start=2)
    assert sorted((e["position"], e["reason"], e["topic"], e["record"]) for e in log) == [
        (f"in.jsonl:{line}", reason, "r", lines[line - 1]) for line, reason in reasons
    ]
    assert all(entry["message"] for entry in log)


def test_change_of_case_or_quoting_halfway_through_a_file_still_reads_right(folder):
    plain = [reading(n, n) for n in range(5000)]
    changed = [{"Dev": "a", "TS": str(n), "wAtts": str(n)} for n in range(5000, 10_000)]
    folder.write("in.jsonl", plain + changed)
    done = folder.run(COPY, "--input in.jsonl")
    assert (done.values, done.stderr) == ([(n,) for n in range(10_000)], "")


def test_row_whose_expression_fails_is_logged_and_the_query_goes_on(folder):
    folder.write("in.jsonl", [reading(1, 0), reading(2, 5)])
    script = READINGS + "SELECT 10 / watts AS share FROM readings EMIT CHANGES;"
    done = folder.run(script, "--input in.jsonl")
    assert done.values == [(None,), (2,)]
    assert "in.jsonl:1: bad:" in done.stderr
    assert "division by zero" in done.stderr


LONG_CONDITIONS = {
    "5,000 OR terms": " OR ".join(f"watts = {n}" for n in range(5000)),
    "5,000 unlike OR terms": " OR ".join(f"watts + {n} < 5000" for n in range(5000, 0, -1)),
    "5,000 AND terms": " AND ".join(f"watts <> {n}" for n in range(20_000, 15_000, -1)),
    "10,000 items after IN": f"watts IN ({', '.join(map(str, range(10_000)))})",
    "5,000 addends": f"{' + '.join(['watts'] * 5000)} < 50000000",
    "2,000 CASE branches": "CASE "
    + " ".join(f"WHEN watts = {n} THEN true" for n in range(3000, 5000))
    + " ELSE false END",
}


@pytest.mark.parametrize("name", LONG_CONDITIONS)
@pytest.mark.slow
def test_long_flat_condition_runs(folder, name):
    folder.write("in.jsonl", [reading(1, 4998), reading(2, 20_000)])
    script = f"{READINGS} SELECT watts FROM readings WHERE {LONG_CONDITIONS[name]} EMIT CHANGES;"
    assert folder.run(script, "--input in.jsonl").values == [(4998,)]


@pytest.mark.parametrize("item", ["c{0}", "SUM(c{0}) AS c{0}"])
def test_thousand_columns_run(folder, item):
    folder.write("in.jsonl", [{"ts": 1, **{f"c{n}": n for n in range(1000)}}])
    columns = ", ".join(f"c{n} INT" for n in range(1000))
    items = ", ".join(map(item.format, range(1000)))
    grouping = "WINDOW SESSION (1 SECOND) GROUP BY ts" if "SUM" in item else ""
    script = f"""CREATE STREAM wide (ts BIGINT, {columns}) {WITH};
        SELECT {items} FROM wide {grouping} EMIT CHANGES;"""
    assert folder.run(script, "--input in.jsonl").values == [tuple(range(1000))]


def many_joined(count, first, rest):
    kinds = [first, *[rest] * (count - 1)]
    keys = {"STREAM": "KEY", "TABLE": "PRIMARY KEY"}
    within = "WITHIN 1 DAY" if rest == "STREAM" else ""
    creates = (
        f"CREATE {kind} s{n} (id INT {keys[kind]}, v INT) WITH (kafka_topic='s{n}', format='JSON');"
        for n, kind in enumerate(kinds)
    )
    inserts = (f"INSERT INTO s{n} VALUES (1, {n});" for n in reversed(range(count)))
    joins = " ".join(f"JOIN s{n} {within} ON s0.id = s{n}.id" for n in range(1, count))
    total = " + ".join(f"s{n}.v" for n in range(count))
    return "\n".join([*creates, *inserts, f"SELECT {total} AS v FROM s0 {joins} EMIT CHANGES;"])


@pytest.mark.parametrize("kinds", ["STREAM STREAM", "STREAM TABLE", "TABLE TABLE"])
def test_join_of_32_sources_runs(folder, kinds):
    assert folder.run(many_joined(32, *kinds.split())).values == [(sum(range(32)),)]


def test_join_of_33_sources_is_refused(folder):
    assert "at most 32" in folder.run(many_joined(33, "TABLE", "TABLE"), status=2).stderr


@pytest.mark.parametrize(
    "wrapping",
    ["(0 + {})", "ABS({})", "COALESCE({}, 0)", "CAST({} AS INT)", "CASE ts WHEN 1 THEN {} END"],
)
def test_nesting_runs_to_its_limit_and_is_refused_past_it(folder, wrapping):
    def script(depth):
        expression = "watts"
        for _ in range(depth):
            expression = wrapping.format(expression)
        return f"{READINGS} SELECT {expression} AS w FROM readings EMIT CHANGES;"

    folder.write("in.jsonl", [reading(1, 7)])
    assert folder.run(script(50), "--input in.jsonl").values == [(7,)]
    assert "50" in folder.run(script(51), status=2).stderr.splitlines()[0]
