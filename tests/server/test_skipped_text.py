"""Only an admin sees the text of a skipped record, by whatever route or query."""

import json
from urllib.parse import quote

import pytest
from server.roles import as_role
from servers.process import wait_until

pytestmark = pytest.mark.slow

SECRET = "hunter2"
BAD = b'{"device": "a", "ts": 1, "watts": "hunter2", "pin": "hunter2"}\n{"device": "a", "ts": 2}'
LOG = "KSQL_PROCESSING_LOG"
EARLIEST = {"auto.offset.reset": "earliest"}


@pytest.fixture
def plant(start_plant, roles):
    server = start_plant(*roles, headers=as_role("admin"))
    server.call("/topics/readings", BAD)
    return server


def text_of(server, role, path, body=None):
    with server.open(path, body, **as_role(role)) as reply:
        return reply.status, reply.read().decode()


def assert_admins_alone_see(server, path, body=None, *, status=200):
    assert SECRET in text_of(server, "admin", path, body)[1], (path, body)
    got, text = text_of(server, "read", path, body)
    assert (got, SECRET in text) == (status, False), (path, body)


def test_no_query_of_a_reader_reads_it(plant):
    for sql in [
        f"SELECT * FROM {LOG}",
        f"SELECT message FROM {LOG}",
        f"SELECT MAX(UCASE(reason) + record) FROM {LOG}",
        f"WITH a AS (SELECT record AS r FROM {LOG}) SELECT r FROM a",
        f"SELECT device FROM readings UNION ALL SELECT record FROM {LOG}",
    ]:
        assert_admins_alone_see(plant, f"/sql?q={quote(sql)}", status=403)
        assert_admins_alone_see(plant, "/query", {"ksql": f"{sql};"}, status=403)
    for sql in [
        f"SELECT record FROM {LOG} EMIT CHANGES LIMIT 1;",
        "PRINT 'default_ksql_processing_log' FROM BEGINNING LIMIT 1;",
    ]:
        body = {"sql": sql, "properties": EARLIEST}
        assert_admins_alone_see(plant, "/query-stream", body, status=403)
    for sql in [
        f"SELECT COUNT(*) FROM {LOG} WHERE record LIKE '%h%'",
        f"SELECT reason FROM {LOG} ORDER BY record",
        f"SELECT COUNT(*) FROM {LOG} GROUP BY message",
        f"SELECT t.n FROM {LOG} l JOIN totals t ON l.record = t.device",
    ]:
        assert text_of(plant, "read", f"/sql?q={quote(sql)}")[0] == 403, sql


def test_no_chart_of_a_reader_shows_it(plant):
    question = quote(json.dumps({"source": LOG, "columns": ["RECORD"], "is_all": True}))
    assert_admins_alone_see(plant, f"/charts/series?q={question}", status=403)


def test_a_reader_may_count_skipped_records(plant):
    plant.ksql(f"CREATE TABLE skips AS SELECT reason, COUNT(*) AS n FROM {LOG} GROUP BY reason;")
    plant.headers = as_role("read")
    assert plant.rows(f"SELECT reason, topic FROM {LOG};") == [["bad", "r"]]
    assert plant.rows("SELECT * FROM skips;") == [["bad", 1]]


def test_what_is_derived_from_it_stays_an_admins_until_its_topic_is_deleted(plant):
    over = "CREATE STREAM {} (text STRING) WITH (kafka_topic='notes', value_format='JSON');"
    plant.ksql(f"""{over.format("notes")}
        CREATE TABLE latest AS SELECT text, COUNT(*) AS n FROM notes GROUP BY text;
        INSERT INTO notes SELECT record AS text FROM {LOG};""")
    lookup = {"sql": "SELECT * FROM latest WHERE text = 'x';"}
    for change in [lambda: None, lambda: plant.ksql("TERMINATE ALL;"), plant.restart]:
        change()
        for name in ("notes", "latest"):
            assert_admins_alone_see(plant, f"/sql?q=SELECT+*+FROM+{name}", status=403)
        assert [plant.call("/query", lookup)[0] for _ in range(3)] == [200] * 3  # It is prepared.
        assert text_of(plant, "read", "/query", lookup)[0] == 403
    plant.ksql(f"DROP TABLE latest; DROP STREAM notes; {over.format('again')}")
    assert_admins_alone_see(plant, "/sql?q=SELECT+*+FROM+again", status=403)
    plant.ksql(f"DROP STREAM again DELETE TOPIC; {over.format('fresh')}")
    assert text_of(plant, "read", "/sql?q=SELECT+*+FROM+fresh")[0] == 200


def test_the_logs_topic_stays_an_admins_under_another_name(plant):
    plant.ksql(f"""DROP STREAM {LOG}; CREATE STREAM other (record STRING)
        WITH (kafka_topic='default_ksql_processing_log', value_format='JSON');""")
    assert_admins_alone_see(plant, "/sql?q=SELECT+*+FROM+other", status=403)


