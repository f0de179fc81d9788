"""Makes the operator of a stream join: how long it waits, and how long it keeps its rows."""

from tailrace.compile.environment import QueryState
from tailrace.compile.joins import JoinInput
from tailrace.compile.writer import Writer
from tailrace.model.types import has_decimal
from tailrace.model.windows import DAY_MS
from tailrace.operators.base import FOREVER
from tailrace.operators.guard import delayed
from tailrace.operators.join_sides import Side
from tailrace.operators.state_store import StateStore
from tailrace.operators.stream_joins import JoinerInMemory, JoinerOnDisk, StreamJoiner
from tailrace.plan import analysis
from tailrace.plan.steps import StreamJoin


def stream_joiner(
    w: Writer,
    running: QueryState,
    name: str,
    step: StreamJoin,
    left_input: JoinInput,
    right_input: JoinInput,
    store: StateStore,
) -> StreamJoiner:
    grace_ms = step.grace_ms
    held_ms = max(analysis.delay_ms(step.left), analysis.delay_ms(step.right))
    if step.is_unbounded:
        grace_ms = FOREVER
    elif (
        grace_ms is None
        and w.graph.is_in_time_order(step.left)
        and w.graph.is_in_time_order(step.right)
    ):
        grace_ms = 0  # No row is late, so the join need not keep every row to the end.
    elif grace_ms is None:
        grace_ms = FOREVER if w.graph.bounded else max(DAY_MS - step.before_ms - step.after_ms, 0)
    else:  # It waits for the rows that earlier steps hold back.
        grace_ms += held_ms
    if step.reads_windows and step.grace_ms is None and grace_ms < FOREVER:
        are_windows = all(map(analysis.closed_windows_read, (step.left, step.right)))
        grace_ms = held_ms + (0 if are_windows else grace_ms)  # Windows close in order.
    # Files are put in time order, so their rows need no grace. A later run may bring more of them.
    wait_ms = grace_ms
    if step.holds_file_rows and not w.graph.bounded:
        wait_ms = held_ms
    grace_ms += held_ms > 0 and grace_ms < FOREVER  # A row can be held for all of that time.
    delay_ms = max(w.graph.file_delay_ms(step.left), w.graph.file_delay_ms(step.right))

    def side(label: str, half: JoinInput, back_ms: int, forward_ms: int) -> Side:
        guard = delayed(w.graph.guard_of(half.step), delay_ms, grace_ms)
        own, unpacked_ms = (
            running.stores(f"{name}:{label}"),
            _unpacked_ms(half, forward_ms, wait_ms),
        )
        return Side(back_ms, forward_ms, grace_ms, guard, own, unpacked_ms)

    left = side("left", left_input, step.before_ms, step.after_ms)
    right = side("right", right_input, step.after_ms, step.before_ms)
    is_timed = analysis.holds_back(step) and not w.graph.bounded
    kind = JoinerOnDisk if store.is_on_disk else JoinerInMemory
    return kind(left, right, wait_ms, step.idle_timeout_ms if is_timed else None, store)


def _unpacked_ms(half: JoinInput, forward_ms: int, wait_ms: int) -> int:
    """Return how long a side's rows must not be packed."""
    if any(has_decimal(term.type) for term in (*half.kept, *half.on)):
        return FOREVER  # MessagePack would give it back as text.
    # A held row is known by its identity, which packing would lose.
    return max(forward_ms + (wait_ms if half.outer else 0), 0)
