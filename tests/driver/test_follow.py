"""Files that grow and rotate while they are read, and between two runs."""

import gzip
import json
import os
import random
import shutil
import signal

import pytest

import tailrace
from tailrace.connectors.file import followed_source, forgetting, resumed_file
from tailrace.connectors.file.resumed_source import stored_offsets
from tailrace.engine.driver.arguments import Arguments
from tailrace.engine.driver.bindings import Bindings
from tailrace.model.errors import UsageError

STREAM = "CREATE STREAM r (n INT) WITH (kafka_topic='r', value_format='JSON');"
TABLE = "CREATE TABLE r (k STRING PRIMARY KEY, n INT) WITH (kafka_topic='r', value_format='JSON');"


class Following:
    """Calls the source as the driver does, with a clock of its own."""

    column = "N"  # The one that `read` returns.

    def __init__(self, db, folder):
        self.db, self.folder, self.now, self.said = db, folder, 0.0, []
        db.engine.log.on_warning = self.said.append
        self._modified_ns = 10**18

    def start(self, address, script=STREAM, outputs=()):
        if not self.db.engine.catalog.sources:
            self.db.execute(script)
            self._rows = self.db.subscribe("SELECT * FROM r EMIT CHANGES")
        with self.db.engine.transaction() as engine:
            arguments = Arguments([address], outputs, follows=True)
            [self.source] = Bindings(engine, "R", arguments, lambda: False).sources
            self.source.open(engine.backend.metadata)

    def read(self, seconds=1.0):
        """Let time pass, and return the values that were read meanwhile."""
        for _ in range(round(seconds / 0.125)):
            self.now += 0.125
            while self.source.poll():
                with self.db.engine.transaction() as engine:
                    self.source.put(engine.backend.metadata)
                self.source.acknowledge()
        return [row.get(self.column) for row in self._rows.poll()]

    def add(self, name, *values):
        with open(name, "a") as file:
            file.writelines(it if isinstance(it, str) else f'{{"n": {it}}}\n' for it in values)
        self._modified_ns += 10**9
        os.utime(name, ns=(self._modified_ns,) * 2)

    def rotate(self, how):
        """As logrotate does."""
        for number in range(40, 0, -1):
            for end in "", ".gz":
                if os.path.exists(f"app.log.{number}{end}"):
                    os.rename(f"app.log.{number}{end}", f"app.log.{number + 1}{end}")
        if how == "copy":
            shutil.copy2("app.log", "app.log.1")
            os.truncate("app.log", 0)
        else:
            os.rename("app.log", "app.log.1")
        if how == "compress":
            (self.folder / "app.log.1.gz").write_bytes(
                gzip.compress((self.folder / "app.log.1").read_bytes())
            )
            shutil.copystat("app.log.1", "app.log.1.gz")
            os.remove("app.log.1")
        self.add("app.log")


