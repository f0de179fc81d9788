"""Sources and sinks from a user's file, through the commands."""

import json

import pytest
from servers.process import wait_until

COPY = """CREATE STREAM r (n INT) WITH (kafka_topic='r', value_format='JSON');
    SELECT n FROM r EMIT CHANGES;"""
# The source counts to 6 and the sink appends to a file. Each fails once, at 3, if it is told to.
CONNECTORS = """
import json, pathlib
from tailrace.custom import sink, source

HERE = pathlib.Path(__file__).parent

def fail(name, n):
    if n == 3 and (order := HERE / name).exists():
        kind = order.read_text()
        if kind != "always":
            order.unlink()
        raise (OSError if kind == "OSError" else ValueError)("no luck")

@source("count")
def count(url, offset):
    for n in range(offset or 0, 6):
        fail("source-fails", n)
        yield [{"n": n}], n + 1

@sink("list")
class Listing:
    def __init__(self, url, offset):
        self.path = HERE / "list.json"
        self.rows = json.loads(self.path.read_text())[:offset] if offset else []

    def write(self, rows):
        self.rows += [row["N"] for row in rows]
        (HERE / "draft").write_text(json.dumps(self.rows))
        (HERE / "draft").replace(self.path)
        for row in rows:
            fail("sink-fails", row.pop("N"))
        return len(self.rows)
"""
BOTH_ENDS = "--connectors c.py --input count://me:secret@host?token=secret --output list://x"
EITHER = pytest.mark.parametrize("end", ["source", "sink"])


@pytest.fixture(autouse=True)
def listed(folder):
    folder.write("c.py", CONNECTORS)
    path = folder.path / "list.json"
    return lambda: path.exists() and json.loads(path.read_text())


@pytest.mark.parametrize("data", ["", "--data d"])
def test_rows_go_from_a_source_to_a_sink_once_however_often_it_is_run(folder, listed, data):
    for _ in range(2):
        folder.run(COPY, f"{BOTH_ENDS} {data}")
        assert listed() == [0, 1, 2, 3, 4, 5]


@EITHER
def test_oserror_is_tried_again_from_the_offset(folder, listed, end):
    folder.write(f"{end}-fails", "OSError")
    said = folder.run(COPY, f"{BOTH_ENDS} --data d").stderr
    assert "OSError: no luck" in said and "works again" in said
    assert listed() == [0, 1, 2, 3, 4, 5]


@EITHER
@pytest.mark.parametrize("data", ["", "--data d"])
def test_other_error_ends_the_run_and_names_its_line(folder, listed, end, data):
    folder.write(f"{end}-fails", "ValueError")
    said = folder.run(COPY, f"{BOTH_ENDS} {data}", status=1).stderr
    assert "failed at c.py:12: ValueError: no luck" in said
    folder.run(COPY, f"{BOTH_ENDS} {data}")
    assert listed() == [0, 1, 2, 3, 4, 5]


def test_password_is_neither_shown_nor_stored_and_a_new_one_keeps_the_offset(folder):
    folder.write("source-fails", "ValueError")
    arguments = "--connectors c.py --data d --input count://me:{}@host?token=secret"
    first = folder.run(COPY, arguments.format("secret"), status=1)
    assert "count://host failed" in first.stderr
    assert first.values + folder.run(COPY, arguments.format("new")).values == list(zip(range(6)))
    assert not any(b"secret" in path.read_bytes() for path in (folder.path / "d").iterdir())


@EITHER
def test_server_is_unhealthy_until_a_connector_works_again(folder, listed, start_server, end):
    folder.write("q.sql", COPY)
    folder.write(f"{end}-fails", "always")
    options = BOTH_ENDS.replace("c.py", str(folder.path / "c.py")).split()
    server = start_server(folder.path / "q.sql", *options)
    part = {"source": "input count://host", "sink": "output list://x"}[end]
    assert "no luck" in wait_until(server.faults)[part]
    (folder.path / f"{end}-fails").unlink()
    wait_until(lambda: listed() == [0, 1, 2, 3, 4, 5] and not server.faults())


@pytest.mark.parametrize(
    ("code", "status", "message"),
    [
        ("", 2, "c.py defines no source or sink."),
        ("@source\ndef f(url, offset): yield", 2, "@source needs a URL scheme"),
        ("@sink('count')\nclass F: pass", 2, "c.py defines no source for count://."),
        ("@source('other')\ndef f(url, offset): yield", 2, "mqtts://, other://. --connectors"),
        ("@source('count')\ndef f(url, offset): yield {'n': 1}, 1", 1, "a list of dicts and an"),
        ("@source('count')\ndef f(url, offset): yield [], f", 1, "TypeError"),
    ],
)
def test_mistake_is_explained(folder, code, status, message):
    folder.write("c.py", f"from tailrace.custom import sink, source\n{code}")
    assert message in folder.run(COPY, "--connectors c.py --input count://", status=status).stderr
