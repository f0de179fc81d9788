"""Finding a logger's own marks for a missing reading, such as -9999, 65535 or `Err`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from tailrace.formats.guessing.columns import NUMBER
from tailrace.formats.missing import is_usual_mark

# Runs of nines, and the limits of 16 and 32 bit registers, which may be scaled by 10 or 100.
MARK_NUMBER = re.compile(
    r"(-[679]9{3,}|-?9{3,})(?:[.,](?:0*|(9+)0*))?"
    r"|(6553[45]|-?3276[78]|4294967295|-?214748364[78])(?:[.,]0*)?"
    r"|(6553(?=.5)|655(?=.35)|-?3276(?=.[78])|-?327(?=.6[78]))[.,](5|35|6?[78])0*"
)
_WORD = re.compile(r"(?i)(?!true$|false$)[^\d,]{1,20}")
_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_MOST_WORDS = 2
_FEWEST_READINGS = 5  # With fewer, nothing shows that a positive number is far from the rest.


def guess_marks(columns: Mapping[str, Sequence[Any]]) -> tuple[tuple[str, ...], list[str]]:
    """Return the marks in columns of texts or JSON values, and doubts about numbers left as is.

    One mark holds for all columns, so a number that is a reading in any of them is no mark.
    """
    marks: dict[str, None] = {}
    plausible: set[str] = set()
    suspects: list[tuple[str, str]] = []
    for name, values in columns.items():
        plain = (v for v in values if v is not None and not isinstance(v, list | dict))
        counts = Counter(str(value).strip() for value in plain)
        distinct = [text for text in counts if not is_usual_mark(text)]
        words = [text for text in distinct if not NUMBER.fullmatch(text)]
        if len(words) > _MOST_WORDS or not all(map(_WORD.fullmatch, words)):
            continue
        if sum(counts[word] for word in words) * 4 <= counts.total() and len(words) < len(distinct):
            marks |= dict.fromkeys(word for word in words if word.isprintable())
        own, readings = _split(counts)
        for mark, count in own.items():
            # Beside 1.449, which may mean 1449, the number 999 is not far.
            is_near = mark == "999" and any(map(_MAY_BE_THOUSANDS.fullmatch, counts))
            if is_far := not is_near and _is_far(float(mark), readings):
                marks[mark] = None
            elif readings:
                plausible.add(mark)
            is_outside = not readings or not min(readings) < float(mark) < max(readings)
            if is_far or is_outside or count > 2 * max(readings.values()):
                suspects.append((name, mark))
    taken = tuple(mark for mark in marks if mark not in plausible)
    return taken, [
        f"{name} holds {mark}, which is read as a number. "
        "If it marks a missing one, add it to NULL_VALUES."
        for name, mark in suspects
        if mark not in taken
    ]


def _split(counts: Counter[str]) -> tuple[Counter[str], Counter[float]]:
    """Count the numbers that may be marks, and the other numbers."""
    marks, readings = Counter[str](), Counter[float]()
    for text, count in counts.items():
        if found := MARK_NUMBER.fullmatch(text):
            marks[".".join(filter(None, found.groups()))] += count
        elif text[-1:].isdecimal():
            with suppress(ValueError):
                plain = text.replace(".", "").replace(",", ".") if "," in text else text
                readings[float(plain)] += count
    return marks, readings


def _is_far(mark: float, readings: Counter[float]) -> bool:
    if mark < 0:
        return mark < 2 * min(readings, default=0)
    return readings.total() >= _FEWEST_READINGS and 0 < 10 * max(map(abs, readings)) < mark
