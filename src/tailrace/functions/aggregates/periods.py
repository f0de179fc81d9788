"""Aggregates that learn how often a group's records come.

Each keeps a fixed sample of its group's times, the newest or the oldest few. Which times those are
does not depend on the order of arrival.
"""

from bisect import bisect_left
from collections.abc import Callable, Hashable, MutableMapping
from typing import Any

from msgspec import Struct, msgpack
from msgspec.structs import astuple

from tailrace.functions.aggregates.definition import Call, aggregate
from tailrace.functions.aggregates.eras import Era, era_at, with_window, without_window
from tailrace.functions.aggregates.rhythms import (
    SAMPLE_TIMES,
    Rhythm,
    count_expected,
    is_same_period,
    is_too_few,
    rhythm_of,
)
from tailrace.functions.routines import AggregateFunction
from tailrace.model.errors import AnalysisError
from tailrace.model.types import BIGINT

_NEVER = 2**62
_NO_TIME = -1  # It fills the unused places of RHYTHM's sample, so that the loop needs no `len`.

_RHYTHM_ADD = """\
{s1} += 1
{t} = {s0}
if {0} > {t}[-1]:
    del {t}[0]
    {t}.append({0})
elif {0} < {t}[-1]:
    {s0} = {newest}({t}, [{0}])"""

# Its fields are the oldest times, the time from which on none is kept, the last time and the count.
# A time that equals the last one has been offered to the sample, unless that is the first -1.
_EXPECTED_ADD = """\
{s3} += 1
if {0} > {s2}:
    {s2} = {0}
    if {0} < {s1}:
        {s1} = {keep_oldest}({s0}, {0})
elif {0} < {s1} and ({0} < {s2} or {0} < 0):
    {s1} = {keep_oldest}({s0}, {0})"""
_EXPECTED_MERGE = """\
{s3} += {o3}
{s2} = max({s2}, {o2})
for {t} in {o0}:
    {s1} = {keep_oldest}({s0}, {t})"""


class _Note(Struct, array_like=True):
    """What EXPECTED_COUNT remembers of a group, for windows that show no rhythm of their own."""

    times: list[int]  # The newest of its windows' samples.
    most: int  # About the highest count of a window.
    period_ms: float | None  # That of `times`.
    borrowers: list[int]  # The starts of the newest such windows.
    eras: list[Era] = []


# A note is seldom read, and as bytes it takes a fifth of the memory.
_decode_note = msgpack.Decoder(_Note).decode


@aggregate(
    "time_ms INTEGER -> BIGINT",
    examples={
        "RHYTHM(v) where v = 0, 5000, 10000, 25000, 30000, 35000": 5000,
        "RHYTHM(v) where v = 0, 3000, 44000, 52000, 69000, 159000": None,
    },
)
def rhythm(call: Call) -> AggregateFunction:
    """Return the milliseconds from one time to the next, or NULL if the times are not regular.

    RHYTHM(*) reads ROWTIME. It goes by the newest 12 distinct times, and needs at least 5. Some
    jitter and some missing records do not change it. A burst of under a second is no rhythm.
    """
    return AggregateFunction(
        label=call.name,
        type=BIGINT,
        init=(f"[{_NO_TIME}] * {SAMPLE_TIMES}", "0"),
        add=_RHYTHM_ADD,
        merge="{s1} += {o1}\n{s0} = {newest}({s0}, {o0})",
        result="{period_ms}({s0}, {s1})",
        constants={"newest": _newest_or_unused, "period_ms": _period_ms},
        strict=(0,),
    )


