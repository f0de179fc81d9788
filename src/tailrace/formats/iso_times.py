"""A column of times as ISO 8601 text, for CSV files and databases.

Each text has all its fields, so that texts sort as their times do. A TIMESTAMP ends in Z, so that
no reader takes it for local time.

For speed, a text is joined from three parts that are each looked up: its date, its minute of the
day, and its millisecond of the minute. So the cost is the same however far apart the times are.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from tailrace.model.memo import Memo
from tailrace.model.text import date_text
from tailrace.model.types import DATE, TIME, TIMESTAMP, SqlType

TIME_TYPES = (TIMESTAMP, DATE, TIME)

_DATES = Memo(date_text, most=60_000)
_MINUTES = Memo(lambda minute: f"T{minute // 60:02}:{minute % 60:02}:")
_SECONDS = Memo(lambda ms: f"{ms / 1000:06.3f}Z", most=60_000)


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
