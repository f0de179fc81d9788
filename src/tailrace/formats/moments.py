"""Instant fields: ISO 8601 text that msgspec can parse far faster than a query's loop."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from itertools import repeat
from operator import attrgetter, sub
from typing import Annotated, Any

from msgspec import Meta, convert
from msgspec.structs import replace

from tailrace.formats.coercion import spellings
from tailrace.formats.json_values import REFUSALS
from tailrace.model.instants import epoch_ms, find_zone, local_to_instant
from tailrace.model.records import Batch, Field, Instants, TimeText
from tailrace.model.repeated_hour import may_repeat

MOMENT_TYPES: dict[Instants, Any] = {
    "naive": Annotated[datetime, Meta(tz=False)],
    "aware": Annotated[datetime, Meta(tz=True)],
}
_FEWEST_TO_PARSE_TOGETHER = 16


def kind_of(text: object) -> Instants | None:
    """Return the kind of datetime that texts like this one can be read as, if any."""
    try:
        moment = convert(text, datetime)
    except REFUSALS:
        return None
    return "aware" if moment.tzinfo else "naive"


def parse_all(texts: Sequence[str | None]) -> tuple[Instants, list[datetime]] | None:
    """Return the texts as datetimes, if they are all of one kind."""
    if kind := kind_of(texts[0]):
        with suppress(*REFUSALS):
            return kind, convert(texts, list[MOMENT_TYPES[kind]])  # type: ignore[valid-type]
    return None


def with_times_beside(batch: Batch, text: TimeText | None) -> Batch:
    if text and len(batch.rows) >= _FEWEST_TO_PARSE_TOGETHER:
        with suppress(AttributeError, OverflowError):  # A struct is NULL; the year is 1.
            if parsed := parse_all(list(map(attrgetter(text.attributes), batch.rows))):
                kind, moments = parsed
                if text.zone and kind == "naive":
                    moments = _in_utc(moments, find_zone(text.zone))
                return replace(batch, instants=kind, beside=moments) if moments else batch
    return batch


def _in_utc(moments: list[datetime], zone: tzinfo) -> list[datetime]:
    """Return none if an hour may repeat, since only the rows' order can then tell their times."""
    first, last = min(moments), max(moments)
    first_ms, last_ms = (local_to_instant(epoch_ms(each), zone) for each in (first, last))
    if may_repeat(first_ms, last_ms, zone):
        return []
    is_steady = (last - first).days < 1 and zone.utcoffset(first) == zone.utcoffset(last)
    offsets = repeat(zone.utcoffset(first)) if is_steady else map(zone.utcoffset, moments)
    return list(map(sub, moments, offsets))


def instant_path(fields: Sequence[Field]) -> tuple[str, ...]:
    """Return the attributes that lead from a row to its instant field; none if it has none."""
    for index, field in enumerate(fields):
        inner = instant_path(field.children)
        if field.instant or inner:
            return (f"c{index}", *inner)
    return ()


def written_instant(fields: Sequence[Field], value: Any) -> Any:
    """Return what an object holds for the instant field, as it was written."""
    for field in fields if isinstance(value, Mapping) else ():
        if field.instant or instant_path(field.children):
            found = value.get(spellings(value).get(field.name))
            return found if field.instant else written_instant(field.children, found)
    return None


def instant_in(row: Any, path: Sequence[str]) -> Any:
    for attribute in path:
        row = None if row is None else getattr(row, attribute)
    return row


def put_instant(row: Any, path: Sequence[str], written: Any, kind: Instants) -> bool:
    """Make a row's instant a datetime of this kind, if it was written as one."""
    try:
        moment = convert(written, MOMENT_TYPES[kind])
    except REFUSALS:
        return False
    setattr(instant_in(row, path[:-1]), path[-1], moment)
    return True
