"""The built-in aggregates, a file per family.

Each is an `Accumulator`: templates that the compiler inlines in a query's loop. `add` runs for
every row, so whatever can wait is left to `result`.
"""

from collections.abc import Iterator, Mapping
from importlib import import_module

from tailrace.functions.aggregates.definition import AggregateDefinition

__all__ = ["AggregateDefinition", "definitions"]

# An index, so that a query loads only the families that it uses.
_FAMILIES = {
    "totals": "COUNT SUM SUM_LIST AVG",
    "extremes": "MIN MAX MIN_BY MAX_BY",
    "order": "EARLIEST_BY_OFFSET LATEST_BY_OFFSET EARLIEST_BY_TIME LATEST_BY_TIME",
    "collections": "COLLECT_LIST COLLECT_SET COUNT_DISTINCT HISTOGRAM ATTR STRING_AGG",
    "rankings": "TOPK TOPKDISTINCT PERCENTILE",
    "statistics": "VAR_SAMP STDDEV_SAMP STDDEV_SAMPLE CORRELATION",
    "series": "SUMMARY QUALITY TIME_WEIGHTED_AVG",
    "periods": "RHYTHM EXPECTED_COUNT",
    "counters": "INCREASE RATE DURATION_WHERE",
}
_FAMILY_OF = {name: family for family, names in _FAMILIES.items() for name in names.split()}


class _Definitions(Mapping[str, AggregateDefinition]):
    def __getitem__(self, name: str) -> AggregateDefinition:
        members = vars(import_module(f"{__name__}.{_FAMILY_OF[name]}")).values()
        return next(it for it in members if isinstance(it, AggregateDefinition) and it.name == name)

    def __iter__(self) -> Iterator[str]:
        return iter(_FAMILY_OF)

    def __len__(self) -> int:
        return len(_FAMILY_OF)


def definitions() -> Mapping[str, AggregateDefinition]:
    return _Definitions()
