"""The logical plan: a tree of steps, from scans up to a query's output.

Any step can be the input of any other, and a tree may scan one source several times. Each scan has
slots of its own, so that later steps can tell the copies apart.

A step passes on the slots of its inputs and adds its own. `Aggregate`, `Project` and `Union` hide
the slots of their input. Besides rows, steps pass on *deletions*: a table's tombstones and a
stream's null values. A deletion has a time, the step's `key` and `bounds`, and NULL in every other
slot.
"""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tailrace.functions.routines import AggregateFunction, Routine
from tailrace.model.errors import Span
from tailrace.model.sources import Source
from tailrace.model.windows import Window
from tailrace.plan.terms import Slot, Term

JoinKind = Literal["INNER", "LEFT", "RIGHT", "FULL"]

UNBOUNDED_MS = 2**50  # As a join's time bound, it is longer than from 1970 to the year 9999.


class Step(Struct, frozen=True, kw_only=True):
    """One node of a plan. Its rows form a stream or a table, with the key `key`."""

    is_table: bool
    key: tuple[Slot, ...]
    bounds: tuple[Slot, Slot] | None = None  # WINDOWSTART and WINDOWEND, if the key has a window.


class Scan(Step, frozen=True, kw_only=True):
    """Reads a stream or table, and provides a slot for each column and pseudo-column."""

    source: Source
    columns: tuple[Slot, ...]  # One for each of the source's columns.
    time: Slot
    partition: Slot
    offset: Slot


class Transform(Step, frozen=True, kw_only=True):
    """A step with one input."""

    input: Step


class Project(Transform, frozen=True, kw_only=True):
    """A SELECT list that feeds another step: fills each slot of `columns` from a term.

    Its rows have the same key and window as its input's. The slots of `key` are among `columns`.
    """

    columns: tuple[Slot, ...]
    terms: tuple[Term, ...]
    time: Slot


class AddColumns(Project, frozen=True, kw_only=True):
    """Like `Project`, but passes on the slots of its input too. Its key may be among those."""


class Filter(Transform, frozen=True, kw_only=True):
    """WHERE or HAVING."""

    condition: Term
    # A join orders the table's changes by their times. So each change that fails the condition
    # ends a version, even if the key's previous change has failed too.
    reads_versions: bool = False


class Rekey(Transform, frozen=True, kw_only=True):
    """PARTITION BY: fills each slot of `key` from a term. PARTITION BY NULL has none."""

    terms: tuple[Term, ...]


class TableCall(Struct, frozen=True):
    """One call of a table function. `slot` takes each of its values in turn."""

    slot: Slot
    routine: Routine
    arguments: tuple[Term, ...]


class Explode(Transform, frozen=True, kw_only=True):
    """Makes a row for each value of its table functions. Shorter results are padded with NULL."""

    calls: tuple[TableCall, ...]


class Lag(Transform, frozen=True, kw_only=True):
    """Fills `slot` with the value that `term` had `distance` rows earlier in the same partition."""

    slot: Slot
    term: Term
    partition: tuple[Term, ...]
    distance: int
    default: Term


class Distinct(Transform, frozen=True, kw_only=True):
    """Passes on only the first row for each combination of values of `terms`.

    Over a table, those values are its key, and its row is deleted with the last row that had them.
    """

    terms: tuple[Term, ...]

    @property
    def partition(self) -> tuple[Term, ...]:
        return self.terms


class Union(Step, frozen=True, kw_only=True):
    """UNION ALL: passes on the rows of all branches. Each branch has its terms for `columns`."""

    branches: tuple[Step, ...]
    terms: tuple[tuple[Term, ...], ...]
    columns: tuple[Slot, ...]


class SortKey(Struct, frozen=True):
    """One item of ORDER BY."""

    term: Term
    descending: bool = False
    nulls_first: bool = False


class Sort(Transform, frozen=True, kw_only=True):
    """Holds all rows until the input ends, and then passes on the first `limit`, in order."""

    by: tuple[SortKey, ...] = ()  # With none, rows are sorted by their time.
    limit: int | None = None
    offset: int = 0  # How many of those first rows are left out.
    ties_by_time: bool = False


class Alert(Transform, frozen=True, kw_only=True):
    """Gives a row whenever an episode fires or is resolved. `key` is filled from `partition`."""

    partition: tuple[Term, ...]
    when: Term | None  # None means that the key is silent.
    clear_when: Term | None
    for_ms: int
    # What the message shows of a record: each slot of `kept` takes the value of a term of `shown`.
    shown: tuple[Term, ...]
    kept: tuple[Slot, ...]
    change: tuple[Slot, Slot, Slot, Slot]  # STATE, SINCE, CHANGED_AT and PAST.
    silent_for: Term | None = None  # In place of `for_ms`, if each record gives the length.


