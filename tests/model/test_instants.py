import random
from datetime import UTC, date, datetime, timedelta

import msgspec
import pytest

from tailrace.model.instants import (
    calendar_date,
    epoch_day,
    find_zone,
    local_to_instant,
    parse_iso,
    parse_partial_iso,
    zone_at,
)

HOUR_MS = 3_600_000
MARCH_2 = 1_772_409_600_000
TEN_15 = MARCH_2 + 10 * HOUR_MS + 15 * 60_000


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-03-02T10:15:00Z", TEN_15),
        ("2026-03-02t10:15:00z", TEN_15),
        ("2026-03-02 10:15:00", TEN_15),
        ("2026-03-02T10:15", TEN_15),
        ("  2026-03-02T10:15:00Z\n", TEN_15),
        ("2026-03-02T19:15:00+0900", TEN_15),
        ("2026-03-02 19:15:00 +09", TEN_15),
        ("2026-03-02 10:15:00 UTC", TEN_15),
        ("20260302T101500Z", TEN_15),
        ("2026-03-02T10:15:00,25", TEN_15 + 250),
        ("2026-03-02T10:15:00.123999", TEN_15 + 123),
        ("2026-03-02", MARCH_2),
        ("2026-03-01T24:00:00", MARCH_2),
        ("1969-12-31T23:59:59.9995Z", -1),
    ],
)
def test_iso_8601_is_read_in_its_many_spellings(text, expected):
    assert parse_iso(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("", "soon", "2026", "2026-03", "1772445600", "2026-0302", "2026-02-30", "\ud800"),
        *("2026-03-02T25:00", "2026-03-02T10:15+25", "9999-12-31T24:00", "2026-03-02T10:15Zulu"),
    ],
)
def test_other_text_is_refused_and_quoted(text):
    with pytest.raises(ValueError, match="time") as refusal:
        parse_iso(text)
    assert repr(text) in str(refusal.value)


def test_every_spelling_agrees_with_the_json_decoder_to_the_millisecond():
    r = random.Random(1)
    for _ in range(2000):
        clock = datetime(1900, 1, 1) + timedelta(seconds=r.randrange(10**10))
        fraction = "".join(r.choices("0459999999", k=r.randint(1, 12)))
        text = f"{clock.isoformat()}.{fraction}{r.choice(['Z', '+05:45', '-11:00'])}"
        decoded = msgspec.json.decode(f'"{text}"', type=datetime)
        expected = (decoded - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(milliseconds=1)
        assert parse_iso(text) == parse_iso(text.replace(".", ",")) == expected, text


def test_a_zone_applies_only_to_text_with_no_offset():
    assert parse_iso("2026-03-02T19:15:00", "Asia/Seoul") == TEN_15
    assert parse_iso("2026-03-02T10:15:00Z", "Asia/Seoul") == TEN_15


@pytest.mark.parametrize(
    ("local", "instant"),
    [("2026-03-29T02:30", "2026-03-29T03:30+02"), ("2026-10-25T02:30", "2026-10-25T02:30+02")],
)
def test_a_skipped_time_moves_forward_and_a_repeated_one_is_the_earlier(local, instant):
    assert parse_iso(local, "Europe/Berlin") == parse_iso(instant)
    assert local_to_instant(parse_iso(local), find_zone("Europe/Berlin")) == parse_iso(instant)


@pytest.mark.parametrize(
    ("text", "whole"),
    [
        ("2026", "2026-01-01"),
        ("2026-03", "2026-03-01"),
        ("2026-03-02T", "2026-03-02"),
        ("2026-03-02T10", "2026-03-02T10:00:00"),
        ("2026-03-02T10+0100", "2026-03-02T09:00:00"),
    ],
)
def test_a_partial_time_is_the_first_instant_it_covers(text, whole):
    assert parse_partial_iso(text) == parse_iso(whole)


@pytest.mark.parametrize(
    ("name", "hours"),
    [
        *[("Z", 0), ("utc", 0), ("GMT", 0), ("+9", 9), ("+0900", 9), ("-03:30", -3.5)],
        *[("UTC+2", 2), ("GMT-08:00", -8), ("Asia/Seoul", 9), ("KST", 9), ("PDT", -8)],
    ],
)
def test_a_zone_is_a_name_or_an_offset(name, hours):
    assert zone_at(MARCH_2, find_zone(name))[0] == hours * HOUR_MS


@pytest.mark.parametrize("name", ["", "Asia", "Asia/Soul", "+19", "+09:60", "zone.tab", "a/../b"])
def test_an_unknown_zone_is_refused_by_name(name):
    with pytest.raises(ValueError, match=r"zone|offset") as refusal:
        find_zone(name)
    assert repr(name) in str(refusal.value)


def test_the_calendar_goes_on_past_the_years_that_python_knows():
    r = random.Random(2)
    for days in [r.randint(-(2**31), 2**31) for _ in range(500)]:
        assert epoch_day(*calendar_date(days)) == days
    assert epoch_day(2024, 2, 29) == (date(2024, 2, 29) - date(1970, 1, 1)).days
    assert zone_at(2**62, find_zone("Asia/Seoul")) == (9 * HOUR_MS, "KST")


@pytest.mark.parametrize("name", ["Europe/Berlin", "Australia/Lord_Howe", "Pacific/Apia"])
def test_offsets_are_right_at_every_hour_around_changes_of_the_clocks(name):
    zone = find_zone(name)
    for hours in range(365 * 24):
        local = datetime(2011, 1, 2, 0, 15) + timedelta(hours=hours)
        ms = parse_iso(local.isoformat())
        assert local_to_instant(ms, zone) == local.replace(tzinfo=zone).timestamp() * 1000
        offset = datetime.fromtimestamp(ms // 1000, zone).utcoffset()
        assert zone_at(ms, zone)[0] == offset.total_seconds() * 1000
