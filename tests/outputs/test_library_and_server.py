"""The library and the server take the same addresses as `run`."""

import pytest
from outputs.test_parquet_output import read
from servers.postgresql import PASSWORD
from servers.process import wait_until
from servers.webhook import Webhook

import tailrace

SCRIPT = """CREATE TABLE limits (k STRING PRIMARY KEY, top INT)
      WITH (kafka_topic='limits', value_format='JSON');
    CREATE STREAM r (k STRING KEY, n INT) WITH (kafka_topic='r', value_format='JSON');
    CREATE STREAM hot AS SELECT r.k AS k, n FROM r JOIN limits ON r.k = limits.k WHERE n > top;"""


@pytest.fixture
def limits(sqlite):
    sqlite.execute("CREATE TABLE limits AS SELECT 'a' AS k, 5 AS top")
    return f"limits={sqlite.url}?table=limits"


@pytest.mark.parametrize("is_durable", [False, True])
def test_library_attaches_inputs_and_outputs(sqlite, limits, tmp_path, is_durable):
    (log := tmp_path / "r.jsonl").write_text('{"k": "a", "n": 6}\n')
    outputs = [f"hot={sqlite.url}?table=t", f"hot={tmp_path}/lake/"]
    with tailrace.connect(tmp_path / "data" if is_durable else None) as db:
        db.execute(SCRIPT)
        with db.attach(inputs=[f"r={log}", limits], outputs=outputs):
            db.insert("r", [{"k": "a", "n": 1}, {"k": "a", "n": 7}])
            with pytest.raises(tailrace.UsageError, match="already"):
                db.attach()
        db.insert("r", {"k": "a", "n": 8})
        assert sqlite.execute("SELECT n FROM t") == read(tmp_path / "lake") == [(6,), (7,)]
        db.attach(outputs=outputs)
        db.insert("r", {"k": "a", "n": 9})
    kept = [(8,)] * is_durable
    assert sqlite.execute("SELECT n FROM t") == [(6,), (7,), *kept, (9,)]


@pytest.mark.filterwarnings("ignore:The output")
def test_retention_of_a_data_folder_waits_for_an_output_that_is_down(tmp_path):
    now_ms = 1_780_000_000_000
    with Webhook() as hook, tailrace.connect(tmp_path / "data", clock=lambda: now_ms) as db:
        db.execute("""CREATE STREAM r (n INT)
            WITH (kafka_topic='r', value_format='JSON', retention_ms=1000, retention_bytes=1);""")
        hook.status = 503
        with db.attach(outputs=[f"r={hook.url}"]):
            for n in range(30):
                db.insert("r", {"n": n})
                now_ms += 3_600_000
                db.engine.tick()
            hook.status = 200
            wait_until(lambda: sum(map(len, hook.taken)) == 30)
        now_ms += 3_600_000
        db.insert("r", {"n": 30})
        assert len(db.query("SELECT n FROM r")) < 30
    assert [row["N"] for body in hook.taken for row in body] == list(range(30))


@pytest.mark.slow
def test_server_goes_on_while_its_database_is_away(start_server, pg, limits, tmp_path):
    (script := tmp_path / "q.sql").write_text(SCRIPT)
    (log := tmp_path / "r.jsonl").write_text('{"k": "a", "n": 6}\n')
    bindings = ["--input", f"r={log}", "--input", limits, "--output", f"hot={pg.url}?table=t"]
    server = start_server(script, *bindings, "--output", f"hot={tmp_path}/lake/?every=50ms")
    wait_until(lambda: list(tmp_path.glob("lake/*/*.parquet")))
    pg.kill()
    try:
        with log.open("a") as file:
            file.write('{"k": "a", "n": 7}\n')
        wait_until(lambda: read(tmp_path / "lake") == [(6,), (7,)])
        health = str(wait_until(server.faults))
        lags = {name: n for name, n in server.metrics().items() if name.startswith("output_lag")}
        assert any(n for name, n in lags.items() if "table=t" in name) and len(lags) == 2
    finally:
        pg.start()
    assert "table=t" in health and PASSWORD not in health + server.log()
    wait_until(lambda: not server.faults())
    wait_until(lambda: pg.execute("SELECT n FROM t ORDER BY n") == [(6,), (7,)])
