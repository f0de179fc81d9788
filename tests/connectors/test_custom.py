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
        ("@source('other')\ndef f(url, offset): yield", 2, "sqlite://, other://. --connectors"),
        ("@source('count')\ndef f(url, offset): yield {'n': 1}, 1", 1, "a list of dicts and an"),
        ("@source('count')\ndef f(url, offset): yield [], f", 1, "TypeError"),
    ],
)
def test_mistake_is_explained(folder, code, status, message):
    folder.write("c.py", f"from tailrace.custom import sink, source\n{code}")
    assert message in folder.run(COPY, "--connectors c.py --input count://", status=status).stderr


def test_sink_with_new_options_gets_its_offset_and_the_rows_that_wait(folder, listed):
    folder.write("sink-fails", "ValueError")
    folder.run(COPY, f"{BOTH_ENDS}?timeout=1 --data d", status=1)
    assert "has new options" in folder.run(COPY, f"{BOTH_ENDS}?timeout=9 --data d").stderr
    assert listed() == [0, 1, 2, 3, 4, 5]
    folder.write("in.jsonl", [{"n": 6}])
    folder.run(COPY, f"{BOTH_ENDS}?timeout=1 --input in.jsonl --data d")
    assert listed() == [0, 1, 2, 3, 4, 5, 6]


def test_rows_that_wait_for_an_output_that_is_left_out_are_told_of(folder):
    folder.write("sink-fails", "ValueError")
    folder.run(COPY, f"{BOTH_ENDS} --data d", status=1)
    assert "Rows wait for list://x" in folder.run(COPY, f"{BOTH_ENDS}y --data d").stderr
    assert "Rows wait" not in folder.run(COPY, f"{BOTH_ENDS}z --data d").stderr


@pytest.mark.parametrize(("word", "count"), [("#same", 0), ("#new", 6)])
def test_source_with_new_options_must_say_whether_it_goes_on(folder, word, count):
    arguments = "--connectors c.py --data d --input count://host?timeout="
    folder.run(COPY, f"{arguments}1")
    assert word in folder.run(COPY, f"{arguments}9", status=2).stderr
    assert len(folder.run(COPY, f"{arguments}9{word}").values) == count
    assert folder.run(COPY, f"{arguments}9").values == []


def test_sources_that_differ_in_their_options_can_be_added_beside_each_other(folder):
    first = "--connectors c.py --data d --input count://host?table=a"
    folder.run(COPY, first)
    assert len(folder.run(COPY, f"{first} --input count://host?table=b").values) == 6


@pytest.mark.parametrize("data", ["", "--data d"])
def test_dict_that_names_no_column_is_bad(folder, data):
    rows = '[{"n": 1}, {"q": 1}, {}, {"N": None}, {"other": 2}, {"n": "x"}]'
    folder.write("c.py", CONNECTORS.replace('[{"n": n}], n + 1', f"{rows}, 1; return"))
    script = COPY.replace("n INT", "n INT, other INT")
    done = folder.run(script, f"--connectors c.py --input count://x {data}")
    assert done.values == [(1,), (None,), (None,)]
    for line in 2, 3:
        assert f"count://x:{line}: bad: None of the record's fields is a column" in done.stderr
    assert "count://x:6: bad: Column N" in done.stderr
