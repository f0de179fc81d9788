"""Finds the rhythm of a few event times, and counts the records that a window lacks of it.

Times have a rhythm if most gaps between them are alike. The gaps 10, 10, 30, 10 and 10 seconds have
a period of 10 seconds, with two records missing. The gaps 3, 41, 8, 17 and 90 have none, as for a
signal that reports on change. A few gaps can be alike by chance, so the fewer there are, the more
alike they must be.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import floor

from msgspec import Struct

SAMPLE_TIMES = 12  # A rhythm is learnt from this many distinct times.

_SAME_PERIOD = 0.05  # A period that moves by a smaller share has not changed.
_FEWEST_GAPS = 4
_FEWEST_LOOSE_GAPS = 8
_TIGHT = 0.05  # How far a gap may be from the usual one, as a share of that.
_LOOSE = 0.25
_SHORTEST_RUN_MS = 1000  # Records that all come within less than this are a burst.


class Rhythm(Struct, frozen=True):
    period_ms: float
    jitter_ms: float  # The most that a gap was off.
    span_ms: int  # The length of the gaps that it was learnt from.


def is_same_period(period_ms: float, other_ms: float | None) -> bool:
    return abs(period_ms - (other_ms or 0)) <= _SAME_PERIOD * period_ms


def is_too_few(times: Sequence[int]) -> bool:
    return len(times) <= _FEWEST_GAPS


def rhythm_of(times: Sequence[int], count: int) -> Rhythm | None:
    """Return the rhythm of distinct times in rising order, which are some of `count` records."""
    in_order = [later - earlier for earlier, later in pairwise(times)]
    gaps = sorted(in_order)
    if len(gaps) < _FEWEST_GAPS:
        return None
    usual = gaps[(len(gaps) - 1) // 2]
    if count * usual < _SHORTEST_RUN_MS:
        return None
    tight = _TIGHT * usual + 1  # Times are whole milliseconds.
    if usual - gaps[0] <= tight and gaps[-1] - usual <= tight:
        return _mean(gaps)
    if len(gaps) >= _FEWEST_LOOSE_GAPS:
        alike = [gap for gap in gaps if abs(gap - usual) <= _LOOSE * usual + 1]
        if len(alike) >= 0.8 * len(gaps):
            return _mean(alike)
        # A record that was held up makes one gap longer and the next shorter, and the mean stays.
        is_steady = 2 * sum(abs(gap - usual) <= tight for gap in gaps) > len(gaps)
        if is_steady and abs(sum(gaps) / len(gaps) - usual) <= tight / 2:
            return _mean(gaps)
    return _with_records_missing(gaps, in_order)


def _with_records_missing(gaps: list[int], in_order: list[int]) -> Rhythm | None:
    """The shortest gaps are the period, and nearly all others are whole multiples of it.

    Two of the shortest must follow each other. A motion sensor that goes off again after a fixed
    time has as many equal gaps, but with another between each two.
    """
    usual = gaps[len(gaps) // 4]
    tight = _TIGHT * usual + 1
    alike = [gap for gap in gaps if abs(gap - usual) <= tight]
    if len(alike) < _FEWEST_GAPS or not any(
        a in alike and b in alike for a, b in pairwise(in_order)
    ):
        return None
    period_ms = sum(alike) / len(alike)
    fitting = sum(abs(gap - max(round(gap / period_ms), 1) * period_ms) <= tight for gap in gaps)
    return _mean(alike) if fitting >= 0.8 * len(gaps) else None


def _mean(gaps: list[int]) -> Rhythm:
    span_ms = sum(gaps)
    return Rhythm(span_ms / len(gaps), gaps[-1] - gaps[0], span_ms)


def count_expected(
    rhythm: Rhythm, count: int, first_ms: int, last_ms: int, start_ms: int, end_ms: int
) -> int:
    """Return a window's count, plus the records missing before, between and after its own.

    What jitter could explain is not missing.
    """
    period_ms, jitter_ms = rhythm.period_ms, rhythm.jitter_ms
    steps = (last_ms - first_ms) / period_ms
    doubt = steps * jitter_ms / rhythm.span_ms + jitter_ms / period_ms
    places = round(steps) + 1
    between = places - count if steps + 1 - count > doubt else 0
    edges_ms = first_ms - start_ms, end_ms - 1 - last_ms
    outside = sum(max(floor((edge_ms - jitter_ms) / period_ms), 0) for edge_ms in edges_ms)
    if count >= 1.5 * places:  # Several records share each time, as under a clock of whole seconds.
        outside = round(outside * count / places)
    return count + between + outside
