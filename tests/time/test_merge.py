"""The merge by event time."""

import random
from itertools import accumulate, chain

import pytest

from tailrace.connectors.file import input_file
from tailrace.dataflow.merge import merged_order, take_ready
from tailrace.operators.base import FOREVER
from tests.time.runs import run, write


class Arriving:
    """An input whose rows arrive a few at a time. A row is its watermark, input and place."""

    def __init__(self, rows):
        self.coming, self.waiting, self.bound_ms = rows, [], -1

    def arrive(self, count):
        self.waiting += self.coming[:count]
        self.bound_ms = self.coming[count - 1][0] if count < len(self.coming) else FOREVER
        self.coming = self.coming[count:]

    def take(self, limit_ms):
        taken = [row for row in self.waiting if row[0] <= limit_ms]
        del self.waiting[: len(taken)]
        return taken


@pytest.mark.parametrize("seed", range(50))
def test_order_does_not_depend_on_how_rows_arrive(seed):
    rng = random.Random(seed)
    times = [[n // 3 + rng.randrange(4) for n in range(rng.randrange(40))] for _ in range(4)]
    rows = [
        [(watermark, number, place) for place, watermark in enumerate(accumulate(own, max))]
        for number, own in enumerate(times)
    ]
    inputs, merged, lowest_ms = list(map(Arriving, rows)), [], -1
    while lowest_ms < FOREVER:
        rng.choice(inputs).arrive(rng.randint(1, 5))
        ready, lowest_ms = take_ready(inputs)
        taken = list(chain(*ready))
        merged += (taken[index] for index in merged_order([row[0] for row in taken]))
    assert merged == sorted(chain(*rows))


@pytest.mark.parametrize("files", [2, 3])
@pytest.mark.parametrize("seed", range(10))
def test_files_are_read_in_the_order_of_their_watermarks(tmp_path, monkeypatch, seed, files):
    """Two files have a loop of their own, which a NaN makes them leave for a batch."""
    monkeypatch.setattr(input_file, "BLOCK_BYTES", 100)
    rng, expected, bad, paths = random.Random(seed), [], set(), []
    for file in range(files):
        rows, watermark = [], -1
        for place in range(rng.randrange(1, 60)):
            time_ms = rng.choices(
                [10**12 + place // 2 + rng.randrange(5), None, 10**14], [20, 1, 1]
            )[0]
            value = rng.choices([1.0, float("nan")], [30, 1])[0]
            rows.append({"ts": time_ms, "file": file, "place": place, "v": value})
            watermark = max(watermark, time_ms if time_ms and time_ms < 10**14 else -1)
            if time_ms is None:
                bad.add(f"{file}.jsonl:{place + 1}")
            else:
                expected.append((watermark, file, place))
        paths.append(write(tmp_path / f"{file}.jsonl", rows))
    script = """
        CREATE STREAM s (ts BIGINT, file INT, place INT, v DOUBLE)
          WITH (kafka_topic='s', value_format='JSON', timestamp='ts');
        SELECT file, place, v FROM s EMIT CHANGES;"""
    result = run(tmp_path, script, [f"s={path}" for path in paths])
    assert [(row["FILE"], row["PLACE"]) for row in result.rows] == [e[1:] for e in sorted(expected)]
    logged = {each["position"] for each in result.skips if "no usable time" in each["message"]}
    assert {position.rpartition("/")[2] for position in logged} == bad
