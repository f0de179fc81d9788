"""What the pages of `tailrace watch` are given to draw."""

import time
from urllib.parse import quote

import pytest
from servers.watching import DAY, HOUR, MINUTE, SECOND, Watching

import tailrace

pytestmark = pytest.mark.slow

NOW = int(time.time()) * 1000
T0 = NOW - NOW % DAY - 2 * DAY
OLD = T0 - 400 * DAY
PEAK = T0 + 100 * MINUTE + 10 * SECOND
ODD = "<b>it's ${x}`ü</b>"


def readings():
    for at in range(T0, T0 + 4 * HOUR, 10 * SECOND):
        is_out = T0 + 2 * HOUR + 2 * MINUTE <= at < T0 + 2 * HOUR + 20 * MINUTE
        if not is_out:
            yield "press", "temp", at, 900.0 if at == PEAK else 20.0
    for minutes, value in (0, 5.0), (7, 6.0), (200, 7.0):
        yield "valve", "position", T0 + minutes * MINUTE, value
        yield "valve", "open", T0 + minutes * MINUTE, value == 6
        yield "valve", "mode", T0 + minutes * MINUTE, f"mode {value:g}"
    for hour in range(24 * 20):
        yield ODD, ODD, OLD + hour * HOUR, float(hour)


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    with Watching(tmp_path_factory.mktemp("watch"), list(readings())) as started:
        yield started


def series(plant, device, signal, from_ms, to_ms, pixels=500):
    asked = {"signals": [[device, signal]], "from_ms": from_ms, "to_ms": to_ms, "pixels": pixels}
    reply = plant.ask("series", **asked)["series"]
    return reply, reply["tracks"][0]


@pytest.mark.parametrize(
    ("reach_ms", "window_ms"),
    [(MINUTE, 0), (6 * HOUR, 0), (3 * DAY, 5 * MINUTE), (180 * DAY, HOUR)],
)
def test_a_zoom_loads_finer_rows_and_the_peak_is_in_each(plant, reach_ms, window_ms):
    reply, track = series(plant, "press", "temp", PEAK - reach_ms, PEAK + reach_ms)
    assert reply["window_ms"] == window_ms
    (peak,) = [point for point in track["points"] if point[-1] == 900]
    assert peak[0] <= PEAK <= peak[0] + reply["bucket_ms"]
    with plant.open(f"/sql?format=csv&q={quote(reply['sql'])}") as download:
        assert download.read().decode().count(",900.0") == 1


def test_a_partial_bucket_and_a_gap_are_marked_and_a_backlog_heals_both(tmp_path):
    with Watching(tmp_path, [it for it in readings() if it[0] == "press"]) as plant:
        asked, start = ("press", "temp", T0, T0 + 30 * HOUR), T0 + 2 * HOUR
        assert series(plant, *asked)[1]["shortfalls"][:2] == [
            [start, start + 5 * MINUTE, 12, 30],
            [start + 5 * MINUTE, start + 20 * MINUTE, 0, 90],
        ]
        assert series(plant, *asked, pixels=10)[1]["shortfalls"][0][2:] == [972, 1080]
        for at in range(start + 2 * MINUTE, start + 20 * MINUTE, 10 * SECOND):
            plant.send("press", "temp", at, 20.0)
        (after_the_last_value,) = series(plant, *asked)[1]["shortfalls"]
        assert after_the_last_value[0] == T0 + 4 * HOUR


@pytest.mark.parametrize("from_minutes", [8, 30, 150])
def test_a_signal_that_reports_on_change_holds_its_value_from_before(plant, from_minutes):
    from_ms = T0 + from_minutes * MINUTE
    reply = plant.ask("series", device="valve", from_ms=from_ms, to_ms=from_ms + MINUTE)
    mode, is_open, position = reply["series"]["tracks"]
    assert (position["points"], position["gap_ms"]) == ([[from_ms, 6]], None)
    assert mode["bands"] == [[from_ms, from_ms + MINUTE, "mode 6", False]]
    assert is_open["bands"] == [[from_ms, from_ms + MINUTE, "ON", False]]


def test_buckets_of_such_a_signal_have_no_gap(plant):
    reply = plant.ask("series", device="valve", from_ms=T0, to_ms=T0 + 30 * HOUR)["series"]
    mode, is_open, position = reply["tracks"]
    assert [point[1] for point in position["points"][:42]] == [5] + [6] * 39 + [7] * 2
    assert [band[2] for band in is_open["bands"]] == ["OFF", "ON", "OFF"]
    assert [band[2] for band in mode["bands"]] == ["mode 5", "mode 6", "mode 7"]
    assert position["shortfalls"] == mode["points"] == []


def test_the_charts_of_the_stream_itself_keep_signals_apart(plant):
    question = quote('{"source": "SIGNALS"}')
    assert plant.call(f"/charts/series?q={question}")[1]["by"] == ["DEVICE", "SIGNAL"]


def test_old_data_opens_at_its_own_range(plant):
    reply = plant.ask("series", device=ODD)
    series, newest_ms = reply["series"], OLD + 479 * HOUR
    assert OLD - DAY < series["from_ms"] < OLD < newest_ms < series["to_ms"] < newest_ms + DAY
    assert len(series["tracks"][0]["points"]) == 480
    assert reply["statuses"][0]["state"] == "silent"


def test_rollups_stand_in_for_raw_values_that_are_gone(tmp_path):
    start, clock = T0 - 20 * DAY, [T0 - 19 * DAY]
    plant = Watching(
        tmp_path, [("a", "b", start + n * SECOND, 1.0) for n in range(1000)], clock=lambda: clock[0]
    )
    with tailrace.connect(plant.data, clock=lambda: clock[0]) as db:
        for _ in range(9):
            clock[0] += DAY
            db.tick()
        assert db.query("SELECT * FROM signals") == []
    with plant:
        reply, track = series(plant, "a", "b", start + MINUTE, start + 2 * MINUTE)
    assert (reply["window_ms"], track["points"]) == (5 * MINUTE, [[start, 1, 1, 1]])
