"""Table functions: each value in the list that one returns becomes a row."""

from itertools import product

from tailrace.functions.signatures import Inline, T, table

MAX_CUBE_VALUES = 16


@table(examples={"EXPLODE(ARRAY['on', NULL, 'off'])": ["on", None, "off"]}, can_fail=False)
def explode(array: list[T] | None) -> Inline[list[T]]:
    """Give a row for each item of an array, and none for a NULL array."""
    return Inline(f"{array} or []")


@table(examples={"CUBE_EXPLODE(ARRAY[7, 8])": [[None, None], [None, 8], [7, None], [7, 8]]})
def cube_explode(array: list[T | None] | None) -> list[list[T | None]]:
    """Give a row for each way to replace some of an array's items with NULL.

    An array with more than 16 items that are not NULL is a failure.
    """
    if array is None:
        return []
    if (count := len(array) - array.count(None)) > MAX_CUBE_VALUES:
        raise ValueError(f"CUBE_EXPLODE takes at most {MAX_CUBE_VALUES} values, not {count}.")
    return list(map(list, product(*([None] if x is None else [None, x] for x in array))))