class AggregateCall(Struct, frozen=True):
    """One call of an aggregate function. `slot` takes its result."""

    slot: Slot
    function: AggregateFunction
    arguments: tuple[Term, ...]
    filter: Term | None = None


class Frame(Struct, frozen=True):
    """The rows around the current one that an aggregate with OVER reads.

    A bound is a distance: in rows, in groups of peers, or in the value of ORDER BY. It is negative
    before the current row, and None at either end of the partition.
    """

    unit: Literal["ROWS", "GROUPS", "RANGE"]
    start: int | None
    end: int | None

    @property
    def is_one_row(self) -> bool:
        return self.unit == "ROWS" and self.start == self.end

    @property
    def looks_ahead(self) -> bool:
        return self.end is None or self.end > 0


class Over(Transform, frozen=True, kw_only=True):
    """Fills the slots of the calls that share one OVER (PARTITION BY ... ORDER BY ...).

    Unless its input `is_sorted` for it, the first key of `by` is time, and it orders the rows.
    """

    partition: tuple[Term, ...]
    by: tuple[SortKey, ...]
    ranks: tuple[tuple[str, Slot], ...]  # ROW_NUMBER, RANK or DENSE_RANK, and its slot.
    calls: tuple[tuple[Frame, AggregateCall], ...]
    is_sorted: bool = False
    time: Term | None = None  # The start of a window, if that stands for a row's own time.
    grace_ms: int | None = None
    idle_timeout_ms: int | None = None

    @property
    def looks_ahead(self) -> bool:
        """Whether a row waits for later rows of its partition, and so leaves out of time order."""
        return any(frame.looks_ahead for frame, _ in self.calls)

    @property
    def goes_by_stream_time(self) -> bool:
        """Whether it is stream time that lets its rows go, and not a sort or a window's close."""
        return not self.is_sorted and self.time is None

    @property
    def has_peers(self) -> bool:
        """Whether a row's results can depend on later rows with the same time."""
        return len(self.by) > 1 or any(frame.unit != "ROWS" for frame, _ in self.calls)


class TopN(Transform, frozen=True, kw_only=True):
    """Keeps the rows whose rank is at most `limit`, for each value of `groups` and each window.

    Its key has a slot for each group, and then `position` unless there is only one position.
    """

    groups: tuple[Term, ...]
    by: tuple[SortKey, ...]
    function: str  # ROW_NUMBER, RANK or DENSE_RANK.
    limit: int
    slot: Slot  # The rank.
    position: Slot  # Numbers a group's rows from 1, even if their ranks are equal.
    newest_wins: bool  # Of a stream's rows that `by` does not tell apart.
    emit_final: bool = False  # Its input ends, and has no row twice.

    @property
    def partition(self) -> tuple[Term, ...]:
        return (*self.groups, *(self.bounds or ())[:1])

    @property
    def keeps_one(self) -> bool:
        return self.function == "ROW_NUMBER" and self.limit == 1


class Aggregate(Transform, frozen=True, kw_only=True):
    """GROUP BY: fills each slot of `key` from a term of `groups`.

    Over a table, a row that changes is first retracted from its old group. Over a windowed table it
    is a rollup: an update of a child window replaces what that window gave before.
    """

    groups: tuple[Term, ...]
    calls: tuple[AggregateCall, ...]
    window: Window | None = None
    emit_final: bool = False
    drops_empty_groups: bool = False  # The filter after it does so, as in standard SQL.
    every_ms: int | None = None  # A group gives at most about one row in this time.


class Join(Step, frozen=True, kw_only=True):
    """Matches rows whose `left_on` and `right_on` are equal. The two have the same type.

    If it `fills_key`, `key` is one new slot that holds the matched value, from whichever side is
    present. Windowed sides must then match in their windows too, and `bounds` are new slots
    likewise. Otherwise `key` and `bounds` are slots of its inputs.
    """

    kind: JoinKind
    left: Step
    right: Step
    left_on: Term
    right_on: Term
    also_on: tuple[tuple[Term, Term], ...] = ()  # Further pairs of terms that must be equal.
    condition: Term | None = None  # What else a pair of rows must satisfy to match.
    fills_key: bool = False

    @property
    def left_terms(self) -> tuple[Term, ...]:
        return self.left_on, *(left for left, _ in self.also_on)

    @property
    def right_terms(self) -> tuple[Term, ...]:
        return self.right_on, *(right for _, right in self.also_on)


