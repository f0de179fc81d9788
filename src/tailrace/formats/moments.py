"""Instant fields: ISO 8601 text that msgspec can parse far faster than a query's loop."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, ValidationError, convert

from tailrace.model.records import Field, Instants

MOMENT_TYPES: dict[Instants, Any] = {
    "naive": Annotated[datetime, Meta(tz=False)],
    "aware": Annotated[datetime, Meta(tz=True)],
}


def kind_of(text: str | None) -> Instants | None:
    """Return the kind of datetime that texts like this one can be read as, if any."""
    try:
        moment = convert(text, datetime)
    except ValidationError:
        return None
    return "aware" if moment.tzinfo else "naive"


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
    except ValidationError:
        return False
    setattr(instant_text(row, path[:-1]), path[-1], moment)
    return True
