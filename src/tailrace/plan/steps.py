"""The logical plan: a tree of steps, from scans up to a query's output.

A step passes on the slots of its inputs and adds its own; only `Aggregate` hides its input's.
Besides rows, *deletions* flow up the tree: a table's tombstones and a stream's null values. A
deletion has a time, the step's `key` and `bounds`, and NULL in every other slot.
"""

from typing import Literal

from msgspec import Struct

from tailrace.functions.routines import AggregateFunction, Routine
from tailrace.model.errors import Span
from tailrace.model.sources import Source
from tailrace.model.windows import Window
from tailrace.plan.terms import Slot, Term

JoinKind = Literal["INNER", "LEFT", "RIGHT", "FULL"]


class Step(Struct, frozen=True, kw_only=True):
    is_table: bool
    key: tuple[Slot, ...]
    bounds: tuple[Slot, Slot] | None = None  # WINDOWSTART and WINDOWEND, if the key has a window.


class Scan(Step, frozen=True, kw_only=True):
    source: Source
    columns: tuple[Slot, ...]  # One for each of the source's columns.
    time: Slot
    partition: Slot
    offset: Slot


class Filter(Step, frozen=True, kw_only=True):
    """WHERE or HAVING."""

    input: Step
    condition: Term


class Rekey(Step, frozen=True, kw_only=True):
    """PARTITION BY: fills each slot of `key` from a term. PARTITION BY NULL has none."""

    input: Step
    terms: tuple[Term, ...]


class TableCall(Struct, frozen=True):
    slot: Slot
    routine: Routine
    arguments: tuple[Term, ...]


class Explode(Step, frozen=True, kw_only=True):
    """Table functions, zipped and padded with NULL."""

    input: Step
    calls: tuple[TableCall, ...]


class Lag(Step, frozen=True, kw_only=True):
    """Fills `slot` with what `term` was, `distance` rows of the same partition ago."""

    input: Step
    slot: Slot
    term: Term
    partition: tuple[Term, ...]
    distance: int
    default: Term


class AggregateCall(Struct, frozen=True):
    slot: Slot
    function: AggregateFunction
    arguments: tuple[Term, ...]
    filter: Term | None = None


class Aggregate(Step, frozen=True, kw_only=True):
    """GROUP BY: fills each slot of `key` from a term of `groups`.

    Over a table it retracts; over a windowed table it is a rollup, where an update replaces.
    """

    input: Step
    groups: tuple[Term, ...]
    calls: tuple[AggregateCall, ...]
    window: Window | None = None
    emit_final: bool = False


class Join(Step, frozen=True, kw_only=True):
    """Matches rows whose `left_on` and `right_on` are equal. The two have the same type.

    `key` is one new slot that holds the matched value, from whichever side is present. If the
    sides are windowed, their windows must match too, and `bounds` are new slots likewise.
    """

    kind: JoinKind
    left: Step
    right: Step
    left_on: Term
    right_on: Term


class StreamJoin(Join, frozen=True, kw_only=True):
    before_ms: int
    after_ms: int
    grace_ms: int | None


class LookupJoin(Join, frozen=True, kw_only=True):
    """A stream against a table's primary key."""


class TableJoin(Join, frozen=True, kw_only=True):
    """Two tables on their primary keys."""


class ForeignKeyJoin(Join, frozen=True, kw_only=True):
    """Any term of the left table against the right's primary key. Its `key` is the left's own."""


class Output(Struct, frozen=True):
    """A column of a query's result. If it shows a key column, its term is a slot of `root.key`."""

    name: str
    term: Term


class Query(Struct, frozen=True, kw_only=True):
    root: Step
    outputs: tuple[Output, ...]  # With a sink: one for each of its columns, in their order.
    span: Span
    limit: int | None = None
    interval: int = 1  # PRINT ... INTERVAL shows only every nth row.


def inputs(step: Step) -> tuple[Step, ...]:
    if isinstance(step, Join):
        return step.left, step.right
    if isinstance(step, Filter | Rekey | Explode | Lag | Aggregate):
        return (step.input,)
    return ()


def all_steps(root: Step) -> list[Step]:
    """Return the steps of a tree, inputs first and left before right."""
    return [*(step for child in inputs(root) for step in all_steps(child)), root]


def window_of(step: Step) -> Window | None:
    """Return the window that is part of a step's key."""
    if step.bounds is None:
        return None
    if isinstance(step, Scan):
        return step.source.window
    return step.window if isinstance(step, Aggregate) else window_of(inputs(step)[0])


def scans(root: Step) -> list[Scan]:
    return [step for step in all_steps(root) if isinstance(step, Scan)]
