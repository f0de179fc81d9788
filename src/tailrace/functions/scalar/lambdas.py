"""Functions that apply a lambda to an array or a map. If it fails for an item, the call fails."""

from collections.abc import Callable
from functools import reduce

from tailrace.functions.signatures import Boolean, Inline, K, Ordered, T, U, V, scalar


@scalar(examples={"TRANSFORM(ARRAY[1, 2], x => x * 10)": [10, 20]})
def transform(array: list[T], item: Callable[[T], U]) -> Inline[list[U]]:
    """Replace each item of an array, or each key and value of a map, with a lambda's result.

    For a map, a NULL result or two equal keys is a failure.
    """
    return Inline(f"[*map({item}, {array})]")


@scalar(
    name="TRANSFORM",
    examples={"TRANSFORM(MAP('a' := 1), (k, v) => UCASE(k), (k, v) => v + 1)": {"A": 2}},
)
def transform_map(
    map_: dict[K, V], key: Callable[[K, V], Ordered], value: Callable[[K, V], U]
) -> dict[Ordered, U]:
    result = {key(*entry): value(*entry) for entry in map_.items()}
    if len(result) < len(map_):
        raise ValueError("TRANSFORM gave two entries of a map the same key.")
    return _without_nulls(result, "TRANSFORM")


@scalar(examples={"FILTER(ARRAY[4, NULL, 9], x => x > 5)": [9]})
def filter_(array: list[T], keep: Callable[[T], Boolean]) -> list[T]:
    """Return the items of an array, or the entries of a map, for which a lambda is true.

    Keeping an entry whose value is NULL is a failure.
    """
    return [item for item in array if keep(item)]


@scalar(name="FILTER", examples={"FILTER(MAP('a' := 1, 'b' := 2), (k, v) => v > 1)": {"b": 2}})
def filter_map(map_: dict[K, V], keep: Callable[[K, V], Boolean]) -> dict[K, V]:
    kept = {key: value for key, value in map_.items() if keep(key, value)}
    return _without_nulls(kept, "FILTER")


@scalar(examples={"REDUCE(ARRAY[4, 9], 100, (sum, x) => sum + x)": 113})
def reduce_(array: list[T] | None, state: U, step: Callable[[U, T], U]) -> U | None:
    """Fold the items of an array, or the entries of a map, into a state.

    The lambda must return the state's type. A NULL array or map leaves the state as it is.
    """
    return reduce(step, array or (), state)


@scalar(name="REDUCE", examples={"REDUCE(MAP('ab' := 5), 0, (n, k, v) => n + LEN(k) * v)": 10})
def reduce_map(map_: dict[K, V] | None, state: U, step: Callable[[U, K, V], U]) -> U | None:
    for key, value in (map_ or {}).items():
        state = step(state, key, value)
    return state


def _without_nulls(entries: dict[K, V], name: str) -> dict[K, V]:
    """Fail as ksqlDB does, whose way of collecting a map refuses NULLs."""
    if None in entries or None in entries.values():
        raise ValueError(f"{name} cannot put a NULL in a map. Use IFNULL, or FILTER it out.")
    return entries
