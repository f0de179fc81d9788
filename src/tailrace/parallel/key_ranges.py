"""Has several processes emit the groups of a large aggregate, each those of one range of keys.

Reading groups back from their runs and writing their rows takes about as long as making them did.
Groups leave in the order of their keys, so the ranges' rows are simply put one after another.
"""

import os
from collections.abc import Callable
from itertools import pairwise

from msgspec import msgpack

from tailrace.dataflow.dataflow import Dataflow
from tailrace.model.errors import TailraceError
from tailrace.parallel.splitting import Share, Split
from tailrace.parallel.spools import Mark, Outputs, Worker, mark_in
from tailrace.plan.steps import Sort, all_steps
from tailrace.state.partial_runs import PartialRuns

FEWEST_PAGES = 64  # For each process. With fewer, starting it costs more than it saves.


def finish_aggregates(dataflow: Dataflow, outputs: Outputs, split: Split) -> None:
    """Finish what the workers have left to the first process."""
    first, runs = split.finished_by_last, _lone_runs(dataflow, split)
    count = min(len(split.shares) + 1, runs.page_count // FEWEST_PAGES) if runs else 0
    if runs and count > 1:
        ranges = list(pairwise([None, *runs.cuts(count), None]))

        def finish_range(number: int) -> None:
            split.aggregates[0].store.runs()[0], runs.key_range = runs, ranges[number]
            dataflow.finish_some(slice(first, first + 1))

        _in_processes(dataflow, outputs, finish_range, count)
        first += 1
    dataflow.finish_some(slice(first, None))


def _lone_runs(dataflow: Dataflow, split: Split) -> PartialRuns | None:
    """Return the runs of the only aggregate, if it has no windows and its rows are not sorted."""
    aggregate, queries = split.aggregates[0], dataflow.graph.queries.values()
    if len(split.aggregates) > 1 or dataflow.regenerations or not hasattr(os, "fork"):
        return None
    is_sorted = any(isinstance(step, Sort) for q in queries for step in all_steps(q.query.root))
    return None if is_sorted or list(aggregate.parts()) != [0] else aggregate.store.runs().get(0)


def _in_processes(
    dataflow: Dataflow, outputs: Outputs, work: Callable[[int], None], count: int
) -> None:
    """Give the rows and the log of `work(0)`, `work(1)` and so on, though they run at once."""
    from tailrace.parallel.forking import forked

    tally = list(dataflow.log.tally.items())

    def serve(worker: Worker, later: list[Worker], _: Callable[[], None]) -> None:
        outputs.redirect(worker)
        failure = None
        try:
            work(count - 1 - len(later))
        except TailraceError as error:
            failure = error.cause, error.fix
        worker.spool.flush()
        mark = Mark(b"", worker.spool.tell(), list(dataflow.log.tally.items()), [], error=failure)
        worker.end.post(msgpack.encode(mark))

    with forked(serve, [Share([], [])] * (count - 1)) as workers:
        work(0)
        for number, worker in enumerate(workers, 1):
            if (last := mark_in(worker.end)) is None:  # It was killed, or its disk was full.
                work(number)
                continue
            for _, entry in worker.entries(0, last.spooled):
                outputs.pass_on(entry, {})
            outputs.end(tally, last)
