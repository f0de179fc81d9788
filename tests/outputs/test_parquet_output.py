"""Parquet files by date, in a folder and on S3."""

from datetime import UTC, date, datetime

import duckdb
import pytest
from outputs.test_database_output import COPY, STREAM, SUMS, either_backend
from servers.aws import aws_variables
from servers.process import wait_until

DAY_MS = 86_400_000


def rows(numbers):
    return [{"k": "a", "ts": n % 3 * DAY_MS, "n": n} for n in numbers]


def read(folder, columns="n"):
    with duckdb.connect(config={"threads": 1}) as db:
        files = f"read_parquet('{folder}/*/*.parquet', hive_partitioning = true)"
        return db.sql(f"SELECT {columns} FROM {files} ORDER BY ALL").fetchall()


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@either_backend
def test_rows_go_to_one_file_for_each_date(run, data, tmp_path):
    run(COPY, f"{data} --format parquet --output lake/", rows(range(30_000)))
    assert read("lake", "n, date") == [(n, date(1970, 1, 1 + n % 3)) for n in range(30_000)]
    assert len(files(tmp_path / "lake")) == 3


@either_backend
@pytest.mark.parametrize("end", ["", "SELECT * FROM c;"])
def test_window_goes_by_its_start_which_is_a_timestamp(run, data, end):
    script = f"""{STREAM} CREATE TABLE c AS SELECT k, COUNT(*) AS n FROM r
        WINDOW TUMBLING (SIZE 7 DAYS) GROUP BY k; {end}"""
    run(script, f"{data} --output lake/", rows([2]))
    start = datetime(1970, 1, 1, tzinfo=UTC)
    assert read("lake", "date, epoch_ms(windowstart)") == [(start.date(), 0)]


@either_backend
def test_pull_query_goes_by_its_first_timestamp(run, data):
    query = "SELECT n, FROM_UNIXTIME(ts) AS at FROM r ORDER BY n DESC;"
    run(STREAM + query, f"{data} --output lake/", rows([1, 2]))
    assert read("lake", "n, day(date)") == [(1, 2), (2, 3)]


def test_deletion_is_a_row_with_a_mark(run):
    run(STREAM + SUMS, "--output lake/", [{"k": "a", "ts": 0, "n": n} for n in (1, -1)])
    assert read("lake", 'total, "$deleted"') == [(1, None), (None, True)]


def test_column_named_date_must_be_the_folders_date(run):
    run(f"{STREAM} SELECT n AS date FROM r EMIT CHANGES;", "--output lake/", rows([1, 9]), status=2)
    run(f"{STREAM} SELECT FROM_DAYS(n) AS date FROM r EMIT CHANGES;", "--output lake/", [])
    assert read("lake", "day(date)") == [(2,), (10,)]


def test_rows_that_were_written_just_before_a_crash_are_there_once(run, crashes):
    for start in 0, 10:
        crashes()
        run(COPY, "--data d --output lake/", rows(range(start, start + 10)), status=1)
    run(COPY, "--data d --output lake/", rows([20]))
    assert read("lake") == [(n,) for n in range(21)]


@pytest.mark.slow
def test_trickle_shares_files_and_survives_a_kill(folder):
    def send(numbers):
        for n in numbers:
            process.stdin.write(f'{{"k": "a", "ts": 0, "n": {n}}}\n'.encode())
            assert folder.next_row(process)["N"] == n

    lake = folder.path / "lake"
    process = folder.start(COPY, "--data d --input - --output - --output lake/?every=1h")
    send(range(20))
    process.kill()
    process.wait()
    assert files(lake) == []
    process = folder.start(COPY, "--data d --input - --output lake/?every=100ms")
    wait_until(lambda: list(lake.glob("*/*.parquet")))
    assert (read(lake), len(files(lake))) == ([(n,) for n in range(20)], 1)


@pytest.mark.slow
def test_s3_gets_each_row_once(run, crashes, minio, monkeypatch, tmp_path):
    for name, value in aws_variables(minio.url).items():
        monkeypatch.setenv(name, value)
    s3, arguments = pytest.importorskip("boto3").Session().client("s3"), "--data d --output "
    arguments += "s3://results/plant/ --format parquet"
    run(COPY, arguments, rows(range(5)), status=1)
    assert "no such bucket" in run.said
    s3.create_bucket(Bucket="results")
    crashes()
    run(COPY, arguments, rows(range(5, 10)), status=1)
    run(COPY, arguments, rows([10]))
    for each in s3.list_objects_v2(Bucket="results")["Contents"]:
        (path := tmp_path / each["Key"]).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(s3.get_object(Bucket="results", Key=each["Key"])["Body"].read())
    assert read("plant") == [(n,) for n in range(11)]
