"""A folder that the first release's commands wrote goes on where they stopped.

Offsets name files and brokers by their address, so no fixture could hold them. The release is taken
from this repository's history, and the tests are skipped where that is absent.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from driver.test_mqtt import broker, publish
from factory.plant import encoded, steady
from servers.process import wait_until

__all__ = ["broker"]

pytestmark = pytest.mark.slow

ROOT, FIRST_RELEASE = Path(__file__).parents[2], "85ba0fa"
COUNTS = """CREATE STREAM r (k STRING KEY, ts BIGINT)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');
SELECT k, WINDOWSTART AS ts, COUNT(*) AS n FROM r
  WINDOW TUMBLING (SIZE 10 MILLISECONDS, GRACE PERIOD 0 SECONDS) GROUP BY k EMIT FINAL;"""


class Release:
    def __init__(self, tree, folder):
        self._options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(tree / "src")}}

    def start(self, arguments):
        return subprocess.Popen(self._command(arguments), **self._options)

    def call(self, arguments):
        return subprocess.check_output(self._command(arguments), timeout=120, **self._options)

    def _command(self, arguments):
        return [sys.executable, "-m", "tailrace", *arguments.split(), "--data", "data"]


@pytest.fixture
def releases(tmp_path):
    source = subprocess.run(["git", "archive", FIRST_RELEASE, "src"], cwd=ROOT, capture_output=True)
    if source.returncode:
        pytest.skip("The first release is not in the history.")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=source.stdout, check=True)
    (tmp_path / "counts.sql").write_text(COUNTS)
    return Release(tmp_path, tmp_path), Release(ROOT, tmp_path)


def readings(*times):
    return [{"k": "a", "ts": each} for each in times]


def counts(path):
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [(row["TS"], row["N"]) for row in map(json.loads, lines)]


def test_input_and_output_files_go_on_from_their_offsets(releases, tmp_path):
    for release, times in zip(releases, [range(25), range(25, 41)], strict=True):
        with (tmp_path / "in.jsonl").open("a") as file:
            file.writelines(f"{json.dumps(each)}\n" for each in readings(*times))
        release.call("run counts.sql --input in.jsonl --output out.jsonl")
        assert counts(tmp_path / "out.jsonl") == [(n, 10) for n in range(0, times[-1] - 9, 10)]


def test_csv_output_keeps_its_numeric_times_until_it_is_moved_away(releases, tmp_path):
    def run(release, time):
        with (tmp_path / "in.jsonl").open("a") as file:
            file.writelines(f"{json.dumps(each)}\n" for each in readings(time, time + 10))
        release.call("run counts.sql --input in.jsonl --output out.csv")
        return [line.split(",")[1] for line in (tmp_path / "out.csv").read_text().split()]

    first, current = releases
    assert run(first, 0) == ["TS", "0"]
    assert run(current, 10) == ["TS", "0", "10"]
    assert run(current, 20) == ["TS", "0", "10", "20"]
    (tmp_path / "out.csv").unlink()
    run(current, 30)
    assert run(current, 40) == ["TS", "1970-01-01T00:00:00.030Z", "1970-01-01T00:00:00.040Z"]


def test_mqtt_session_goes_on_with_what_came_meanwhile(releases, tmp_path, broker):
    arguments, out = f"run counts.sql --input {broker.url('in/#')} --output out.jsonl", []
    for release, times in zip(releases, [range(21), range(25, 41)], strict=True):
        process = release.start(arguments)
        try:
            wait_until(lambda: " in/#" in broker.log(), 60)
            publish(broker, *readings(*times))
            out += [(times[-1] - 20, 10), (times[-1] - 10, 10)]
            wait_until(lambda out=out: len(counts(tmp_path / "out.jsonl")) >= len(out), 60)
        finally:
            process.terminate()
            process.wait()
        assert counts(tmp_path / "out.jsonl") == out
        publish(broker, *readings(21, 22, 23, 24))


def test_factory_keeps_its_items_and_objects(releases, tmp_path):
    old, new = releases
    (tmp_path / "in.jsonl").write_bytes(b"\n".join(encoded(*(it for _, it in steady(0, 330)))))
    old.call("factory replay in.jsonl")
    found = []
    for name, release in ("old", old), ("new", new):
        release.call(f"factory export {name}")
        files = (path for path in (tmp_path / name).rglob("*") if path.is_file())
        objects = {path.relative_to(tmp_path / name): path.read_bytes() for path in files}
        items = [release.call(f"factory show {kind}") for kind in ("latest", "history", "graph")]
        assert objects and all(items)
        found.append((objects, items))
    assert found[0] == found[1]
