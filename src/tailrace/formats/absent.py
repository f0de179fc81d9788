"""Finds the columns that a query reads and that no record of an input has.

In JSON an absent field is NULL, so a misspelled column would otherwise go unnoticed.
"""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from tailrace.formats.coercion import spellings
from tailrace.formats.json_values import parse_json, shown
from tailrace.model.records import Batch, Field

_NAMES_SHOWN = 20
_MOST_NAMES_KEPT = 1000
_RECORDS_LOOKED_AT = 8  # Of each batch, for the names that are there.

Path = tuple[tuple[int, Field], ...]


class AbsentFields:
    """Is shown each batch. Once every field has had a value, that costs nothing."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self.records = 0
        # For each field that has not been seen: the names of the object that should hold it.
        self.unseen: dict[Path, dict[str, None]] = {path: {} for path in _paths(fields, ())}

    def look_at(self, batch: Batch) -> None:
        self.records += len(batch.rows)
        for path in [path for path in self.unseen if _has_value(batch.rows, path)]:
            del self.unseen[path]
        if self.unseen:
            step = len(batch.rows) // _RECORDS_LOOKED_AT + 1
            for index in range(0, len(batch.rows), step):
                self._note_names(batch.origin(index)[1])

    def messages(self, input_name: str) -> Iterator[str]:
        """Yield one message for each object that lacks fields."""
        lacking: dict[tuple[str, ...], list[str]] = {}
        for path, names in self.unseen.items():
            lacking.setdefault(tuple(names), []).append("->".join(field.name for _, field in path))
        return (_message(input_name, columns, there) for there, columns in lacking.items() if there)

    def _note_names(self, text: str) -> None:
        try:
            record = parse_json(text.encode())
        except ValueError:
            return
        for path, names in list(self.unseen.items()):
            value = record
            for _, field in path[:-1]:
                value = _member(value, field)
            if not isinstance(value, dict):
                continue
            if path[-1][1].name in spellings(value, path[-1][1].taken):  # It is there, as null.
                del self.unseen[path]
            elif len(names) < _MOST_NAMES_KEPT:
                names.update(dict.fromkeys(value))


def absent_from_frame(fields: Sequence[Field], names: Sequence[str]) -> str | None:
    """Return a message if a data frame lacks some fields, given the names of its columns."""
    row = dict.fromkeys(names)
    lacking = [f.name for f in fields if not f.optional and f.name not in spellings(row, f.taken)]
    return _message("the data frame", lacking, row) if lacking else None


def _message(input_name: str, columns: Sequence[str], names: Iterable[str]) -> str:
    return (
        f"No record of {input_name} has {listed(columns)}, which is therefore read as NULL. "
        f"The fields there are {listed(list(map(shown, names)))}."
    )


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return (", ".join(names[:_NAMES_SHOWN]) or "no names") + more


def _member(value: Any, field: Field) -> Any:
    return value.get(spellings(value).get(field.name)) if isinstance(value, dict) else None


def _paths(fields: Sequence[Field], above: Path) -> Iterator[Path]:
    for place, field in enumerate(fields):
        if not field.optional:
            yield (path := (*above, (place, field)))
            yield from _paths(field.children, path)


def _has_value(rows: Sequence[Any], path: Path) -> bool:
    for some in (rows[:1], rows):
        for place, _ in path:
            some = [value for value in map(attrgetter(f"c{place}"), some) if value is not None]
        if some:
            return True
    return False
