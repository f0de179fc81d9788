"""Which columns hold a record's time. Most records must have one."""

from collections.abc import Iterator, Sequence
from typing import Any

from tailrace.formats.guessing.names import likeness
from tailrace.formats.guessing.patterns import Order, most_misfits
from tailrace.formats.guessing.split_times import Row, completed, guess_from_parts
from tailrace.formats.guessing.time_columns import TimeGuess, guess_column
from tailrace.model.types import SqlType, StructType


def guess_times(struct: StructType, rows: Sequence[Row], order: Order | None) -> list[TimeGuess]:
    """Return the possible times of rows of SQL values, the likeliest first."""
    found = [guess for leaf in _leaves((), struct, rows) if (guess := guess_column(*leaf, order))]
    fields = {name: type_ for name, type_ in struct.fields if "->" not in name}
    found = [completed(guess, fields, rows, order) for guess in found]
    found += guess_from_parts(fields, rows, order)
    usable = [each for each in found if _is_filled(each, len(rows))]
    return sorted(usable, key=lambda guess: _rank(guess, len(rows)))


def _is_filled(guess: TimeGuess, total: int) -> bool:
    """Records with no time are skipped, so a column may lack many only if it is called the time."""
    is_called_so = likeness(guess.path[-1]) == 3
    return total - guess.count <= (total // 2 if is_called_so else most_misfits(total))


def _rank(guess: TimeGuess, total: int) -> tuple[int, ...]:
    has_gaps = total - guess.count > most_misfits(total)
    named = max(map(likeness, (guess.path[-1], *guess.more)))
    is_in_parts = len(guess.more) > 2 and not likeness(
        guess.path[-1]
    )  # A whole time beside its parts may have an offset too.
    return not guess.has_clock, has_gaps, is_in_parts, -named, len(guess.path), len(guess.more)


def _leaves(
    path: tuple[str, ...], type_: SqlType, values: Sequence[Any]
) -> Iterator[tuple[tuple[str, ...], SqlType, Sequence[Any]]]:
    if not (values := [value for value in values if value is not None]):
        return
    if not isinstance(type_, StructType):
        yield path, type_, values
        return
    for name, field in type_.fields:
        if "->" not in name:  # TIMESTAMP='...' would take that for a step into a struct.
            yield from _leaves((*path, name), field, [value[name] for value in values])
