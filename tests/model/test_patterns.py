import random
from datetime import datetime

import pytest

from tailrace.model.instants import find_zone, parse_iso
from tailrace.model.patterns import compile_pattern

SUMMER_EVENING = parse_iso("2026-07-05T21:04:09.087-07:00")
ZONES = ["UTC", "+05:45", "Asia/Seoul", "America/Los_Angeles", "Europe/Berlin"]


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("y yy yyyy uuuu G GGGG", "2026 26 2026 2026 AD Anno Domini"),
        ("M MM MMM MMMM MMMMM LLL", "7 07 Jul July J Jul"),
        ("d dd D E EEEE e", "5 05 186 Sun Sunday 1"),
        ("Q QQ QQQ QQQQ YYYY-ww W", "3 03 Q3 3rd quarter 2026-28 2"),
        ("H k K hh a m ss", "21 21 9 09 PM 4 09"),
        ("S SSS SSSSSS n A", "0 087 087000 87000000 75849087"),
        ("X XX XXX x Z ZZZZ ZZZZZ", "-07 -0700 -07:00 -07 -0700 GMT-07:00 -07:00"),
        ("O z zzzz VV", "GMT-7 PDT Pacific Daylight Time America/Los_Angeles"),
        ("h 'o''clock' '' '{x}%\"\\' [mm]", "9 o'clock ' {x}%\"\\ 04"),
        ("", ""),
    ],
)
def test_each_letter_is_written_as_java_writes_it(pattern, text):
    assert compile_pattern(pattern).format(SUMMER_EVENING, "America/Los_Angeles") == text


def test_with_no_zone_times_are_written_in_utc():
    pattern = compile_pattern("yyyy-MM-dd kk:mm X x Z O z")
    assert pattern.format(0) == "1970-01-01 24:00 Z +00 +0000 GMT UTC"
    assert pattern.format(-1).startswith("1969-12-31 23:59")
    assert pattern.format(10**15).startswith("+33658-09-27")


@pytest.mark.parametrize(
    ("pattern", "text", "instant"),
    [
        ("dd-MMM-yy", "05-jUL-99", "2099-07-05"),
        ("MMMM yyyy", "July 2026", "2026-07-01"),
        ("HH:mm", "09:30", "1970-01-01T09:30"),
        ("hh:mm a", "12:30 am", "1970-01-01T00:30"),
        ("yyyyMMddHmm", "20260705930", "2026-07-05T09:30"),
        ("yyyy-DDD", "2024-366", "2024-12-31"),
        ("yyyy QQQ", "2026 Q3", "2026-07-01"),
        ("YYYY-ww", "2026-28", "2026-07-05"),
        ("YYYY-MM-dd", "2026-12-31", "2026-12-31"),
        ("yyyy-MM-dd", "2026-02-31", "2026-02-28"),
        ("yyyy-MM-dd HH:mm", "2026-07-05 24:00", "2026-07-06"),
        ("yyyy-MM-dd[ HH[:mm]][X]", "2026-07-05 09+02", "2026-07-05T07:00"),
        ("[yyyy-MM-dd][dd/MM/yyyy]", "05/07/2026", "2026-07-05"),
        ("ss.SSSSSSSSS", "01.999999999", "1970-01-01T00:00:01.999"),
        ("yyyy-MM-dd HH:mm z", "2026-11-01 01:30 PDT", "2026-11-01T01:30-07"),
        ("yyyy-MM-dd HH:mm z", "2026-11-01 01:30 PST", "2026-11-01T01:30-08"),
    ],
)
def test_text_is_read_in_any_case_and_missing_fields_are_the_epochs(pattern, text, instant):
    assert compile_pattern(pattern).parse(text) == parse_iso(instant)