@pytest.fixture(params=["memory", "folder"])
def following(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tailrace.connect("data" if request.param == "folder" else None) as db:
        made = Following(db, tmp_path)
        monkeypatch.setattr(followed_source, "monotonic", lambda: made.now)
        monkeypatch.setattr(followed_source, "sleep", lambda seconds: None)
        yield made


@pytest.mark.parametrize("address", ["app.log", "app.log*"])
@pytest.mark.parametrize("how", ["rename", "copy", "compress"])
def test_each_record_is_read_once_and_in_order_through_rotations_and_restarts(
    following, address, how
):
    rng, count, read = random.Random(address + how), 1, []
    following.add("app.log", 0)
    following.start(address)
    read += following.read()
    for _ in range(40):
        following.add("app.log", count, count + 1)
        count += 2
        if rng.random() < 0.4:
            following.rotate(how)
        if rng.random() < 0.2:
            following.start(address)
        if rng.random() < 0.5:
            read += following.read()
    assert read + following.read() == list(range(count))


def test_renamed_file_is_followed_for_a_while_under_any_name(following):
    following.add("app.log", 1)
    following.add("app-2.log", 99)
    following.start("app.log")
    assert following.read() == [1]
    os.rename("app.log", "yesterday")
    following.add("yesterday", 2)
    assert following.read() == [2]
    following.add("yesterday", 3)
    following.add("app.log", 4)
    assert following.read() == [3, 4]
    following.add("yesterday", 5)
    following.start("app.log")
    assert following.read() == [5]


def test_copy_that_is_made_before_the_log_is_emptied_is_not_read_as_new(following):
    following.add("app.log", 1, 2)
    following.start("app.log*")
    assert following.read() == [1, 2]
    shutil.copy("app.log", "app.log.1")
    assert following.read(0.25) == []
    os.truncate("app.log", 0)
    following.add("app.log", 3)
    assert following.read() == [3]


def test_half_a_line_waits_and_is_mentioned_only_if_it_stays(following, monkeypatch):
    monkeypatch.setattr(resumed_file, "time_ns", lambda: 10**18 + int((following.now + 2) * 1e9))
    following.add("app.csv", "other,")
    following.start("app.csv")
    assert following.read() == []
    following.add("app.csv", "n\nx,1\nx,2")
    assert following.read() == [1]
    following.add("app.csv", "3\nx,4")
    assert (following.read(), following.said) == ([23], [])
    assert following.read(6) == [] and "app.csv:4" in following.said[0]


def test_files_that_come_later_are_read_and_an_emptied_one_starts_again(following):
    following.start("*.jsonl")
    assert following.read() == [] and "No file matches" in following.said[0]
    following.add("a.jsonl", 1, 2)
    assert following.read() == [1, 2]
    os.truncate("a.jsonl", 0)
    following.add("a.jsonl", 3)
    assert following.read() == [3] and "read from its start" in following.said[1]


def test_tables_file_is_compared_once_it_has_stopped_changing(following):
    following.add("t.csv", "k,n\na,1\nb,2\nc,3\n")
    following.start("t.csv", TABLE)
    assert following.read() == [1, 2, 3]
    os.truncate("t.csv", 0)
    following.add("t.csv", "k,n\na,1\n")
    assert following.read(0.25) == []
    following.add("t.csv", "b,5\n")
    assert following.read() == [None, 5]


def test_file_that_cannot_be_read_is_tried_again_once_it_is_mended(following):
    following.add("a.csv", "other,more\n1,2\n")
    following.start("a.csv")
    assert following.read(130) == []
    assert "the columns are N" in following.source.fault("a.csv") and len(following.said) == 1
    os.truncate("a.csv", 0)
    following.add("a.csv", "n\n1\n")
    assert following.read() == [1]
    assert following.source.fault("a.csv") is None and "read again" in following.said[-1]


@pytest.mark.parametrize("comes_later", [False, True])
@pytest.mark.parametrize("faulty", ["a.csv", "m.csv", "z.csv", "a.csv.gz"])
def test_file_that_cannot_be_read_holds_up_no_other(following, faulty, comes_later):
    def damage():
        with open(faulty, "ab") as file:
            file.write(b"\x1f\x8bnot gzip" if faulty.endswith(".gz") else b"other,more\n1,2\n")

    for name, n in ("b.csv", 1), ("y.csv", 2):
        following.add(name, f"n\n{n}\n")
    if not comes_later:
        damage()
    following.start("*.csv*")
    assert following.read() == [1, 2]
    for n in 3, 5:
        damage()
        following.add("b.csv", f"{n}\n")
        following.add("y.csv", f"{n + 1}\n")
        assert following.read() == [n, n + 1]
    assert faulty in following.source.fault("*.csv*") and not following.source.is_behind()
    os.remove(faulty)
    assert following.read() == [] and following.source.fault("*.csv*") is None


def test_log_goes_on_when_its_unreadable_file_is_rotated_away(following):
    following.add("app.log", 1)
    following.start("app.log")
    assert following.read() == [1]
    os.rename("app.log", "app.log.2")
    (following.folder / "app.log.1.gz").write_bytes(b"\x1f\x8bnot gzip")
    following.add("app.log.2", 2)
    following.add("app.log", 3)
    assert following.read() == [2, 3]
    following.add("app.log", 4)
    assert following.read() == [4] and "app.log.1.gz" in following.source.fault("app.log")


def test_table_keeps_its_rows_while_one_of_its_files_cannot_be_read(following):
    following.add("a.csv", "k,n\na,1\n")
    following.add("b.csv", "k,n\nb,2\n")
    following.start("*.csv", TABLE)
    assert following.read() == [1, 2]
    (following.folder / "a.csv").write_text("other,more\n1,2\n")
    assert following.read(3) == [] and "a.csv" in following.source.fault("*.csv")
    (following.folder / "a.csv").write_text("k,n\na,3\n")
    assert following.read(3) == [3] and following.source.fault("*.csv") is None


SIGNALS = """CREATE STREAM r (device STRING KEY, signal STRING, value DOUBLE)
    WITH (kafka_topic='r', value_format='SIGNALS');"""


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", '{{"device": "press", "ts": {ts}, "a": {n}, "b": {{"c": -{n}}}}}\n'),
        ("", "press a={n},b=-{n} {ts}000000000\n"),
        ("time,device,a,b\n", "{ts},press,{n},-{n}\n"),
        ("time;a;b\n", "{ts};{n},0;-{n},0\n"),
    ],
)
def test_signals_are_read_once_through_half_lines_rotations_and_restarts(following, header, line):
    rng, read = random.Random(line), []
    following.column = "VALUE"
    following.add("app.log", header)
    following.start("app.log", SIGNALS)
    for n in range(1, 25):
        text = line.format(n=n, ts=1_780_000_000 + n)
        cut = rng.randrange(len(text) - 1)
        for part in text[:cut], text[cut:]:
            following.add("app.log", part)
            read += following.read()
        if n % 5 == 0:
            following.rotate(rng.choice(["rename", "copy", "compress"]))
            following.add("app.log", header)
        if n % 7 == 0:
            following.start("app.log")
    assert read == [each for n in range(1, 25) for each in (n, -n)]
    assert following.db.skipped == {}


