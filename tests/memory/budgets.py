"""A memory budget so small that a few records are enough to use every path to disk."""

from contextlib import ExitStack, contextmanager
from functools import partial
from unittest.mock import patch

from tailrace.model.memory import MemoryBudget

SMALL = {
    "dataflow.node_writer.MAX_PENDING_RECORDS": 3,
    "dataflow.replay.MAX_DECODED_RECORDS": 4,
    "operators.paged_queues.PAGE_ITEMS": 1,
    "operators.sliding.MAX_QUEUED": 1,
    "operators.sliding.PAGE_RECORDS": 2,
    "operators.sliding_blocks.PAGE_RECORDS": 2,
    "operators.span_pages.PAGE_ROWS": 1,
    "state.entries._PAGE_ROWS": 3,
    "state.maps._FEWEST_TO_FILTER": 2,
    "state.partial_runs.FEWEST_GROUPS": 2,
    "state.partial_runs.PAGE_BYTES": 200,
    "state.sorted_runs.PAGE_ROWS": 2,
    "state.timers.FEWEST_PER_RUN": 2,
}


@contextmanager
def tiny_budget(state_bytes=0, *, is_fine=True):
    """Connections and commands that start meanwhile get this much memory for their state.

    With `is_fine`, pages and buffers hold only a few entries too.
    """
    budget = partial(MemoryBudget, state_bytes=state_bytes)
    with ExitStack() as stack:
        for module in ("api.connection", "cli.run"):
            stack.enter_context(patch(f"tailrace.{module}.MemoryBudget", budget))
        for name, value in SMALL.items() if is_fine else ():
            stack.enter_context(patch(f"tailrace.{name}", value))
        yield