@aggregate(
    "time_ms INTEGER -> BIGINT",
    examples={"EXPECTED_COUNT(v) where v = 0, 1000, 2000, 3000, 4000, 7000": 10},
)
def expected_count(call: Call) -> AggregateFunction:
    """Return how many records a window would have if none of its RHYTHM were missing.

    EXPECTED_COUNT(*) reads ROWTIME. It is never less than the window's count, and is NULL for a
    group with no rhythm. A window goes by its own first 12 times. If those show no rhythm, it goes
    by the newest times of its group's windows so far. If the rhythm has changed since, a window
    with under 5 times keeps that of the window beside it.
    """
    if call.window is None or call.window.kind not in ("TUMBLING", "HOPPING"):
        raise AnalysisError(
            "EXPECTED_COUNT needs windows with fixed bounds.",
            fix="Use a TUMBLING or HOPPING window.",
        )
    return AggregateFunction(
        label=call.name,
        type=BIGINT,
        init=("[]", str(_NEVER), "-1", "0"),
        add=_EXPECTED_ADD,
        merge=_EXPECTED_MERGE,
        result="{expected}({s0}, {s2}, {s3}, {start}, {end}, {key}, {notes}, {write_again})",
        constants={"keep_oldest": _keep_oldest, "expected": _expected},
        strict=(0,),
        needs_window=True,
        keeps_notes=True,
    )


def _newest(times: list[int], more: list[int]) -> list[int]:
    return sorted({*times, *more})[-SAMPLE_TIMES:]


def _newest_or_unused(times: list[int], more: list[int]) -> list[int]:
    newest = [time_ms for time_ms in _newest(times, more) if time_ms > _NO_TIME]
    return [_NO_TIME] * (SAMPLE_TIMES - len(newest)) + newest


def _period_ms(times: list[int], count: int) -> int | None:
    found = rhythm_of(times[times.count(_NO_TIME) :], count)
    return round(found.period_ms) if found else None


def _keep_oldest(times: list[int], time_ms: int) -> int:
    """Add a time to a sample of the oldest. Return the time from which on none would be kept."""
    at = bisect_left(times, time_ms)
    if at == len(times) or times[at] != time_ms:
        times.insert(at, time_ms)
        del times[SAMPLE_TIMES:]
    return times[-1] if len(times) == SAMPLE_TIMES else _NEVER


def _former(eras: list[Era], start_ms: int, end_ms: int, period_ms: float | None) -> Rhythm | None:
    """Return the rhythm that a group had around a window, if its newest has another period."""
    era = era_at(eras, start_ms, end_ms)
    if era is None or is_same_period(era.period_ms, period_ms):
        return None
    return Rhythm(era.period_ms, era.jitter_ms, era.span_ms)


def _expected(
    times: list[int],
    last_ms: int,
    count: int,
    start_ms: int,
    end_ms: int,
    key: Hashable,
    notes: MutableMapping[Any, Any],
    write_again: Callable[[int, Hashable], None],
) -> int | None:
    if not times:
        return None
    own = rhythm_of(times, count)
    known = _decode_note(stored) if (stored := notes.get(key)) else _Note([], 0, None, [])
    others = [time_ms for time_ms in known.times if not start_ms <= time_ms < end_ms]
    newest, most = _newest(others, times), max(known.most, count)
    found = own if newest == times else rhythm_of(newest, max(most, len(newest)))
    borrowers = [each for each in known.borrowers if each != start_ms]
    if found and not is_same_period(found.period_ms, known.period_ms):
        # A rhythm that begins later was not that of a window before the sample. But if a backlog
        # has filled holes in the sample, all that was learnt from it may have been wrong.
        is_filled = any(t < known.times[-1] and t not in known.times for t in newest if known.times)
        for other_ms in borrowers:
            if is_filled or other_ms + end_ms - start_ms > known.times[0]:
                write_again(other_ms, key)
    if own is None:
        borrowers = sorted([*borrowers, start_ms])[-SAMPLE_TIMES:]
        eras = without_window(known.eras, start_ms, end_ms)
    else:
        eras = with_window(known.eras, Era(start_ms, end_ms, *astuple(own)))
    period_ms = found.period_ms if found else None
    if eras != known.eras:
        for other_ms in borrowers:
            other = other_ms, other_ms + end_ms - start_ms
            if _former(eras, *other, period_ms) != _former(known.eras, *other, period_ms):
                write_again(other_ms, key)
    if (note := _Note(newest, known.most, period_ms, borrowers, eras)) != known:
        note.most = most
        notes[key] = msgpack.encode(note)
    if own is None and is_too_few(times):
        found = _former(eras, start_ms, end_ms, period_ms) or found
    found = own or found
    return count_expected(found, count, times[0], last_ms, start_ms, end_ms) if found else None
