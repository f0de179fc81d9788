"""Facts about plans that the compiler and the engine need. Nothing here runs or changes a query.

Some facts depend on the queries upstream. `Producer` lets a function follow a scan of a table
into the query that fills that table.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator

from tailrace.model.sources import Column
from tailrace.model.types import BIGINT, TIMESTAMP
from tailrace.model.windows import Window
from tailrace.plan.steps import (
    Aggregate,
    Alert,
    Distinct,
    Explode,
    Filter,
    Join,
    LookupJoin,
    Over,
    Project,
    Query,
    Rekey,
    Scan,
    Step,
    StreamJoin,
    TopN,
    all_steps,
    inputs,
    scans,
)
from tailrace.plan.terms import Contained, Slot, Term, free_slots
from tailrace.plan.time_columns import copied_columns

# Takes a source's name. Returns the query that fills it, or None if its rows come from outside.
Producer = Callable[[str], Query | None]

_ALERT_IDLE_MS = 1000  # An alert minds any silence.


def result_columns(query: Query) -> list[Column]:
    return [Column(output.name, output.term.type) for output in query.outputs]


def shown_columns(query: Query) -> list[Column]:
    """Return a result's columns for a file, a database or a data frame.

    SQL has window bounds as BIGINTs. Here they are TIMESTAMPs, which have the same values.
    """
    bounds = bound_columns(query)
    return [
        Column(each.name, TIMESTAMP if each.name in bounds else each.term.type)
        for each in query.outputs
    ]


def bound_columns(query: Query) -> tuple[str, ...]:
    """Return the names of the outputs that only pass on a window's bound, from any query."""
    fillers: dict[Term, list[Term]] = {}
    stored: set[Term] = set()
    for step in all_steps(query.root):
        if isinstance(step, Scan):
            stored.update(it for it in step.columns if it.name in step.source.bound_columns)
        for slot, term in copied_columns(step):
            fillers.setdefault(slot, []).append(term)

    def is_bound(term: Term) -> bool:
        if isinstance(term, Contained):
            return is_bound(term.inner)
        if not isinstance(term, Slot) or term.type != BIGINT:
            return False
        is_passed_on = term in fillers and all(map(is_bound, fillers[term]))
        return is_window_bound(term) or term in stored or is_passed_on

    return tuple(each.name for each in query.outputs if is_bound(each.term))


def is_window_bound(term: Term, names: Collection[str] = ("WINDOWSTART", "WINDOWEND")) -> bool:
    return isinstance(term, Slot) and term.name in names and term.type == BIGINT


def is_row_by_row(query: Query) -> bool:
    """Say whether each row of a query's result comes from one record, as soon as that is read."""
    return all(isinstance(step, Scan | Filter | Explode) for step in all_steps(query.root))


def idle_timeout_of(step: Step) -> int | None:
    if isinstance(step, Aggregate):
        return step.window.idle_timeout_ms if step.window else None
    return step.idle_timeout_ms if isinstance(step, StreamJoin | Over) else None


def idle_timeouts_ms(query: Query) -> list[int]:
    steps = all_steps(query.root)
    timeouts = list(map(idle_timeout_of, steps))
    timeouts += [step.every_ms for step in steps if isinstance(step, Aggregate)]
    timeouts += [_ALERT_IDLE_MS for step in steps if isinstance(step, Alert)]
    return list(filter(None, timeouts))


def revision_span_ms(query: Query) -> int:
    """Return how long, in stream time, a record can still count in a window with REVISE FOR."""
    windows = (step.window for step in all_steps(query.root) if isinstance(step, Aggregate))
    spans = (
        window.size_ms + (window.grace_ms or 0) + window.delay_ms + window.revise_ms
        for window in windows
        if window and window.revise_ms
    )
    return max(spans, default=0)


def holds_back(step: Step) -> bool:
    """Say whether a join or an OVER keeps a live row until its stream time has moved on."""
    if isinstance(step, Over):
        return step.goes_by_stream_time and (step.grace_ms is not None or delay_ms(step.input) > 0)
    return isinstance(step, StreamJoin) and (step.holds_rows or step.waits)


def delay_ms(step: Step) -> int:
    """Return how far a stream's row can be behind the stream time of the steps that held it back.

    An unmatched row is written when no match can come, but keeps its own time. A join that has an
    IDLE TIMEOUT may notice only that much later. The result is 0 only if no step holds rows.
    """
    if step.is_table:
        return 0
    if isinstance(step, Scan):
        return step.source.delay_ms
    before_ms = max(map(delay_ms, inputs(step)))
    if isinstance(step, Over):
        own_ms = (step.grace_ms or 0) + (step.idle_timeout_ms or 0)
        return max(before_ms + own_ms, int(step.grace_ms is not None))
    if window := closed_windows_read(step):
        return window.size_ms + (window.grace_ms or 0) + window.delay_ms
    if not (isinstance(step, StreamJoin) and holds_back(step)):
        return before_ms
    return max(before_ms + step.reach_ms + (step.grace_ms or 0) + (step.idle_timeout_ms or 0), 1)


