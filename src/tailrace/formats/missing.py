"""Marks that stand for a missing reading in a numeric column, such as NA or -9999.

A mark is read as a NaN, so `non_finite` turns it into NULL and counts it like any other. Each mark
has a NaN object of its own, by which the log can say which mark it was.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from tailrace.formats.json_values import non_finite_text, shown

# What R, pandas, databases, spreadsheets, Home Assistant and loggers write for "no value".
_USUAL = (
    *("NA", "N/A", "N.A.", "<NA>", "NULL", "(null)", "\\N", "None", "nil", "undefined"),
    *("unavailable", "unknown", "missing", "no data", "", "?", "-", "--", "---", "----", "--.-"),
    *("#N/A", "#NV", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "\N{EN DASH}", "\N{EM DASH}"),
)
_NANS: dict[str, float] = {}
_TEXTS: dict[int, str] = {}


class NotFinite(ValueError):
    """A number is NaN or an infinity. See `non_finite` for what becomes of it."""

    def __init__(self, number: float) -> None:
        super().__init__(f"{written_as(number)} is not a finite number")
        self.number = number


def written_as(number: float) -> str:
    """Return the mark that a NaN stands for, or else its own name."""
    mark = _TEXTS.get(id(number))
    return non_finite_text(number) if mark is None else shown(mark)


def _nans_by_text(marks: Sequence[str]) -> dict[str, float]:
    for mark in marks:
        _TEXTS[id(_NANS.setdefault(mark, float("nan")))] = mark
    return {mark.lower(): _NANS[mark] for mark in marks}


_USUAL_NANS = _nans_by_text(_USUAL)


def is_usual_mark(text: str) -> bool:
    return text.strip().lower() in _USUAL_NANS


def check_usual_mark(value: object) -> None:
    """Raise NotFinite if a value that is no number is one of the usual marks."""
    if isinstance(value, str) and is_usual_mark(value):
        raise NotFinite(_USUAL_NANS[value.strip().lower()])


def numeric_marks(marks: Sequence[str]) -> dict[float, float]:
    """Return the NaN for each mark that is a number."""
    numbers = {}
    for text, nan in _nans_by_text(marks).items():
        with suppress(ValueError):
            numbers[float(text)] = nan
    return numbers


def with_marks(convert: Callable[[Any], Any], marks: Sequence[str]) -> Callable[[Any], Any]:
    """Make a numeric coercer raise NotFinite for these marks. -9999 also matches -9999.0."""
    texts, numbers = _nans_by_text(marks), numeric_marks(marks)

    def coerce(value: Any) -> Any:
        try:
            nan = numbers.get(float(value))
        except (ValueError, TypeError, OverflowError):
            nan = texts.get(value.strip().lower()) if isinstance(value, str) else None
        if nan is not None:
            raise NotFinite(nan)
        return convert(value)

    return coerce