def test_offsets_of_files_that_are_long_gone_are_dropped(following, monkeypatch):
    monkeypatch.setattr(forgetting, "KEPT", 2)
    following.add("kept.jsonl", 100)
    following.start("*.jsonl")
    assert following.read() == [100]
    for n in range(9):
        following.now += forgetting.CHECK_EVERY_SECONDS
        following.add(f"{n}.jsonl", n)
        assert following.read() == [n]
        os.remove(f"{n}.jsonl")
    following.add("kept.jsonl", 101)
    assert following.read() == [101]
    with following.db.engine.transaction() as engine:
        paths = [it.path for it in stored_offsets(engine.backend.metadata, "r").values()]
    assert sorted(os.path.basename(it)[0] for it in paths) == ["5", "6", "7", "8", "k"]


def test_output_that_the_glob_would_match_is_refused(following):
    with pytest.raises(UsageError, match="would also be read"):
        following.start("*.jsonl", outputs=["out.jsonl"])


@pytest.mark.slow
@pytest.mark.parametrize("data", ["", "--data d"])
def test_run_follows_until_it_is_stopped(folder, data):
    folder.write("app.log", [{"n": 1}])
    process = folder.start(
        f"{STREAM} SELECT n FROM r EMIT CHANGES;", f"{data} --follow --input app.log"
    )
    assert folder.next_row(process) == {"N": 1}
    with (folder.path / "app.log").open("a") as file:
        (folder.path / "app.log").rename(folder.path / "app.log.1")
        file.write(json.dumps({"n": 2}) + "\n")
    folder.write("app.log", [{"n": 3}])
    assert [folder.next_row(process)["N"] for _ in range(2)] == [2, 3]
    process.send_signal(signal.SIGTERM)
    assert (process.communicate(timeout=30), process.returncode) == ((b"", b""), 0)