def closed_windows_read(step: Step) -> Window | None:
    """Return the kind of window whose rows a step turns into a stream."""
    aggregate = origin(step.input) if isinstance(step, Rekey) else None
    return aggregate.window if aggregate else None


def passed_on(term: Term, step: Step) -> Term:
    """Return the earliest slot that a column of a step's rows is a plain copy of."""
    for each in reversed(all_steps(step)):
        if isinstance(each, Project) and term in each.columns:
            copied = each.terms[each.columns.index(term)]
            term = copied if isinstance(copied, Slot) else term
    return term


def step_ids(root: Step) -> dict[int, str]:
    """Return a name such as `aggregate-1` for each step, by the step's `id()`.

    State is stored under these names. Each kind of step is numbered separately, so adding or
    removing a WHERE does not rename the other steps.
    """
    seen: Counter[str] = Counter()
    names = {}
    for step in all_steps(root):
        is_having = isinstance(step, Filter) and isinstance(step.input, Aggregate)
        kind = "having" if is_having else type(step).__name__.lower()
        kind = "versions" if isinstance(step, Filter) and step.reads_versions else kind
        seen[kind] += 1
        names[id(step)] = f"{kind}-{seen[kind]}"
    return names


def origin(step: Step, producer: Producer = lambda name: None) -> Aggregate | None:
    """Return the aggregate whose groups are this step's rows, if there is one."""
    *_, first = _lineage(step, producer)
    return first if isinstance(first, Aggregate) else None


def has_time_per_key(
    step: Aggregate, origin_of: Callable[[Step], Aggregate | None] = origin
) -> bool:
    """Say whether each key has its own stream time.

    A rollup has if its children have, and it groups by their key.
    """
    while child := origin_of(step.input):
        if step.groups != step.input.key:
            return False
        step = child
    return step.window is not None and step.window.time_per_key


def top_n_of(step: Step, producer: Producer = lambda name: None) -> TopN | None:
    """Return the Top-N whose rows are this step's, if there is one."""
    *_, first = _lineage(step, producer)
    return first if isinstance(first, TopN) else None


def is_closed_windows(step: Step) -> bool:
    """Say whether a table's rows are windows that never change, so that they can be a stream."""
    aggregate = origin(step)
    if aggregate is None or aggregate.window is None:
        return False
    window = aggregate.window
    return aggregate.emit_final and not window.revise_ms and window.kind != "SLIDING"


def may_delete(root: Step, producer: Producer, shares_topic: Callable[[Scan], bool]) -> bool:
    """Say whether a query over files can give deletions."""
    *later, first = _lineage(root, producer)
    if isinstance(first, Aggregate):
        # A row goes when it stops passing a filter, when its session merges into another, and
        # when the last child of its rollup goes.
        is_filtered = any(isinstance(step, Filter) for step in later)
        window = first.window
        loses_groups = window is not None and (window.kind == "SESSION" or first.input.is_table)
        is_final = first.emit_final and not (window and window.revise_ms)
        return not is_final and (is_filtered or loses_groups)
    if isinstance(first, TopN):
        # A position that has a row keeps one, unless rows can go, or ties can be pushed out.
        filters = [step for step in later if isinstance(step, Filter)]
        read = {passed_on(slot, each) for each in filters for slot in free_slots(each.condition)}
        only_adds = not first.input.is_table or is_closed_windows(first.input)
        keeps_positions = only_adds and first.function == "ROW_NUMBER" and read <= {first.slot}
        return not (first.emit_final or keeps_positions)
    return first.is_table or any(map(shares_topic, scans(first)))


def _lineage(step: Step, producer: Producer) -> Iterator[Step]:
    """Yield a step, then each earlier one for as long as it has the same rows of a table."""
    yield step
    if not step.is_table:
        return
    if isinstance(step, Filter | Project):
        yield from _lineage(step.input, producer)
    elif isinstance(step, LookupJoin):
        yield from _lineage(step.left, producer)
    elif isinstance(step, Scan) and (query := producer(step.source.name)):
        yield from _lineage(query.root, producer)


def remembers_tables(query: Query) -> bool:
    """Say whether a query's results depend on rows that its tables had before it started."""
    return any(
        isinstance(step, Join | Aggregate | Distinct | TopN) for step in all_steps(query.root)
    )
