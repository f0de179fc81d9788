"""The pattern that reads a column's texts as times. A few of them may be something else."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from tailrace.formats.guessing.columns import fits
from tailrace.model.instants import parse_iso
from tailrace.model.patterns import compile_pattern, single_spaced

Order = Literal["day-first", "month-first", "year-first"]

ISO = ""  # In place of a pattern.

_ORDERED: dict[Order, tuple[str, ...]] = {
    "day-first": ("d/M/yyyy", "d/M/yy"),
    "month-first": ("M/d/yyyy", "M/d/yy"),
    "year-first": ("yy/M/d",),
}
_PLAIN_DATES = (
    *("yyyy/M/d", "yyyy.M.d", "yyyy-M-d", "d MMM yyyy", "d-MMM-yyyy", "d-MMM-yy", "d/MMM/yyyy"),
    *("d MMMM yyyy", "MMM d, yyyy", "MMM d yyyy", "MMMM d, yyyy", "EEE, d MMM yyyy", "yyyyMMdd"),
    *("yyyy. M. d.", "d. M. yyyy", "EEE MMM d yyyy", "yyyy-MMM-d"),
)
_WHOLE_PATTERNS = ("EEE MMM d H:mm:ss yyyy", "EEE MMM d H:mm:ss z yyyy")
_GAPS = (" ", ", ", "'T'", ":", "_", "-", " - ", "")
_FRACTIONS = (".SSS", ".SSSSSS", "[.SSSSSSSSS][.SSSSSSS][.SSSSSS][.SSS][.SS][.S]")
_CLOCKS = (
    *("H:mm:ss", "H:mm", "H:mm[:ss]", "h:mm:ss a", "h:mm a", "H:mm:ss,SSS"),
    *(f"H:mm:ss{fraction}" for fraction in _FRACTIONS),
    *("H.mm.ss", "H.mm", "H-mm-ss", "h.mm.ss a", "h:mm:ss.SSS a", "h:mma", "h:mm:ssa"),
    *("H:mm:ss:SSS", "HHmmss", "HHmm", "H", "h a"),
)
_NUMERIC_CLOCK = "[HHmm][Hmm][m]"  # As a number, 00:15 is 15 and 09:15 is 915.
_ZONES = ("", "XXX", " XXX", " Z", "Z", " z", "X")


def most_misfits(count: int) -> int:
    """Return how many of so many values may be no time, in a column that is taken for one."""
    return min(max(3, count // 20), (count - 1) // 2)


def find_patterns(texts: Sequence[str]) -> dict[Order | None, str]:
    """Return the one pattern, or one for each order of day and month that fits as well as any."""
    options: dict[Order | None, Iterator[str]] = {None: _plain_patterns(texts)}
    for order, dates in _ORDERED.items():
        options[order] = _patterns([d.replace("/", mark) for d in dates for mark in "/.-"], texts)
    found: dict[Order | None, str] = {}
    fewest = most_misfits(len(texts))
    for key, patterns in options.items():
        for pattern in patterns:
            count = _misfits(parser(pattern), texts, fewest)
            if count < fewest or (count == fewest and key not in found and None not in found):
                found, fewest = {**(found if count == fewest else {}), key: pattern}, count
            if count == 0:
                break
        if None in found and fewest == 0:
            break
    return found


def parser(pattern: str) -> Callable[[str], int]:
    return compile_pattern(pattern).parse if pattern else parse_iso


def _misfits(parse: Callable[[str], int], texts: Sequence[str], most: int) -> int:
    """Count the texts that cannot be read, up to one more than the most."""
    count, remaining = 0, iter(texts)
    while count <= most and not fits(parse, remaining):
        count += 1
    return count


def _plain_patterns(texts: Sequence[str]) -> Iterator[str]:
    yield ISO
    yield from _patterns(_PLAIN_DATES, texts)
    yield from _WHOLE_PATTERNS


def _patterns(dates: Sequence[str], texts: Sequence[str]) -> Iterator[str]:
    """Yield the patterns that suit the start of one of a few texts."""
    probes = [single_spaced(texts[n * (len(texts) - 1) // 3]) for n in range(4)]

    def starts_one(pattern: str) -> bool:
        return any(fits(compile_pattern(pattern).parse_leading, [text]) for text in probes)

    for date in filter(starts_one, dates):
        for gap in filter(lambda gap: starts_one(date + gap), _GAPS):
            if gap or date == "yyyyMMdd":
                for start in filter(starts_one, (date + gap + clock for clock in _CLOCKS)):
                    yield from (start + zone for zone in _ZONES)
        if any(re.search(r" \d{3,4}$", text) for text in texts):
            yield f"{date} {_NUMERIC_CLOCK}"
        yield from (date, f"{date}[ H:mm[:ss]]", f"{date}[ h:mm[:ss] a]")
