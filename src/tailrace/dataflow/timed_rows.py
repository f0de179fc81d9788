"""Result rows that carry their time, for those who write them to a topic."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec import defstruct

from tailrace.dataflow.collectors import Collector
from tailrace.plan.steps import Query


def row_type(time: str, values: Sequence[str], deleted: str) -> Any:
    """Return the type of a row whose parts have these attribute names."""
    members: list[Any] = [time, *values, ("watermark", int, 0), (deleted, bool, False)]
    return defstruct("Row", members, array_like=True, gc=False)


def value_names(count: int) -> list[str]:
    return [f"v{place}" for place in range(count)]


def timed_collector(query: Query, deliver: Callable[[list[Any]], None]) -> Collector:
    """Return a collector whose rows have the attributes `time`, `deleted`, `v0`, `v1`, ..."""
    row = row_type("time", value_names(len(query.outputs)), "deleted")
    collector = Collector(query, row, partial(row, deleted=True), deliver)
    collector.is_timed = True
    return collector
