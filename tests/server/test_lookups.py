"""Key lookups that are answered at once say what the engine's threads would say."""

import random
import re
from contextlib import ExitStack
from threading import Event, Thread

import pytest

import tailrace
from tailrace.server.forms import Form
from tailrace.server.lookups import answer_now
from tailrace.server.replies import DELIMITED
from tailrace.server.roles import Role
from tailrace.server.scripts import SqlRequest
from tailrace.server.service import Service
from tailrace.server.settings import Settings
from tailrace.state.blocks.rows import RowBlock

SCRIPT = """
CREATE STREAM r (device STRING KEY, ts BIGINT)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');
CREATE TABLE t AS SELECT device, COUNT(*) AS n FROM r
  WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 0 SECONDS) GROUP BY device;
"""
LOOKUP = "SELECT windowstart, n FROM t WHERE device = 'a';"


@pytest.fixture
def service(tmp_path):
    with tailrace.connect(tmp_path, clock=lambda: 10**9) as db:
        db.execute(SCRIPT)
        db.insert("r", [{"device": "a", "ts": ts} for ts in (1, 2, 10_001, 20_001)])
        yield (service := Service(db, Settings()))
        service.close()


def rows_now(service, sql=LOOKUP, role=Role.ADMIN):
    parts = answer_now(service, SqlRequest(sql=sql), role, Form, DELIMITED)
    return parts and parts[1]


def prepare(service, sql=LOOKUP):
    for _ in range(2):
        service.db.query(sql)


def test_only_a_prepared_lookup_is_answered_at_once(service):
    assert rows_now(service) is None
    prepare(service)
    assert rows_now(service) == b"[0,2]\n[10000,1]\n[20000,1]\n"
    assert rows_now(service, LOOKUP.replace("'a'", "'b'")) == b""


def test_the_event_loop_does_not_wait_for_a_thread_that_has_the_engine(service):
    prepare(service)
    has_it, may_go = Event(), Event()

    def hold():
        with service.db.engine.transaction():
            has_it.set()
            may_go.wait(10)

    (thread := Thread(target=hold)).start()
    has_it.wait(10)
    assert rows_now(service) is None
    may_go.set()
    thread.join()
    assert rows_now(service)


def test_rows_that_wait_for_their_commit_are_not_shown(service):
    prepare(service)
    with service.db.engine.transaction(is_routine=True) as engine:
        engine.backend.commit_group.open(60)
        service.db.insert("r", [{"device": "a", "ts": 20_002}])
    assert rows_now(service) is None
    assert service.db.query(LOOKUP)[-1]["N"] == 2
    assert rows_now(service).endswith(b"[20000,2]\n")


def test_the_limit_on_open_queries_holds(service):
    prepare(service)
    with ExitStack() as held:
        for _ in range(service.limits.queries):
            held.enter_context(service.queries.hold(lambda _: None))
        assert rows_now(service) is None
    assert rows_now(service)
    service.stop()
    assert rows_now(service) is None


def test_a_reader_gets_no_text_of_skipped_records(service):
    service.db.execute(
        "CREATE TABLE said AS SELECT topic, LATEST_BY_OFFSET(record) AS text"
        " FROM ksql_processing_log GROUP BY topic;"
    )
    prepare(service, sql := "SELECT text FROM said WHERE topic = 'r';")
    assert (rows_now(service, sql), rows_now(service, sql, Role.READ)) == (b"", None)


def test_a_function_that_may_fail_is_left_to_a_thread(service):
    prepare(service, sql := "SELECT 1 / (n - 1) AS x FROM t WHERE device = 'a';")
    assert service.db.engine.lookups.knows(sql)
    assert rows_now(service, sql) is None


def test_closed_windows_are_decoded_once_for_many_lookups(service, monkeypatch):
    prepare(service)
    monkeypatch.setattr(RowBlock, "read", None)
    assert rows_now(service) == b"[0,2]\n[10000,1]\n[20000,1]\n"


@pytest.mark.parametrize("seed", range(3))
def test_lookups_follow_every_change_of_a_table(service, seed):
    chance, now_ms, db = random.Random(seed), 20_001, service.db
    for _ in range(40):
        now_ms += chance.choice([1, 1, 10_000])
        db.insert("r", [{"device": it, "ts": now_ms} for it in chance.choices("abc", k=3)])
        whole = db.query("SELECT device, windowstart, n FROM t;")
        for key in "abcd":
            found = db.query(f"SELECT device, windowstart, n FROM t WHERE device = '{key}';")
            assert found == [row for row in whole if row["DEVICE"] == key]


@pytest.mark.parametrize("path", ["/query", "/query-stream"])
def test_a_reply_is_the_same_before_and_after_its_statement_is_prepared(plant, path):
    plant.insert("r", [{"device": "a", "ts": 1}])
    for accept in DELIMITED, "application/json", "application/vnd.ksql.v1+json":
        for key in "ab":
            sql = f"SELECT n AS n_{len(accept)}_{key} FROM totals WHERE device = '{key}';"
            replies = set()
            for _ in range(4):
                with plant.open(path, {"sql": sql}, Accept=accept) as reply:
                    body = re.sub(rb"PULL_\d+", b"", reply.read())
                    replies.add((reply.status, reply.chunked, reply.headers["Content-Type"], body))
            assert [it[0] for it in replies] == [200], replies
