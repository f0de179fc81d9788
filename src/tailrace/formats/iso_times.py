"""A column of times as ISO 8601 text, for CSV files and databases.

Each text has all its fields, so that texts sort as their times do. A TIMESTAMP ends in Z, so that
no reader takes it for local time.

For speed, a text is joined from three parts that are each looked up: its date, its minute of the
day, and its millisecond of the minute. So the cost is the same however far apart the times are.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tailrace.model.text import date_text
from tailrace.model.types import DATE, TIME, TIMESTAMP, SqlType

TIME_TYPES = (TIMESTAMP, DATE, TIME)

_MOST_PARTS = 60_000  # Of one kind. There are so many milliseconds in a minute.


class _Parts(dict[int, str]):
    """The text for each number, which is made when it is first needed."""

    def __init__(self, text_of: Callable[[int], str]) -> None:
        self._text_of = text_of

    def __missing__(self, number: int) -> str:
        if len(self) >= _MOST_PARTS:
            self.clear()
        text = self[number] = self._text_of(number)
        return text


_DATES = _Parts(date_text)
_MINUTES = _Parts(lambda minute: f"T{minute // 60:02}:{minute % 60:02}:")
_SECONDS = _Parts(lambda ms: f"{ms / 1000:06.3f}Z")


def iso_texts(type_: SqlType, values: Sequence[int | None], null: str | None = None) -> list[Any]:
    """Return texts such as 2026-03-02T10:15:00.000Z, 2026-03-02 or 10:15:00.000."""
    distinct = set(values)
    if len(distinct) * 2 > len(values):
        return _texts(type_, values, null)
    known = dict(zip(distinct, _texts(type_, distinct, null), strict=True))  # As bounds repeat.
    return list(map(known.__getitem__, values))


def _texts(type_: SqlType, values: Iterable[int | None], null: str | None) -> list[str | None]:
    dates, minutes, seconds = _DATES, _MINUTES, _SECONDS
    if type_ == DATE:
        return [null if days is None else dates[days] for days in values]
    texts = [
        null
        if ms is None
        else f"{dates[(at := ms // 60_000) // 1440]}{minutes[at % 1440]}{seconds[ms % 60_000]}"
        for ms in values
    ]
    return texts if type_ == TIMESTAMP else [text and text[-13:-1] for text in texts]
