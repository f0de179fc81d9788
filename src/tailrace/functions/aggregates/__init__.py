"""The built-in aggregates, a file per family.

Each is an `Accumulator`: templates that the compiler inlines in a query's loop. `add` runs for
every row, so whatever can wait is left to `result`.
"""

from collections.abc import Mapping
from functools import cache
from importlib import import_module

from tailrace.functions.aggregates.definition import AggregateDefinition

__all__ = ["AggregateDefinition", "definitions"]

_FAMILIES = ("totals", "extremes", "order", "collections", "rankings", "statistics", "series")


@cache
def definitions() -> Mapping[str, AggregateDefinition]:
    return {
        member.name: member
        for family in _FAMILIES
        for member in vars(import_module(f"{__name__}.{family}")).values()
        if isinstance(member, AggregateDefinition)
    }
