"""PostgreSQL and SQLite as outputs."""

import json
import random
import shutil
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from urllib.parse import quote

import pytest
from servers.postgresql import PASSWORD
from servers.process import wait_until

STREAM = """CREATE STREAM r (k STRING KEY, ts BIGINT, n INT)
    WITH (kafka_topic='r', value_format='JSON', timestamp='ts');"""
COPY = f"{STREAM} SELECT k, n FROM r EMIT CHANGES;"
SUMS = "SELECT k, SUM(n) AS total FROM r GROUP BY k HAVING SUM(n) > 0 EMIT CHANGES;"
ALL_TYPES = """CREATE STREAM r (b BOOLEAN, i INT, l BIGINT, d DOUBLE, m DECIMAL(20, 2), s STRING,
    y BYTES, ts TIMESTAMP, dt DATE, tm TIME, a ARRAY<INT>)
    WITH (kafka_topic='r', value_format='JSON');
    SELECT * FROM r EMIT CHANGES;"""
ONE_OF_EACH = {
    "b": True,
    "i": 1,
    "l": 2**63 - 1,
    "d": 0.1,
    "m": "123456789012345678.90",
    "s": "007",
}
ONE_OF_EACH |= {"y": "AP8=", "ts": 1772446500250, "dt": 20514, "tm": 36_900_000, "a": [1, None]}
either_backend = pytest.mark.parametrize("data", ["", "--data d"])


def rows(numbers, k="a"):
    return [{"k": k, "ts": abs(n), "n": n} for n in numbers]


def numbers(db):
    return [n for (n,) in db.execute("SELECT n FROM t ORDER BY n")]


@pytest.mark.slow
def test_postgresql_gets_its_own_types(run, pg):
    run(ALL_TYPES, f"--output {pg.url}?table=t", [ONE_OF_EACH, {"i": 2}])
    moment = datetime(2026, 3, 2, 10, 15, 0, 250_000, UTC)
    values = True, 1, 2**63 - 1, 0.1, Decimal("123456789012345678.90"), "007", b"\0\xff", moment
    assert pg.execute("SELECT * FROM t ORDER BY i") == [
        (*values, date(2026, 3, 2), time(10, 15), [1, None]),
        (None, 2, *[None] * 9),
    ]
    run(f"{STREAM} SELECT n / 0e0 AS d FROM r EMIT CHANGES;", f"--output {pg.url}?table=public.u")
    run(
        f"{STREAM} SELECT n / 0e0 AS d FROM r EMIT CHANGES;",
        f"--output {pg.url}?table=u",
        rows([1]),
    )
    assert pg.execute("SELECT d FROM u WHERE d > 0") == [(float("inf"),)]


def test_sqlite_gets_exact_numbers_and_times_that_its_functions_read(run, sqlite):
    run(ALL_TYPES, f"--output {sqlite.url}?table=t", [ONE_OF_EACH])
    assert sqlite.execute("SELECT b, l, m, s, y, datetime(ts), dt, time(tm), a FROM t") == [
        (
            *(1, 2**63 - 1, "123456789012345678.90", "007", b"\0\xff"),
            *("2026-03-02 10:15:00", "2026-03-02", "10:15:00", "[1,null]"),
        )
    ]


@either_backend
@pytest.mark.parametrize("start", ["", "CREATE TABLE sums AS"])
def test_table_is_upserted_and_its_deletions_delete(run, db, data, start):
    rng = random.Random(7)
    given = [{"k": f"k{rng.randrange(40)}", "ts": 0, "n": rng.randint(-5, 5)} for _ in range(3000)]
    script, arguments = f"{STREAM} {start} {SUMS}", f"{data} --output {db.url}?table=t"
    if data:
        run(script, arguments, given[:1500])
    run(script, arguments, given[1500 * bool(data) :])
    sums = {row["k"]: sum(it["n"] for it in given if it["k"] == row["k"]) for row in given[:400]}
    wanted = sorted((k, total) for k, total in sums.items() if total > 0)
    assert sorted(db.execute("SELECT k, total FROM t")) == wanted


def test_windows_are_upserted_by_key_and_window_and_merged_sessions_go(run, db):
    script = f"""{STREAM} CREATE TABLE s AS SELECT k, COUNT(*) AS n FROM r
        WINDOW SESSION (10 MILLISECONDS, GRACE PERIOD 1 HOUR) GROUP BY k;"""
    run(script, f"--data d --output {db.url}?table=t", rows([0, 20, 100]))
    assert numbers(db) == [1, 1, 1]
    run(script, f"--data d --output {db.url}?table=t", rows([10]))
    assert numbers(db) == [1, 3]


