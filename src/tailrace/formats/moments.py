"""Instant fields: ISO 8601 text that msgspec can parse far faster than a query's loop."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from operator import attrgetter
from typing import Annotated, Any

from msgspec import Meta, convert
from msgspec.structs import replace

from tailrace.formats.json_values import REFUSALS
from tailrace.model.records import Batch, Field, Instants

MOMENT_TYPES: dict[Instants, Any] = {
    "naive": Annotated[datetime, Meta(tz=False)],
    "aware": Annotated[datetime, Meta(tz=True)],
}
_FEWEST_TO_PARSE_TOGETHER = 16


def kind_of(text: str | None) -> Instants | None:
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


def with_times_beside(batch: Batch, attributes: str) -> Batch:
    """Parse the text that rows have under these dotted attributes, if there are any."""
    if attributes and len(batch.rows) >= _FEWEST_TO_PARSE_TOGETHER:
        with suppress(AttributeError):  # A struct on the way is NULL.
            if parsed := parse_all(list(map(attrgetter(attributes), batch.rows))):
                return replace(batch, instants=parsed[0], beside=parsed[1])
    return batch


def instant_path(fields: Sequence[Field]) -> tuple[str, ...]:
    """Return the attributes that lead from a row to its instant field; none if it has none."""
    for index, field in enumerate(fields):
        inner = instant_path(field.children)
        if field.instant or inner:
            return (f"c{index}", *inner)
    return ()


def instant_text(row: Any, path: Sequence[str]) -> Any:
    for attribute in path:
        row = None if row is None else getattr(row, attribute)
    return row


def parse_instant(row: Any, path: Sequence[str], kind: Instants) -> bool:
    """Replace the text of a row's instant by a datetime of this kind, if it is one."""
    try:
        moment = convert(instant_text(row, path), MOMENT_TYPES[kind])
    except REFUSALS:
        return False
    setattr(instant_text(row, path[:-1]), path[-1], moment)
    return True
