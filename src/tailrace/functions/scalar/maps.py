"""Functions of maps."""

from collections.abc import Sequence
from itertools import chain, repeat
from typing import Annotated, Any

from tailrace.functions.routines import Argument
from tailrace.functions.scalar.ordering import ascending
from tailrace.functions.signatures import Boolean, Inline, K, Ordered, V, scalar
from tailrace.model.types import NULL, ArrayType, MapType, Primitive, SqlType, StructType

_Entry = Annotated[dict[str, Any], Primitive("STRUCT<K, V>")]


@scalar(examples={"MAP_KEYS(MAP('rpm' := 900))": ["rpm"]}, can_fail=False)
def map_keys(map_: dict[K, V]) -> Inline[list[K]]:
    """Return a map's keys."""
    return Inline(f"[*{map_}]")


@scalar(examples={"MAP_VALUES(MAP('rpm' := 900))": [900]}, can_fail=False)
def map_values(map_: dict[K, V]) -> Inline[list[V]]:
    """Return a map's values, in the order of MAP_KEYS."""
    return Inline(f"[*{map_}.values()]")


@scalar(
    examples={"MAP_UNION(MAP('a' := 1, 'b' := 2), MAP('b' := 3))": {"a": 1, "b": 3}}, can_fail=False
)
def map_union(left: dict[K, V] | None, right: dict[K, V] | None) -> dict[K, V] | None:
    """Return the entries of both maps; for a key in both, the second's. A NULL map is ignored."""
    return right if left is None else left if right is None else left | right


@scalar(examples={"AS_MAP(ARRAY['a', 'b'], ARRAY[1])": {"a": 1, "b": None}})
def as_map(keys: list[Ordered], values: list[V]) -> dict[Ordered, V | None]:
    """Pair keys with values. A key left over gets NULL; a NULL key is a failure."""
    if None in keys:
        raise ValueError("A map's key cannot be NULL.")
    return dict(zip(keys, chain(values, repeat(None)), strict=False))


def _entries_type(arguments: Sequence[Argument]) -> SqlType:
    given = arguments[0].type
    key, value = (given.key, given.value) if isinstance(given, MapType) else (NULL, NULL)
    return ArrayType(StructType((("K", key), ("V", value))))


@scalar(
    examples={"ENTRIES(MAP('b' := 2, 'a' := 1), TRUE)": [{"K": "a", "V": 1}, {"K": "b", "V": 2}]},
    returns=_entries_type,
    can_fail=False,
)
def entries(map_: dict[Ordered, V], sorted_: Boolean) -> list[_Entry]:
    """Return a struct for each entry, with its key in `K` and its value in `V`, sorted or not."""
    return [{"K": key, "V": map_[key]} for key in (ascending([*map_]) if sorted_ else map_)]