def test_new_output_of_a_table_gets_the_rows_that_it_had_before(run, sqlite):
    script = f"{STREAM} CREATE TABLE sums AS {SUMS}"
    run(script, "--data d", rows([1, 2]))
    run(script, f"--data d --output {sqlite.url}?table=t", rows([5], "b"))
    assert sqlite.execute("SELECT * FROM t") == [("a", 3), ("b", 5)]


def test_key_with_a_null_in_it_is_one_row(run, db):
    script = """CREATE TABLE r (a STRING PRIMARY KEY, b INT PRIMARY KEY, n INT)
        WITH (kafka_topic='r', format='JSON'); SELECT * FROM r EMIT CHANGES;"""
    for given in [{"a": "x", "n": 1}, {"a": "x", "b": 1, "n": 5}], [{"a": "x", "n": 2}]:
        run(script, f"--output {db.url}?table=t", given)
    assert numbers(db) == [2, 5]
    run(script, f"--output {db.url}?table=t", [{"a": "x", "$deleted": True}])
    assert numbers(db) == [5]


def test_updates_need_their_key_but_final_rows_and_answers_do_not(run, sqlite):
    query = "SELECT k, COUNT(*) AS n FROM r WINDOW TUMBLING (SIZE 10 MILLISECONDS) GROUP BY k"
    output = f"--output {sqlite.url}?table=t"
    run(f"{STREAM} {query} EMIT CHANGES;", output, rows([1, 2, 11]), status=2)
    assert "Select WINDOWSTART too" in run.said
    run(f"{STREAM} {query} EMIT FINAL;", output, [])
    run(f"{STREAM} SELECT k, n FROM r ORDER BY n DESC LIMIT 1;", output, [])
    assert numbers(sqlite) == [1, 2, 11]


def test_names_and_values_stay_text(run, db):
    name, text = 'x"); DROP TABLE t; -- %s $1 ?', "'); DROP TABLE t; -- \\ \t\n %s $1"
    script = f"{STREAM} SELECT k AS `{name}`, SUM(n) AS `Sum` FROM r GROUP BY k EMIT CHANGES;"
    run(script, f"--output {db.url}?table={quote(name)}", rows([1, 2], text))
    quoted = name.replace('"', '""')
    assert db.execute(f'SELECT "{quoted}", "Sum" FROM "{quoted}"') == [(text, 3)]


@pytest.mark.parametrize(
    ("columns", "query", "cause"),
    [
        ("k text", COPY, "it has no column n"),
        ("k integer, n integer", COPY, "its column k is"),
        ("k text, n integer, z text NOT NULL", COPY, "its column z needs a value"),
        ("k text, total integer", STREAM + SUMS, "no primary or unique key on (k)"),
    ],
)
def test_table_of_another_shape_is_refused_by_name(run, db, columns, query, cause):
    db.execute(f"CREATE TABLE t ({columns})")
    run(query, f"--output {db.url}?table=t", rows([1]), status=1)
    assert "table=t has another shape" in run.said and cause in run.said
    assert db.execute("SELECT * FROM t") == []


@either_backend
def test_refused_rows_are_logged_and_the_rest_are_written(run, db, data, tmp_path):
    db.execute("CREATE TABLE t (n integer CHECK (n % 40 <> 7), k text, more text DEFAULT 'x')")
    run(COPY, f"{data} --output {db.url}?table=t --log log.jsonl", rows(range(100)))
    assert numbers(db) == [n for n in range(100) if n % 40 != 7]
    log = list(map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines()))
    assert [json.loads(entry["record"])["N"] for entry in log] == [7, 47, 87]
    assert all(it["reason"] == "refused" and "constraint" in it["message"] for it in log)
    assert "3 refused" in run.said and PASSWORD not in run.said + str(log)