class StreamJoin(Join, frozen=True, kw_only=True):
    """Joins two streams. Rows match if their times are within the given distances."""

    before_ms: int
    after_ms: int
    grace_ms: int | None
    idle_timeout_ms: int | None = None
    # Even with no grace, a live unmatched row waits until stream time has passed its bounds.
    waits: bool = False
    reads_windows: bool = False  # The rows of at least one side come from closed windows.
    has_bound_in_on: bool = False  # ON, and not WITHIN, gives at least one of the distances.

    @property
    def is_unbounded(self) -> bool:
        return max(self.before_ms, self.after_ms) >= UNBOUNDED_MS

    @property
    def holds_rows(self) -> bool:
        """Whether an unmatched row waits until no match can come."""
        return self.kind != "INNER" and self.grace_ms is not None

    @property
    def holds_file_rows(self) -> bool:
        """Whether an unmatched row waits if it is from a file, though a live one does not."""
        return self.kind != "INNER" and self.grace_ms is None

    @property
    def reach_ms(self) -> int:
        """How long after a row of an outer side its match can be dated."""
        left_ms = 0 if self.kind == "RIGHT" else self.after_ms
        return max(left_ms, 0 if self.kind == "LEFT" else self.before_ms)


class Versions(Struct, frozen=True):
    """Makes a lookup find the table's row that held at the time of the stream's row."""

    keep_ms: int | None  # How long a version is kept once it has been replaced. None is for good.
    # The time that FOR SYSTEM_TIME AS OF names. Without that clause the row's own time is used, and
    # a row that is older than every version finds the oldest.
    as_of: Slot | None = None
    # The table is the side of an outer join of tables that may have no row. So a record that is
    # older than every version finds none.
    is_optional: bool = False

    @property
    def finds_oldest(self) -> bool:
        return self.as_of is None and not self.is_optional


class LookupJoin(Join, frozen=True, kw_only=True):
    """Looks each row of a stream or a windowed table up in a table, by the table's primary key."""

    versions: Versions | None = None  # With None, it finds the table's latest row.


class TableJoin(Join, frozen=True, kw_only=True):
    """Joins two tables on their primary keys."""


class ForeignKeyJoin(Join, frozen=True, kw_only=True):
    """Joins any term of the left table with the right's primary key. It keeps the left's key."""


class RowJoin(Join, frozen=True, kw_only=True):
    """Joins two tables on any terms. A row can have several matches.

    Its key is the key and window of the left side, of the right side, or of both.
    """

    keyed_by: Literal["left", "right", "both"]
    by_window: bool = False  # Only rows of the same window match, so closed ones can be forgotten.


class HashJoin(Join, frozen=True, kw_only=True):
    """Joins any two inputs that end, as standard SQL does. It reads all of the right one first.

    It has no key of its own. An inner or left join of two tables keeps the left's key and window,
    though these may then repeat.
    """


class Output(Struct, frozen=True):
    """A column of a query's result. If it shows a key column, its term is a slot of `root.key`."""

    name: str
    term: Term


class Query(Struct, frozen=True, kw_only=True):
    """A planned SELECT: a tree of steps, and the columns to compute from the root's rows."""

    root: Step
    outputs: tuple[Output, ...]  # In a persistent query, these are the sink's columns, in order.
    span: Span
    limit: int | None = None
    offset: int = 0  # How many rows are passed over before the first is shown.
    interval: int = 1  # PRINT ... INTERVAL shows only every nth row.
    # The tables that its SQL joins by time, and whose queries it has in its own steps instead.
    computed_tables: tuple[Source, ...] = ()


def inputs(step: Step) -> tuple[Step, ...]:
    if isinstance(step, Join):
        return step.left, step.right
    if isinstance(step, Union):
        return step.branches
    return (step.input,) if isinstance(step, Transform) else ()


def with_inputs(step: Step, new: Sequence[Step]) -> Step:
    if isinstance(step, Join):
        return replace(step, left=new[0], right=new[1])
    if isinstance(step, Union):
        return replace(step, branches=tuple(new))
    return replace(step, input=new[0]) if isinstance(step, Transform) else step


def terms_of(step: Step) -> tuple[Term, ...]:
    """Return the terms that a step evaluates."""
    match step:
        case Filter():
            return (step.condition,)
        case Project() | Rekey() | Distinct():
            return step.terms
        case Union():
            return tuple(term for terms in step.terms for term in terms)
        case Sort():
            return tuple(key.term for key in step.by)
        case Explode():
            return tuple(term for call in step.calls for term in call.arguments)
        case Lag():
            return step.term, step.default, *step.partition
        case TopN():
            return *step.groups, *(key.term for key in step.by)
        case Over():
            read = (term for _, call in step.calls for term in (*call.arguments, call.filter))
            by = (key.term for key in step.by)
            return *step.partition, *by, *filter(None, (*read, step.time))
        case Alert():
            rule = step.when, step.clear_when, step.silent_for
            return *step.partition, *step.shown, *filter(None, rule)
        case Aggregate():
            read = (term for call in step.calls for term in (*call.arguments, call.filter))
            return *step.groups, *(term for term in read if term is not None)
        case LookupJoin(versions=Versions(as_of=Slot() as as_of)):
            return *step.left_terms, *step.right_terms, as_of, *filter(None, [step.condition])
        case Join():
            return *step.left_terms, *step.right_terms, *filter(None, [step.condition])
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