def test_a_readers_open_query_ends_when_its_stream_is_given_the_text(plant):
    plant.ksql("CREATE STREAM notes (text STRING) WITH (kafka_topic='n', value_format='JSON');")
    query = {"sql": "SELECT * FROM notes EMIT CHANGES;"}
    with plant.open("/query-stream", query, **as_role("read")) as reply:
        reply.readline()
        plant.ksql(f"INSERT INTO notes SELECT record AS text FROM {LOG};")
        assert json.loads(reply.read())["error_code"] == 40300


def test_an_alert_on_the_log_shows_no_text_even_once_it_is_dropped(plant):
    plant.ksql(f"""CREATE ALERT told ON {LOG} BY record WHEN reason = 'bad'
        WITH (message='{{record}}', kafka_topic='elsewhere');""")
    plant.call("/topics/readings", BAD)
    wait_until(lambda: plant.call("/alerts/episodes")[1]["total"])
    for change in ("SHOW ALERTS;", "DROP ALERT told DELETE TOPIC;"):
        plant.ksql(change)
        assert_admins_alone_see(plant, "/ksql", {"ksql": "SHOW ALERTS EXTENDED;"})
        assert_admins_alone_see(plant, "/alerts/episodes")
        found = text_of(plant, "read", f"/alerts/episodes?search={SECRET}")[1]
        assert json.loads(found)["total"] == 0


def test_examples_of_what_a_push_query_skips_are_an_admins(plant):
    query = {"sql": "SELECT CAST(device AS INT) FROM readings EMIT CHANGES;"}
    with plant.open("/query-stream", query) as reply:
        plant.insert("readings", [{"device": SECRET, "ts": 3}])
        assert reply.readline() and reply.readline()
        for sql in ("SHOW QUERIES", "SHOW QUERIES EXTENDED", "DESCRIBE readings EXTENDED"):
            assert_admins_alone_see(plant, "/ksql", {"ksql": f"{sql};"})


def test_a_writer_hears_why_its_own_row_is_refused_but_not_what_queries_say(plant):
    plant.ksql(f"""
        CREATE TABLE pins (device STRING PRIMARY KEY, pin STRING)
          WITH (kafka_topic='pins', value_format='JSON');
        INSERT INTO pins VALUES ('a', '{SECRET}');
        CREATE STREAM joined AS SELECT r.device, CAST(p.pin AS INT) AS pin
          FROM readings r JOIN pins p ON r.device = p.device;""")
    rows = b'{"device": "a", "ts": 5}\n{"device": "a", "ts": 6, "watts": "mine"}'
    assert SECRET in text_of(plant, "admin", "/topics/readings", rows)[1]
    status, text = text_of(plant, "write", "/topics/readings", rows)
    assert (status, SECRET in text, "mine" in text) == (200, False, True)


def test_the_cause_of_a_failed_query_is_an_admins(start_server, roles, tmp_path):
    (script := tmp_path / "s.sql").write_text(
        "CREATE STREAM s (n INT) WITH (kafka_topic='s', value_format='JSON');"
    )
    (functions := tmp_path / "f.py").write_text(FAILING)
    server = start_server(*roles, script, "--functions", functions)
    server.headers = as_role("admin")
    server.ksql("CREATE TABLE t AS SELECT n, keeps(n) AS k FROM s GROUP BY n;")
    server.insert("s", [{"n": 1}])
    wait_until(lambda: server.call("/alerts/episodes")[1]["total"])
    assert_admins_alone_see(server, "/alerts/episodes")
    for sql in ("SHOW ALERTS", "SHOW QUERIES", "SHOW QUERIES EXTENDED", "DESCRIBE t"):
        assert_admins_alone_see(server, "/ksql", {"ksql": f"{sql};"})


FAILING = """
class hunter2:
    pass

class Keeps:
    def init(self): return 0
    def add(self, state, n: int): return hunter2()
    def merge(self, a, b): return a
    def result(self, state) -> int: return 1
"""


def test_refused_messages_of_factories_are_an_admins(start_server, roles):
    server = start_server(*roles, command=("factory", "up"))
    events = {
        role: server.open("/factory/api/events", **as_role(role)) for role in ("read", "admin")
    }
    assert all(each.readline() for each in events.values())
    message = {"factory_id": SECRET, "source_type": SECRET, "pin": SECRET}
    assert server.call("/factory/messages", message, **as_role("write"))[1]["refused"] == 1
    for path in ("/factory/api/refused", f"/factory/api/factories/{SECRET}/refused"):
        assert_admins_alone_see(server, path)
    for role, reply in events.items():
        with reply:
            frame = next(line for line in reply if b"received_at" in line)
            assert (SECRET in frame.decode()) == (role == "admin")
