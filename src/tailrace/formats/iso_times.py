"""A column of times as ISO 8601 text, for CSV files and databases.

Each text has all its fields, so that texts sort as their times do. A TIMESTAMP ends in Z, so that
no reader takes it for local time.
"""

from collections.abc import Sequence
from functools import cache, lru_cache

from tailrace.model.text import date_text, timestamp_text
from tailrace.model.types import DATE, TIME, TIMESTAMP, SqlType

TIME_TYPES = (TIMESTAMP, DATE, TIME)


def iso_texts(type_: SqlType, values: Sequence[int | None]) -> list[str | None]:
    """Return texts such as 2026-03-02T10:15:00.000Z, 2026-03-02 or 10:15:00.000."""
    distinct = list(set(values))
    if len(distinct) * 2 > len(values):
        return _texts(type_, values)
    known = dict(zip(distinct, _texts(type_, distinct), strict=True))  # As window bounds repeat.
    return list(map(known.__getitem__, values))


def _texts(type_: SqlType, values: Sequence[int | None]) -> list[str | None]:
    if type_ == DATE:
        return [None if days is None else _date(days) for days in values]
    second, fractions = _second, _fractions()
    texts = [None if ms is None else second(ms // 1000) + fractions[ms % 1000] for ms in values]
    return texts if type_ == TIMESTAMP else [text and text[-13:-1] for text in texts]


_date = lru_cache(maxsize=4096)(date_text)


@lru_cache(maxsize=4096)
def _second(seconds: int) -> str:
    return f"{_minute(seconds // 60)}{seconds % 60:02}"


@lru_cache(maxsize=4096)
def _minute(minutes: int) -> str:
    return timestamp_text(minutes * 60_000).removesuffix("00.000")


@cache
def _fractions() -> list[str]:
    return [f".{ms:03}Z" for ms in range(1000)]
