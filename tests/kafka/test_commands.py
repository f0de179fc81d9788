"""`serve --kafka` and `run` with `kafka://`, as processes; and `tailrace.kafka`."""

import json
import subprocess
import sys

import pytest
from servers.kafka import PASSWORD, USER
from servers.process import HOST, free_port, wait_until

from tailrace.state.backup import back_up

SCRIPT = """
CREATE STREAM readings (device STRING KEY, ts BIGINT, watts INT)
  WITH (KAFKA_TOPIC='@readings', PARTITIONS=3, VALUE_FORMAT='JSON', TIMESTAMP='ts');
CREATE TABLE totals WITH (KAFKA_TOPIC='@totals') AS
  SELECT device, SUM(watts) AS total FROM readings GROUP BY device;
"""
ROWS = [{"device": f"d{n % 5}", "ts": 1000 + n, "watts": 1} for n in range(50)]


@pytest.fixture
def run(cluster, tmp_path):
    def run(script, arguments, status=0, command="run"):
        (tmp_path / "q.sql").write_text(cluster.named(script))
        words = [sys.executable, "-m", "tailrace", command, "q.sql", *arguments.split()]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done.stderr if status else list(map(json.loads, done.stdout.splitlines()))

    (tmp_path / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in ROWS))
    return run


def test_any_server_gives_the_whole_answer(cluster, serve, tmp_path):
    script = tmp_path / "q.sql"
    script.write_text(cluster.named(SCRIPT) + "INSERT INTO readings VALUES ('d0', 1, 100);")
    first, second = serve(script), serve(script)
    pushed = second.open("/query-stream", {"sql": "SELECT ts FROM readings EMIT CHANGES LIMIT 50;"})
    receipt = first.insert("readings", [*ROWS, {"device": "d1", "ts": "never"}])
    assert "never" in json.dumps(receipt)
    with pushed:
        times = sorted(json.loads(line)[0] for line in pushed.read().splitlines()[1:])
    assert times == [row["ts"] for row in ROWS]
    expected = [["d0", 110], *([f"d{n}", 10] for n in range(1, 5))]
    for server in (first, second):
        cluster.eventually(lambda s=server: sorted(s.rows("SELECT * FROM totals;")), expected)
        assert server.rows("SELECT total FROM totals WHERE device = 'd3';") == [[10]]
        assert len(server.rows("SELECT * FROM readings;")) == 51
        assert server.metrics()['query_status{query="CTAS_TOTALS_0",status="RUNNING"}'] == 1
        server.ksql("SHOW TOPICS; SHOW QUERIES EXTENDED; DESCRIBE totals EXTENDED;")
    cluster.send("@readings", [b"{broken"], key="d0")
    logged = "SELECT reason FROM ksql_processing_log WHERE record = '{broken';"
    cluster.eventually(lambda: first.rows(logged), [["bad"]])
    first.stop()
    assert first.process.returncode == 0, first.log()


def test_run_writes_a_topic_and_reads_it_back(cluster, run):
    url = f"kafka://{cluster.address}"
    run(SCRIPT, f"--input rows.jsonl --output readings={url} --output totals={url}")
    assert sorted(each.timestamp()[1] for each in cluster.messages("@readings")) == [
        row["ts"] for row in ROWS
    ]
    assert len(cluster.messages("@totals")) == 50
    rows = run(SCRIPT + "SELECT * FROM totals;", f"--input {url}?until=end")
    assert sorted(tuple(row.values()) for row in rows) == [(f"d{n}", 10) for n in range(5)]
    live = run(SCRIPT + "SELECT ts FROM readings EMIT CHANGES LIMIT 50;", f"--input {url}")
    assert [row["TS"] for row in live] == [row["ts"] for row in ROWS]
    assert "written and also read" in run(SCRIPT, f"--input {url} --output readings={url}", 2)


