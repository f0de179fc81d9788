"""Functions of arrays. Here, unlike under `=`, a NULL item equals another NULL item."""

from math import nan
from typing import Annotated, Any

from tailrace.functions.scalar.ordering import ascending, greatest_of, least_of
from tailrace.functions.signatures import (
    Boolean,
    Call,
    Inline,
    Integer,
    Ordered,
    Prepared,
    String,
    T,
    Whole,
    calling,
    scalar,
)
from tailrace.model.keys import freeze
from tailrace.model.text import text_writer
from tailrace.model.types import STRING, ArrayType

MAX_SERIES_LENGTH = 1_000_000


def _distinct(items: list[T]) -> dict[object, T]:
    """Return the items by what they equal, in order of first occurrence. All NaNs are one."""
    return {freeze(item) if item == item else nan: item for item in items}


@scalar(examples={"ARRAY_LENGTH(ARRAY[5, NULL])": 2}, can_fail=False)
def array_length(array: list[T]) -> Inline[Integer]:
    """Return the number of items, NULLs included."""
    return Inline(f"len({array})")


@scalar(examples={"ARRAY_CONTAINS(ARRAY['on', 'off'], 'on')": True}, can_fail=False)
def array_contains(array: list[T] | None, item: T | None) -> Inline[Boolean]:
    """Tell whether an array holds an item. A NULL array holds nothing."""
    return Inline(f"{array} is not None and {item} in {array}")


@scalar(examples={"ARRAY_CONCAT(ARRAY[5, 6], ARRAY[6])": [5, 6, 6]}, can_fail=False)
def array_concat(left: list[T] | None, right: list[T] | None) -> list[T] | None:
    """Return the items of one array, then those of another. If one is NULL, return the other."""
    return right if left is None else left if right is None else left + right


@scalar(examples={"ARRAY_DISTINCT(ARRAY[6, NULL, 6, 5])": [6, None, 5]}, can_fail=False)
def array_distinct(array: list[T]) -> list[T]:
    """Return each item once, in the order in which they first occur."""
    return list(_distinct(array).values())


@scalar(examples={"ARRAY_UNION(ARRAY[6, 5, 6], ARRAY[7, 5])": [6, 5, 7]}, can_fail=False)
def array_union(left: list[T], right: list[T]) -> list[T]:
    """Return the distinct items that are in either array."""
    return array_distinct(left + right)


@scalar(examples={"ARRAY_INTERSECT(ARRAY[6, 5, 6], ARRAY[7, 6])": [6]}, can_fail=False)
def array_intersect(left: list[T], right: list[T]) -> list[T]:
    """Return the distinct items of the first array that are also in the second."""
    others = _distinct(right)
    return [item for key, item in _distinct(left).items() if key in others]


@scalar(examples={"ARRAY_EXCEPT(ARRAY[6, 5, 6], ARRAY[5])": [6]}, can_fail=False)
def array_except(left: list[T], right: list[T]) -> list[T]:
    """Return the distinct items of the first array that are not in the second."""
    others = _distinct(right)
    return [item for key, item in _distinct(left).items() if key not in others]


@scalar(examples={"ARRAY_REMOVE(ARRAY[6, NULL, 6], NULL)": [6, 6]}, can_fail=False)
def array_remove(array: list[T], item: T | None) -> list[T]:
    """Return the array without any occurrence of an item."""
    if item != item:
        return [other for other in array if other == other]
    return [other for other in array if other != item]


@scalar(examples={"ARRAY_MAX(ARRAY[4, NULL, 9])": 9}, can_fail=False)
def array_max(array: list[Ordered]) -> Inline[Ordered | None]:
    """Return the largest item, or NULL if there is none but NULLs."""
    return calling(greatest_of, array)


@scalar(examples={"ARRAY_MIN(ARRAY['a', NULL, 'B'])": "B"}, can_fail=False)
def array_min(array: list[Ordered]) -> Inline[Ordered | None]:
    """Return the smallest item, or NULL if there is none but NULLs."""
    return calling(least_of, array)


def _is_descending(direction: str) -> bool:
    if direction.upper() not in ("ASC", "ASCENDING", "DESC", "DESCENDING"):
        raise ValueError(f"The direction is 'ASC' or 'DESC', not {direction!r}.")
    return direction.upper().startswith("DESC")


_Descending = Annotated[bool, Prepared(STRING, _is_descending, lenient=True)]


@scalar(examples={"ARRAY_SORT(ARRAY[4, NULL, 9], 'DESC')": [9, 4, None]}, can_fail=False)
def array_sort(array: list[Ordered], direction: _Descending = False) -> list[Ordered | None]:
    """Sort an array, 'ASC' (the default) or 'DESC'. NULLs come last either way."""
    present = ascending(array)
    if direction:
        present.reverse()
    return present + [None] * (len(array) - len(present))


@scalar(examples={"ARRAY_JOIN(ARRAY[4, NULL, 9], '|')": "4|null|9"}, can_fail=False)
def array_join(
    array: list[Ordered], delimiter: String | None = "", *, call: Call
) -> Inline[String]:
    """Join the items as text, with a delimiter (by default a comma) between them."""
    given = call.arguments[0].type
    write = text_writer(given.item if isinstance(given, ArrayType) else given)

    def join(items: list[Any], between: str | None = ",") -> str:
        return (between or "").join(["null" if item is None else write(item) for item in items])

    return calling(join, *(array, delimiter)[: len(call.arguments)])


@scalar(
    examples={"SLICE(ARRAY[5, 6, 7], 2, 3)": [6, 7], "SLICE(ARRAY[5], 1, 2)": None}, can_fail=False
)
def slice_(array: list[T], first: Integer | None, last: Integer | None) -> list[T] | None:
    """Return the items from one position to another, both included and counting from 1.

    A NULL position stands for that end of the array. One outside the array gives NULL.
    """
    start, end = 0 if first is None else first - 1, len(array) if last is None else last
    return array[start:end] if 0 <= start <= end <= len(array) else None


@scalar(examples={"GENERATE_SERIES(3, 1)": [3, 2, 1], "GENERATE_SERIES(0, 10, 4)": [0, 4, 8]})
def generate_series(first: Whole, last: Whole) -> Inline[list[Whole]]:
    """Return the numbers from the first to the last, in steps of 1 or -1 unless one is given.

    A step of 0, a step away from the last, or more than 1,000,000 numbers is a failure.
    """
    return calling(_series, first, last, f"1 if {last} >= {first} else -1")


@scalar(name="GENERATE_SERIES", examples={})
def generate_series_by(first: Whole, last: Whole, step: Integer) -> Inline[list[Whole]]:
    return calling(_series, first, last, step)


def _series(first: int, last: int, step: int) -> list[int]:
    if step == 0 or (last - first) * step < 0:
        raise ValueError(f"GENERATE_SERIES cannot get from {first} to {last} in steps of {step}.")
    if (count := (last - first) // step + 1) > MAX_SERIES_LENGTH:
        raise ValueError(f"GENERATE_SERIES makes up to {MAX_SERIES_LENGTH:,} items, not {count:,}.")
    return list(range(first, first + count * step, step))
