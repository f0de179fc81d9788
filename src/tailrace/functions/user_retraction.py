"""A user's aggregate over a table: what the engine keeps so that retraction leaves no residue.

A row that `add` refused is never given to `retract`. And `retract` cannot undo the rounding of
doubles, so an aggregate that takes a DOUBLE also keeps each group's rows. Its state is built again
from them once the values that have left are much larger, in sum, than those that remain. That is
at once when an outlier leaves, and otherwise so rarely that it costs little for each row.
"""

from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import Any

from msgspec.structs import replace

from tailrace.functions.routines import AggregateFunction, Migration
from tailrace.model.keys import freeze
from tailrace.model.types import DOUBLE

_MOST_GONE_PER_PRESENT = 16
_LARGEST_SIZE = 1e150  # From here on a square may overflow, and so is never trusted.

# Counts of the refused rows; [count, values] of the kept rows; and for each DOUBLE argument, the
# sum of its sizes in the rows that are present, and in those that have gone since the last build.
Rows = list[Any]


class _Retraction:
    def __init__(self, inner: AggregateFunction) -> None:
        steps: Any = inner.constants
        self._init: Callable[[], Any] = steps["init"]
        self._add: Callable[..., Any] = steps["add"]
        self._retract: Callable[..., Any] = steps["retract"]
        self._doubles = [place for place, type_ in enumerate(inner.parameters) if type_ == DOUBLE]

    def new_rows(self) -> Rows:
        return [{}, {}, [0.0] * len(self._doubles), [0.0] * len(self._doubles)]

    def add(self, state: Any, rows: Rows, *values: Any) -> Any:
        try:
            state = self._add(state, *values)
        except Exception:
            identity = freeze(list(values))
            rows[0][identity] = rows[0].get(identity, 0) + 1
            raise
        if self._doubles:
            rows[1].setdefault(freeze(list(values)), [0, values])[0] += 1
            for index, place in enumerate(self._doubles):
                rows[2][index] += _size(values[place])
        return state

    def retract(self, state: Any, rows: Rows, *values: Any) -> Any:
        refused, kept, present, gone = rows
        if refused and (identity := freeze(list(values))) in refused:
            refused[identity] -= 1
            if not refused[identity]:
                del refused[identity]
            return state
        if self._doubles:
            kept[identity := freeze(list(values))][0] -= 1
            if not kept[identity][0]:
                del kept[identity]
            for index, place in enumerate(self._doubles):
                size = _size(values[place])
                present[index] -= size
                gone[index] += size if size < _LARGEST_SIZE else inf
                if not kept or gone[index] > _MOST_GONE_PER_PRESENT * present[index]:
                    return self._build(rows)
        return self._retract(state, *values)

    def _build(self, rows: Rows) -> Any:
        state, kept = self._init(), rows[1]
        rows[1:] = self.new_rows()[1:]
        for count, values in kept.values():
            for _ in range(count):
                with suppress(Exception):  # `add` took this row before; now it counts as refused.
                    state = self.add(state, rows, *values)
        return state


def _size(value: float | None) -> float:
    size = abs(value or 0.0)
    return size if size < _LARGEST_SIZE else _LARGEST_SIZE  # NaN too.


def with_retraction(inner: AggregateFunction, listed: str) -> AggregateFunction:
    """Give a user's aggregate its form for tables. `listed` is the text of its arguments."""
    steps = _Retraction(inner)
    own = {"new_rows": steps.new_rows, "add": steps.add, "retract": steps.retract}
    over_table = replace(
        inner,
        init=(*inner.init, "{new_rows}()"),
        add=f"{{s0}} = {{add}}({{s0}}, {{s1}}{listed})",
        retract=f"{{s0}} = {{retract}}({{s0}}, {{s1}}{listed})",
        constants={**inner.constants, **own},
        migration=Migration(1, rebuilds=DOUBLE in inner.parameters),
    )
    return replace(inner, over_table=over_table)
