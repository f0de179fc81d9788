import time

import pytest
from plan.binding import FAILS, Row

from tailrace.model.errors import AnalysisError
from tailrace.model.instants import parse_iso

NOON = parse_iso("2026-03-02T12:00")


def value(expression, **columns):
    return Row(**columns).value(expression)


def test_patterns_and_zones_may_come_from_columns():
    columns = {"t": ("TIMESTAMP", NOON), "p": ("STRING", "HH:mm"), "z": ("STRING", "Asia/Seoul")}
    assert value("FORMAT_TIMESTAMP(t, p, z)", **columns) == "21:00"
    assert value("PARSE_TIMESTAMP('09:01', p, z)", **columns) == 60_000


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("PARSE_TIMESTAMP(s, 'yyyy-MM-ddTHH')", "T is no pattern letter"),
        ("PARSE_TIMESTAMP(s, 'yyyy', 'Asia/Soul')", "no time zone 'Asia/Soul'"),
        ("PARSE_DATE(s, 'yyyy HH')", "DATE has no time of day"),
        ("PARSE_TIME(s, 'yyyy HH')", "TIME has no date"),
        ("DATEADD(DAYS, 1, FROM_UNIXTIME(0))", "does not accept"),
    ],
)
def test_a_wrong_constant_is_refused_when_the_call_is_planned(expression, cause):
    with pytest.raises(AnalysisError, match=cause):
        Row(s=("STRING", "2026")).bind(expression)


@pytest.mark.parametrize(
    "expression",
    [
        "PARSE_TIMESTAMP(s, 'yyyy')",
        "PARSE_DATE('2026', s)",
        "CONVERT_TZ(FROM_UNIXTIME(0), 'UTC', s)",
        "TIMESTAMPADD(DAYS, n, FROM_UNIXTIME(9223372036854775807))",
        "DATEADD(DAYS, n, FROM_DAYS(2147483647))",
    ],
)
def test_a_wrong_value_fails_its_row(expression):
    assert value(expression, s=("STRING", "bad"), n=("INT", 1)) is FAILS


@pytest.mark.parametrize(
    "expression",
    ["PARSE_DATE(s, 'yyyy')", "FORMAT_TIMESTAMP(FROM_UNIXTIME(0), 'HH', s)", "FROM_DAYS(n)"],
)
def test_null_in_gives_null_out(expression):
    assert value(expression, s=("STRING", None), n=("INT", None)) is None


def test_a_date_or_a_time_of_day_is_read_as_written_whatever_its_offset():
    assert value("PARSE_DATE('1970-01-02+09', 'yyyy-MM-ddX')") == 1
    assert value("PARSE_TIME('01+09', 'HHX')") == 3_600_000


def test_only_parse_date_ignores_text_after_the_pattern():
    text = ("STRING", "1970-01-03 and more")
    assert value("PARSE_DATE(s, 'yyyy-MM-dd')", s=text) == 2
    assert value("PARSE_TIMESTAMP(s, 'yyyy-MM-dd')", s=text) is FAILS
    assert value("STRINGTODATE(s, 'yyyy-MM-dd')", s=text) is FAILS


def test_convert_tz_follows_each_zones_summer_time():
    call = "CONVERT_TZ(t, 'America/New_York', 'Europe/Berlin')"
    assert value(call, t=("TIMESTAMP", NOON)) == parse_iso("2026-03-02T18:00")
    assert value(call, t=("TIMESTAMP", parse_iso("2026-03-09T12"))) == parse_iso("2026-03-09T17")


def test_with_no_argument_the_unix_functions_read_the_clock():
    before_ms = time.time_ns() // 1_000_000
    now_ms, today = value("UNIX_TIMESTAMP()"), value("UNIX_DATE()")
    after_ms = time.time_ns() // 1_000_000
    assert before_ms <= now_ms <= after_ms
    assert before_ms // 86_400_000 <= today <= after_ms // 86_400_000