@pytest.mark.parametrize(
    ("pattern", "text", "cause"),
    [
        ("yyyy-MM-dd", "2026-7-5", "does not fit the time pattern 'yyyy-MM-dd'"),
        ("yyyy-MM-dd", "2026-07-05 x", "does not fit"),
        ("yyyy-MM-dd", "2026-13-01", "month must be from 1 to 12"),
        ("yyyy-DDD", "2026-366", "day of the year"),
        ("EEE yyyy-MM-dd", "Mon 2026-07-05", "day of the week"),
        ("HH:mm:ss", "24:00:01", "past 24:00"),
        ("HH a", "09 PM", "not PM"),
        ("MM MMM", "06 Jul", "two values"),
        ("HH VV", "09 Asia/Soul", "no time zone"),
    ],
)
def test_text_that_does_not_fit_is_refused_with_its_cause(pattern, text, cause):
    with pytest.raises(ValueError, match=cause):
        compile_pattern(pattern).parse(text)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("yyyy-MM-ddTHH", "character 11: T is no pattern letter"),
        ("HH 'h", "never closed"),
        ("HHH", "but HH is"),
        ("HH]", "closes no section"),
        ("HH#", "reserved"),
        ("[" * 50, "nest"),
    ],
)
def test_a_wrong_pattern_is_refused_with_its_cause(pattern, cause):
    with pytest.raises(ValueError, match=cause):
        compile_pattern(pattern)


@pytest.mark.parametrize(
    "pattern",
    [
        "yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
        "EEE, d MMM uuuu h:m:s.n a Z",
        "yyyyDDD A OOOO",
        "YYYY-ww-e kk:mm:ss.SSSSSS zzz",
        "G y MMMM d KK a mm ss SSS xx '['VV']'",
    ],
)
def test_what_is_written_reads_back(pattern):
    r, compiled = random.Random(3), compile_pattern(pattern)
    for _ in range(300):
        time_ms, zone = r.randrange(10**12, 3 * 10**12), r.choice(ZONES)
        assert compiled.parse_exact(compiled.format(time_ms, zone), "Asia/Tokyo") == time_ms


def test_formatting_agrees_with_strftime_past_the_size_of_its_caches():
    r, pattern = random.Random(4), compile_pattern("EEE yyyy-MM-dd DDD hh:mm:ss a Z")
    for _ in range(6000):
        seconds, zone = r.randrange(4 * 10**9), r.choice(ZONES)
        expected = datetime.fromtimestamp(seconds, find_zone(zone))
        assert pattern.format(seconds * 1000, zone) == f"{expected:%a %Y-%m-%d %j %I:%M:%S %p %z}"


@pytest.mark.parametrize(
    "pattern", ["yyyy-MM-dd'T'HH:mm:ss.SSS", "yyyy-MM-dd HH:mm:ssX", "uuuu-MM-dd'T'HH:mm:ss'Z'"]
)
@pytest.mark.parametrize("text", ["2026-07-05T09:30:00.0009999Z", "2026-07-05 09:30:00"])
def test_an_iso_pattern_reads_any_rfc_3339_text_as_the_json_reader_does(pattern, text):
    compiled = compile_pattern(pattern)
    assert compiled.is_iso
    assert compiled.parse(text, "Asia/Seoul") == parse_iso(text, "Asia/Seoul")
    with pytest.raises(ValueError, match="does not fit"):
        compiled.parse_exact(text, None)


@pytest.mark.parametrize("pattern", ["yyyy-dd-MM HH:mm:ss", "yyyy-MM-dd hh:mm:ss", "yyyy-MM-dd"])
def test_a_pattern_that_means_something_else_is_not_iso(pattern):
    assert not compile_pattern(pattern).is_iso


@pytest.mark.parametrize("pattern", ["d/M/yyyy HH:mm:ss", "dd MMM yy kk:mm:ss.SSS"])
def test_a_pattern_that_ends_in_seconds_reads_as_it_does_with_text_after_them(pattern):
    def outcome(pattern, text, zone):
        try:
            return compile_pattern(pattern).parse_exact(text, zone)
        except ValueError:
            return None

    chance, read = random.Random(1), 0
    for _ in range(2000):
        text = list(compile_pattern(pattern).format(chance.randrange(2 * 10**12)))
        for _ in range(chance.randrange(3)):
            text[chance.randrange(-12, 0)] = chance.choice(["0", "2", "4", "6", ":", " ", "", "٣"])
        text, zone = "".join(text), chance.choice([None, *ZONES])
        expected = outcome(f"{pattern}'!'", f"{text}!", zone)
        assert outcome(pattern, text, zone) == expected, text
        read += expected is not None
    assert 500 < read < 1900