def test_run_with_a_data_folder_goes_on_from_its_offsets(cluster, run):
    url = f"kafka://{cluster.address}"
    cluster.create("@flat", 1)
    script = SCRIPT + "SELECT total FROM totals WHERE device = 'd0' EMIT CHANGES;"
    for turn in (1, 2):
        run(SCRIPT, f"--input rows.jsonl --output readings={url}")
        run(script, f"--data d --input {url}?until=end --output {url}/{cluster.id}-flat")
        assert cluster.values("@flat") == [{"TOTAL": n + 1} for n in range(10 * turn)]


def test_run_names_a_missing_topic(cluster, run):
    assert f"has no topic {cluster.id}-readings" in run(
        SCRIPT, f"--input kafka://{cluster.address}", 1
    )


def test_an_unreachable_broker_is_named(run, tmp_path):
    (tmp_path / "p").write_text("tailrace.timeout.ms=1000")
    address = f"{HOST}:{free_port()}"
    message = run(SCRIPT, f"--kafka {address} --kafka-properties p", 1, "serve")
    assert f"Cannot reach Kafka at {address}" in message and "refused" in message


def test_sasl_over_tls_takes_javas_properties(kafka, run, tmp_path):
    def write_properties(password, timeout_ms):
        (tmp_path / "p").write_text(f"""
            security.protocol=SASL_SSL
            sasl.mechanism = PLAIN
            sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \\
              username="{USER}" password="{password}";
            ssl.truststore.type=PEM
            ssl.truststore.location={kafka.certificate}
            tailrace.timeout.ms={timeout_ms}
        """)

    arguments = f"--input rows.jsonl --output kafka://{HOST}:{kafka.secure_port}?properties=p"
    write_properties(PASSWORD, 30_000)
    run(SCRIPT, arguments)
    write_properties("a-wrong-one", 4000)
    message = run(SCRIPT, arguments, 1)
    assert "Authentication failed" in message and "a-wrong-one" not in message


def test_a_subscriber_gets_again_what_it_had_not_acknowledged(cluster):
    from tailrace.kafka import KafkaAddress, Subscriber

    def read(subscriber, count):
        found = []
        wait_until(lambda: found.extend(subscriber.poll(0.1)) or len(found) >= count, 60)
        return found

    cluster.create("@t", 2)
    cluster.send("@t", [b"a", b"b", b"c"], key="plant", partition=1)
    address, changes = KafkaAddress.parse(f"kafka://{cluster.address}/{cluster.id}-t"), []
    with Subscriber(address, cluster.id, on_assign=changes.append, on_revoke=changes.append) as one:
        batch = read(one, 3)
        assert one.acknowledge(batch[:2])
    assert list(map(sorted, changes)) == [[0, 1], [0, 1]]
    assert not one.acknowledge(batch)
    with Subscriber(address, cluster.id) as other:
        assert [(each.key, each.payload) for each in read(other, 1)] == [(b"plant", b"c")]


def test_restored_server_catches_up_from_kafka(cluster, serve, tmp_path):
    (script := tmp_path / "q.sql").write_text(cluster.named(SCRIPT))
    server = serve(script)

    def add_rows_and_expect(total):
        server.insert("readings", ROWS)
        expected = [[f"d{n}", total] for n in range(5)]
        cluster.eventually(lambda: sorted(server.rows("SELECT * FROM totals;")), expected)

    add_rows_and_expect(10)
    back_up(server.data, copy := tmp_path / "copy")
    add_rows_and_expect(20)
    server.stop()
    assert len(list(copy.rglob("*.db"))) == len(list(server.data.rglob("*.db"))) > 3
    server.data.rename(tmp_path / "old")
    copy.rename(server.data)
    server.start()
    add_rows_and_expect(30)


def test_unfinished_backup_is_not_served(cluster, run, tmp_path):
    (tmp_path / "copy" / "unfinished-backup").mkdir(parents=True)
    options = f"--kafka {cluster.address} --data copy --port 0"
    assert "not finished" in run("", options, status=1, command="serve")