@pytest.mark.slow
def test_postgresql_refuses_what_it_cannot_hold_and_cuts_nothing_short(run, pg):
    pg.execute("CREATE TABLE t (k varchar(3), n smallint UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    given = [*rows([1, 1, 99_999]), *rows([2], "long"), *rows([3], "\0"), *rows([4])]
    run(COPY, f"--output {pg.url}?table=t", given)
    assert numbers(pg) == [1, 4] and "4 refused" in run.said


def test_rows_that_were_written_just_before_a_crash_are_not_written_again(run, db, crashes):
    arguments = f"--data d --output {db.url}?table=t"
    for start in 0, 10, 20:
        crashes()
        run(COPY, arguments, rows(range(start, start + 10)), status=1)
    run(COPY, arguments, rows([30]))
    assert numbers(db) == list(range(31))


def test_restored_data_folder_loses_no_new_row(run, sqlite, tmp_path):
    arguments = f"--data d --output {sqlite.url}?table=t"
    run(COPY, arguments, rows([1]))
    shutil.copytree("d", "backup")
    run(COPY, arguments, rows([2, 3]))
    (tmp_path / "in.jsonl").write_text("")
    run(COPY, arguments.replace("--data d", "--data backup"), rows([4]))
    assert numbers(sqlite) == [1, 2, 3, 4]


@pytest.mark.slow
def test_kills_and_outages_leave_each_row_once(folder, pg):
    def count():
        with suppress(Exception):
            return pg.execute("SELECT count(*) FROM t")[0][0]
        return 0

    total, arguments = 200_000, f"--data d --input in.jsonl --output {pg.url}?table=t"
    folder.write("in.jsonl", rows(range(total)))
    for victim in "run", "server", "run":
        before, process = count(), folder.start(COPY, arguments)
        wait_until(lambda: count() > before or process.poll() is not None, 60)  # noqa: B023
        if victim == "server":
            pg.kill()
            pg.start()
            least = min(count() + 1, total)
            wait_until(lambda: count() >= least, 60)  # noqa: B023
        process.kill()
        assert PASSWORD.encode() not in process.communicate()[1]
    folder.run(COPY, arguments)
    assert pg.execute("SELECT count(*), count(DISTINCT n) FROM t") == [(total, total)]
    assert PASSWORD.encode() not in (folder.path / "d" / "tailrace.db").read_bytes()


@pytest.mark.slow
def test_run_in_memory_waits_for_a_database_that_restarts(folder, pg):
    process = folder.start(COPY, f"--input - --output {pg.url}?table=t")
    process.stdin.write(b'{"k": "a", "ts": 1, "n": 1}\n')
    wait_until(lambda: pg.execute("SELECT to_regclass('t')") != [(None,)] and numbers(pg))
    pg.kill()
    try:
        process.stdin.write(b'{"k": "a", "ts": 2, "n": 2}\n')
        assert b"will be tried again" in process.stderr.readline()
    finally:
        pg.start()
    process.communicate(timeout=60)
    assert (process.returncode, numbers(pg)) == (0, [1, 2])
    assert pg.execute("SELECT * FROM tailrace_offsets") == []


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://u:se@cret@127.0.0.1:1/db?table=t",
        "postgresql://u:se/cret@127.0.0.1:1/db?table=t",
        "postgresql://u:se?cret@127.0.0.1:1/db?table=t",
        "postgresql://u:se%cret@127.0.0.1:1/db?table=t",
        "postgresql://u:secret@127.0.0.1:1/db?table=t&nonsense=1",
        "postgresql://u:secret@127.0.0.1:1/db",
    ],
)
def test_wrong_address_is_refused_without_its_password(run, url):
    pytest.importorskip("psycopg")
    run(COPY, f"--output {url}", [], status=2)
    assert "cret" not in run.said


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://u:secret@127.0.0.1/db?table=t",
        "postgresql://127.0.0.1/db?password=se@cret&table=t",
        "https://u:secret@127.0.0.1/secret?secret",
        "https://127.0.0.1/se@cret",
    ],
)
def test_error_about_a_binding_shows_no_secret(run, url):
    run(STREAM, f"--output {url}", status=2)
    assert "no query to write" in run.said and "cret" not in run.said


@pytest.mark.slow
def test_wrong_password_is_said_at_once_and_not_shown(run, pg):
    run(COPY, f"--data d --output {pg.url.replace('pw-', 'no-')}?table=t", rows([1]), status=1)
    assert "authentication failed" in run.said and PASSWORD[3:] not in run.said
    run(COPY, f"--data d --output {pg.url}?table=t", [])
    assert numbers(pg) == [1]


def test_misspelt_option_is_refused_by_name(run):
    pytest.importorskip("psycopg")
    run(COPY, "--output postgresql://127.0.0.1:1/db?tabel=t", [], status=2)
    assert "no option tabel" in run.said and "Did you mean table?" in run.said


@pytest.mark.slow
@pytest.mark.parametrize("columns", ["n, k", "k"])
def test_copy_reads_a_csv_file_with_its_empty_texts_and_nulls(run, pg, tmp_path, columns):
    import psycopg

    texts = ["a", "", "\\.", 'x,"y"\nz', *[None] * ("n" in columns)]
    given = [{"k": text, "ts": 0, "n": 1} for text in texts]
    run(f"{STREAM} SELECT {columns} FROM r EMIT CHANGES;", "--output out.csv", given)
    pg.execute("CREATE TABLE t (n int, k text)")
    sql = f"COPY t ({columns}) FROM STDIN (FORMAT csv, HEADER)"
    with psycopg.connect(pg.url) as connection, connection.cursor().copy(sql) as copy:
        copy.write((tmp_path / "out.csv").read_bytes())
    assert [k for (k,) in pg.execute("SELECT k FROM t")] == texts
