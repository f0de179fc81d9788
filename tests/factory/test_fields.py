import pytest

from tailrace.factory.contract.fields import number
from tailrace.factory.contract.times import format_time, parse_time


@pytest.mark.parametrize(
    ("sent", "read"), [(0, 0.0), (24.60004, 24.6), ("24.6", 24.6), (" -1e2 ", -100), (".5", 0.5)]
)
def test_a_number_may_come_as_text_and_has_four_decimals(sent, read):
    assert number(sent) == read


@pytest.mark.parametrize(
    "sent",
    [None, True, "hot", "", "NaN", "1e999", "1_0", float("nan"), float("inf"), 10**400, [1], {}],
    ids=lambda sent: repr(sent)[:12],
)
def test_anything_else_is_missing(sent):
    assert number(sent) is None


@pytest.mark.parametrize(
    ("sent", "written"),
    [
        ("2026-06-08T19:00:04+09:00", "2026-06-08T10:00:04Z"),
        ("2026-06-08T10:00:04", "2026-06-08T10:00:04Z"),
        ("2026-06-08T10:00:04.2009Z", "2026-06-08T10:00:04.200Z"),
    ],
)
def test_times_are_written_in_utc(sent, written):
    assert format_time(parse_time(sent)) == written
