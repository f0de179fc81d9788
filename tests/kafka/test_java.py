"""Java's own clients and Kafka Streams, as the judges of bytes, partitions and rules."""

import subprocess
from collections import defaultdict

import pytest
from servers.kafka import JAVA_SOURCES, SMALL_JVM, java

import tailrace

pytestmark = pytest.mark.slow

KEYS = 60
SCRIPT = """
CREATE STREAM events (k STRING KEY, n BIGINT)
  WITH (KAFKA_TOPIC='@events', PARTITIONS=5, VALUE_FORMAT='JSON');
CREATE STREAM copies WITH (KAFKA_TOPIC='@copies') AS SELECT * FROM events;
CREATE STREAM numbers WITH (KAFKA_TOPIC='@numbers') AS
  SELECT n, 1 AS one FROM events PARTITION BY n;
CREATE TABLE minutes WITH (KAFKA_TOPIC='@minutes') AS
  SELECT k, COUNT(*) AS n FROM events WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY k;
CREATE TABLE sessions WITH (KAFKA_TOPIC='@sessions') AS
  SELECT k, COUNT(*) AS n FROM events WINDOW SESSION (1 MINUTE) GROUP BY k;
CREATE STREAM their_minutes (k STRING KEY, n INT) WITH (KAFKA_TOPIC='@their-minutes',
  PARTITIONS=1, VALUE_FORMAT='JSON', WINDOW_TYPE='TUMBLING', WINDOW_SIZE='1 MINUTE');
CREATE STREAM their_sessions (k STRING KEY, n INT) WITH (KAFKA_TOPIC='@their-sessions',
  PARTITIONS=1, VALUE_FORMAT='JSON', WINDOW_TYPE='SESSION');
"""


def run_java(name, *arguments, stdin=""):
    command = java(*SMALL_JVM, "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8")
    command += [JAVA_SOURCES / name, *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_java_reads_what_tailrace_writes_and_the_other_way_round(cluster):
    db = cluster.connect()
    db.run(SCRIPT)
    seen = defaultdict(dict)
    for line in run_java("Clients.java", cluster.address, cluster.named("@"), KEYS):
        topic, key, partition, time, value = line.split()
        seen[topic][key] = int(partition), int(time), value
    events = seen["events"]
    assert len(events) == KEYS
    assert seen["copies"] == {k: (p, t, value.upper()) for k, (p, t, value) in events.items()}
    assert seen["numbers"].keys() == set(map(str, range(KEYS)))
    counted = {key: (partition, time, '{"N":1}') for key, (partition, time, _) in events.items()}
    assert seen["minutes"] == {f"[{key}@60000/120000]": row for key, row in counted.items()}
    assert seen["sessions"] == {f"[{k}@{row[1]}/{row[1]}]": row for k, row in counted.items()}
    for name, window in (("their_minutes", [120_000, 180_000]), ("their_sessions", [5, 9])):
        (row,) = db.query(f"SELECT k, WINDOWSTART, WINDOWEND, n FROM {name}")
        assert list(row.values()) == ["press", *window, 1]


BOTH = "l.k, IFNULL(l.v, '-') + '+' + IFNULL(r.v, '-') AS v"
JOIN = f"STREAM o AS SELECT {BOTH} FROM l {{}} r WITHIN 10 MILLISECONDS {{}} ON l.k = r.k"
COUNTS = """TABLE o AS SELECT k, COUNT(*) AS v FROM l
  WINDOW TUMBLING (SIZE 10 MILLISECONDS, GRACE PERIOD 20 MILLISECONDS)
  WHERE v <> 'drop' GROUP BY k"""
TOPOLOGIES = {
    "inner": JOIN.format("JOIN", "GRACE PERIOD 5 MILLISECONDS"),
    "left": JOIN.format("LEFT JOIN", "GRACE PERIOD 5 MILLISECONDS"),
    "ungraced": JOIN.format("JOIN", ""),
    "foreign": f"TABLE o AS SELECT {BOTH} FROM l JOIN r ON l.v = r.k",
    "counts": COUNTS,
    "final": f"{COUNTS} EMIT FINAL",
}
# A topology, and its records as topic,key,value,time.
RULES = {
    "a row that WHERE drops moves no time": "counts l,a,x,1 l,a,drop,500 l,a,x,2",
    "a row with no key moves no time": "counts l,a,x,1 l,-,x,500 l,a,x,2",
    "final rows come in key order": "final l,b,x,11 l,c,x,1 l,a,x,12 l,a,x,2 l,z,x,30 l,z,x,40",
    "matches come in time order": "inner r,a,p,108 r,a,q,102 r,a,s,105 l,a,x,104",
    "an outer row waits out its grace": "left l,a,x,100 r,b,p,115",
    "an outer row leaves after its grace": "left l,a,x,100 r,b,p,116",
    "an outer row that is past its grace leaves at once": "left r,b,p,116 l,a,x,100",
    "an outer row at its bound waits": "left r,b,p,110 l,a,x,100",
    "a side keeps a row just inside its reach": "inner l,a,x,100 l,b,y,124 r,a,p,110",
    "a side forgets a row at its reach": "inner l,a,x,100 l,b,y,125 r,a,p,110",
    "a side forgets a row at the edge of its reach": "inner l,a,x,100 l,b,y,125 r,a,p,110",
    "with no grace a side keeps a day": "ungraced l,a,x,100 l,b,y,86400099 r,a,p,100",
    "with no grace a side keeps no more": "ungraced l,a,x,100 l,b,y,86400200 r,a,p,100",
    "a null key is padded on the outer side": "left l,-,x,100 r,-,p,100 r,b,p,200",
    "a right change comes in left key order": "foreign l,c,p,1 l,a,p,2 l,b,p,3 r,p,x,4",
}


@pytest.fixture(scope="module")
def opinions(tmp_path_factory):
    lines = run_java(
        "Rules.java", tmp_path_factory.mktemp("state"), stdin="\n".join(RULES.values())
    )
    return dict(zip(RULES, map(str.split, lines), strict=True))


@pytest.mark.parametrize("rule", RULES)
def test_the_engine_agrees_with_kafka_streams(rule, opinions):
    name, *records = RULES[rule].split()
    kind, key = ("TABLE", "PRIMARY KEY") if name == "foreign" else ("STREAM", "KEY")
    with tailrace.connect() as db:
        for side in "lr":
            options = f"KAFKA_TOPIC='{side}', VALUE_FORMAT='JSON'"
            db.execute(f"CREATE {kind} {side} (k STRING {key}, v STRING) WITH ({options});")
        db.execute(f"CREATE {TOPOLOGIES[name].replace('l.k,', 'l.k AS k,')};")
        rows = db.subscribe("SELECT k, v, ROWTIME AS t FROM o EMIT CHANGES")
        for topic, key, value, time in (record.split(",") for record in records):
            db.insert(topic, [{"k": None if key == "-" else key, "v": value, "ROWTIME": int(time)}])
        assert [f"{row['K'] or '-'},{row['V']},{row['T']}" for row in rows.poll()] == opinions[rule]
