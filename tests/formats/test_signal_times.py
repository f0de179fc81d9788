from datetime import UTC, datetime

import pytest
from formats.unpacked import NOW, Signals

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000


def local(time_ms):
    return datetime.fromtimestamp(time_ms / 1000, UTC).strftime("%Y-%m-%dT%H:%M:%S")


@pytest.mark.parametrize("age", [-5000, 0, 3 * HOUR, 40 * DAY, 3000 * DAY])
def test_time_in_any_unit_is_kept_however_old_the_backlog(age):
    signals, ms = Signals(), NOW - age
    forms = [ms // 1000, ms / 1000, ms, ms * 1000, ms * 10**6, str(ms), f"{ms // 1000}.0"]
    forms += [f"{local(ms)}Z", f"{local(ms + 2 * HOUR)}+02:00", f"{local(ms)}+0000"]
    assert [signals.time(each) for each in forms] == [ms] * len(forms)


@pytest.mark.parametrize(
    "time",
    [0, -1, 86_400, 123_456_789, 946_684_800, NOW + HOUR, 2**64, 1e300, "1970-01-01T00:00:09",
     "2000-01-01T00:00:00Z", "2106-02-07T06:28:15", "0001-01-01T00:00:00Z", "12:99", True],
)  # fmt: skip
def test_plainly_wrong_clock_is_timed_by_arrival(time):
    assert Signals().time(time) == "wrong clock"


@pytest.mark.parametrize(
    "text",
    ["2026-05-28 20:26:40 UTC", "2026-05-28 20:26:40 +0000 UTC", "2026/05/28 22:26:40",
     "28.5.2026 22:26:40", "Thu, 28 May 2026 20:26:40 GMT", "2026-05-28 22:26:40.000"],
)  # fmt: skip
def test_other_usual_texts_are_read(text):
    assert Signals().time(text, NOW + 1) == NOW


def test_stream_may_say_how_its_times_are_written():
    assert Signals().time("05/28/2026 20:26:40") == "wrong clock"
    signals = Signals(", timestamp_format='MM/dd/yyyy HH:mm:ss'")
    assert signals.time("05/28/2026 20:26:40") == NOW


def test_null_time_is_no_clock():
    assert Signals().time(None) == "no clock"


def test_uptime_in_milliseconds_stays_wrong_when_it_comes_to_look_like_seconds():
    signals = Signals()
    uptimes = range(900_000_000, 2_000_000_000, 5_000_000)
    assert {signals.time(up, NOW + up) for up in uptimes if not 1.78e9 <= up < 1.79e9} == {
        "wrong clock"
    }
    assert signals.time(NOW // 1000, NOW + 30 * DAY) == NOW


def test_short_name_is_a_signal_unless_it_holds_a_time():
    assert Signals().rows("a", {"t": 21.5}) == [("a", "t", 21.5, None, "no clock", None)]
    assert Signals().rows("a", {"t": NOW, "x": 1}) == [("a", "x", 1, None, None, NOW)]


@pytest.mark.parametrize("offset", [0, HOUR, -8 * HOUR, 345 * MINUTE, 13 * HOUR])
def test_local_time_shows_its_zone_and_a_later_backlog_is_placed_by_it(offset):
    signals = Signals()
    assert signals.time(local(NOW - 2000 + offset)) == NOW - 2000
    backlog = range(NOW, NOW + 6 * HOUR, MINUTE)
    times = [signals.time(local(each + offset), NOW + 6 * HOUR) for each in backlog]
    assert times == list(backlog)


@pytest.mark.parametrize("change", [HOUR, -HOUR])
def test_local_time_follows_summer_time(change):
    signals, instants = Signals(), range(NOW, NOW + 2 * HOUR, 5 * MINUTE)
    times = [signals.time(local(t + HOUR + change * (t > NOW + HOUR)), t) for t in instants]
    assert times == list(instants)


def test_local_time_that_shows_no_zone_is_utc_unless_the_stream_names_one():
    assert Signals().time(local(NOW - 3 * DAY)) == NOW - 3 * DAY
    berlin = Signals(", timestamp_zone='Europe/Berlin'")
    assert berlin.time(local(NOW - 3 * DAY)) == NOW - 3 * DAY - 2 * HOUR
