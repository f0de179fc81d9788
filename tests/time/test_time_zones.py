"""TIMEZONE and OFFSET, around the moments when clocks change."""

import pytest

from tests.time.cases import DAY, HOUR, MINUTE, Case, at, check, flat, play
from tests.time.window_cases import inserts, readings, stream, window_case, window_query
from tests.time.window_models import Window

CHANGES = [
    ("Europe/Berlin", "2026-03-29T01:00Z"),
    ("Europe/Berlin", "2026-10-25T01:00Z"),
    ("America/St_Johns", "2026-11-01T04:30Z"),  # Half an hour off UTC's hours.
    ("Australia/Lord_Howe", "2026-04-04T15:00Z"),  # Its clocks move by half an hour.
    ("Australia/Lord_Howe", "2026-10-03T15:30Z"),
    ("America/Havana", "2026-03-08T05:00Z"),  # This day has no midnight,
    ("America/Havana", "2026-11-01T05:00Z"),  # and this one has two.
    ("Pacific/Apia", "2011-12-30T10:00Z"),  # A whole day was left out.
    ("Asia/Kathmandu", "2026-03-02T00:00Z"),
]
TUMBLING = [(size, None) for size in (15 * MINUTE, 30 * MINUTE, HOUR, 2 * HOUR, 8 * HOUR, DAY)]
HOPPING = [
    (HOUR, 30 * MINUTE),
    (3 * HOUR, HOUR),
    (6 * HOUR, 2 * HOUR),
    (DAY, 6 * HOUR),
    (2 * DAY, DAY),
]


@pytest.mark.parametrize(("zone", "change"), CHANGES)
@pytest.mark.parametrize("kind", ["TUMBLING", "HOPPING"])
@pytest.mark.slow
def test_windows_follow_the_wall_clock(randoms, zone, change, kind):
    for random in randoms:
        size_ms, advance_ms = random.choice(TUMBLING if kind == "TUMBLING" else HOPPING)
        window = Window(
            kind,
            size_ms,
            advance_ms,
            grace_ms=random.choice([0, HOUR, size_ms]),
            final=random.random() < 0.5,
            offset_ms=random.choice([0, 0, 150 * MINUTE, 6 * HOUR]),
            zone=zone,
            fill_ms=random.choice([None, None, 2 * size_ms]),
            per_key=size_ms < DAY and random.random() < 0.3,
        )
        unit_ms = (advance_ms or size_ms) // 12
        rows = readings(random, 25, "ab", at(change) - 40 * unit_ms, unit_ms)
        check(window_case(random, window, ["COUNT(*)", "SUM(v)"], rows))


@pytest.mark.parametrize(
    ("size_ms", "offset_ms", "time", "start", "end"),
    [
        (DAY, 0, "03-29T12:00", "03-28T23:00", "03-29T22:00"),
        (DAY, 0, "10-25T12:00", "10-24T22:00", "10-25T23:00"),
        (HOUR, 0, "10-25T00:30", "10-25T00:00", "10-25T01:00"),
        (HOUR, 0, "10-25T01:30", "10-25T01:00", "10-25T02:00"),
        (8 * HOUR, 6 * HOUR, "03-29T02:00", "03-28T21:00", "03-29T04:00"),
        (8 * HOUR, 6 * HOUR, "10-25T02:00", "10-24T20:00", "10-25T05:00"),
    ],
    ids=["short day", "long day", "first 02:30", "second 02:30", "short night", "long night"],
)
def test_berlin(size_ms, offset_ms, time, start, end):
    window = Window("TUMBLING", size_ms, offset_ms=offset_ms, zone="Europe/Berlin")
    steps = inserts([{"dev": "a", "ts": at(f"2026-{time}Z"), "v": 1}])
    given, _ = play(Case(stream(), window_query(window, ["COUNT(*)"]), steps))
    assert flat(given) == [
        {"DEV": "a", "WS": at(f"2026-{start}Z"), "WE": at(f"2026-{end}Z"), "A0": 1}
    ]
