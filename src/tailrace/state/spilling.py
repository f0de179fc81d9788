"""Moves the state of a dataflow that has no data folder to a temporary file, when it must.

State starts in plain dictionaries, which are the fastest. Between turns their size is estimated.
When it is past the budget, the largest query or table *spills*: its maps are written to a state
backend like that of a data folder, and its operators are made again from there, as after a restart.

A partial aggregate with no state after it has a cheaper way, which `partial_runs` explains.

A turn cannot be interrupted for that. So a query that can make very many entries out of one record
spills before its first. Whatever a spilled query feeds spills with it, because one closing window
can give it any number of rows.
"""

import gc
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.graph import reachable
from tailrace.dataflow.partial_aggregates import taking_runs
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.model.errors import DataError
from tailrace.model.memory import MemoryShare
from tailrace.operators.memory_store import MemoryStores
from tailrace.operators.state_store import StateStore
from tailrace.plan.steps import Aggregate, all_steps

if TYPE_CHECKING:
    from tailrace.state.spill import Spill
    from tailrace.state.spilled import SpilledState

Owner = RunningQuery | TopicNode

_MOST_WINDOWS_PER_RECORD = 64
_MOST_EMPTY_WINDOWS = 2048  # These come only after a jump of time, and then for silent keys.
_SERIES_MAP_BYTES = 256
_COLLECTS_FROM_BYTES = 2**22


class Spiller:
    """Bounds the memory of one dataflow's state."""

    def __init__(
        self,
        dataflow: Dataflow,
        on_failure: Callable[[RunningQuery, DataError], object] | None = None,
    ) -> None:
        """`on_failure` stops a query whose state cannot fit. Without it, the error is raised."""
        self._dataflow, self._on_failure = dataflow, on_failure
        self._share = MemoryShare(dataflow.budget)
        self._countdown = self._share.rows_to_next_check
        self._spilled: SpilledState | None = None
        self._runs_file: Spill | None = None
        self._rows_in_run = 0  # Since runs were last written.
        self._has_short_runs = False
        self._has_changed = True
        dataflow.before_turn = self._before_turn
        dataflow.on_change.append(self._note_change)

    def close(self) -> None:
        self._share.close()
        if self._spilled is not None:
            self._spilled.close()

    def scratch_store(self) -> StateStore:
        """Return a store whose scratch maps leave memory when the budget is used up."""
        return self._open_spilled().scratch_store()

    def _open_spilled(self) -> "SpilledState":
        from tailrace.state.spilled import SpilledState  # Only this needs SQLite.

        if self._spilled is None:
            may_give_up = self._dataflow.graph.bounded and self._on_failure is None
            self._spilled = SpilledState(self._dataflow.budget, may_give_up=may_give_up)
        return self._spilled

    def _note_change(self) -> None:
        self._has_changed = True

    def _before_turn(self, rows: int) -> None:
        if self._has_changed:
            self._has_changed = False
            self._follow_graph()
        if self._countdown < 0:
            self._check()
        self._countdown -= rows
        self._rows_in_run += rows
        if self._spilled is not None:
            too_large = self._spilled.after_rows(rows)
            for owner, stores in list(self._owners()) if too_large else ():
                if stores in too_large:
                    self._fail(owner, self._dataflow.budget.refusal(too_large[stores]))

    def _owners(self) -> Iterator[tuple[Owner, MemoryStores]]:
        graph = self._dataflow.graph
        owners: list[Owner] = [*graph.queries.values(), *graph.nodes.values()]
        return ((each, each.stores) for each in owners if isinstance(each.stores, MemoryStores))

    def _follow_graph(self) -> None:
        self._dataflow.compile()
        if self._spilled is not None:
            self._spilled.keep_only({stores for _, stores in self._owners()})
        queries = self._dataflow.graph.queries.values()
        multiplying = list(filter(_multiplies, queries))
        has_many = (
            q for q in multiplying if any(op.has_many_targets for op in q.operators.values())
        )
        self._spill(has_many, feeding=[*multiplying, *(q for q in queries if q.is_on_disk)])

    def _check(self) -> None:
        share = self._share
        sizes, maps = self._measure()
        if (share.is_too_large or self._has_short_runs) and self._write_runs():
            sizes, maps = self._measure()
        moving, moved_bytes = [], 0
        # Once some state is on disk, half of the budget is left for its cache.
        is_full = share.is_too_large or self._spilled is not None
        while (
            is_full and sizes and (share.is_too_large or 2 * share.bytes > share.budget.state_bytes)
        ):
            size, owner = sizes.pop()
            share.bytes, moved_bytes = share.bytes - size, moved_bytes + size
            moving.append(owner)
        self._spill(moving, feeding=[each for each in moving if isinstance(each, RunningQuery)])
        if moved_bytes > _COLLECTS_FROM_BYTES:
            gc.collect()  # The old operators and their generated code refer to each other.
        self._countdown = share.rows_to_next_check + (maps if share.budget.state_bytes else 0)

    def _measure(self) -> tuple[list[tuple[int, Owner]], int]:
        """Return each owner's size, the largest last, and how many maps they have."""
        from tailrace.state.footprint import dictionary_bytes, footprint

        sizes, share, maps = [], self._share, 0
        for owner, stores in list(self._owners()):
            groups = [each for store in stores.by_name.values() for each in store.dictionaries()]
            measured = list(map(dictionary_bytes, groups))
            if (largest := max((most for _, most in measured), default=0)) > share.budget.key_bytes:
                self._fail(owner, share.budget.refusal(largest))
            elif groups:
                size = sum(size for size, _ in measured)
                for store in stores.by_name.values():
                    for held, more_bytes in (extra() for extra in store.extras):
                        size += footprint(held) + more_bytes
                    size += _SERIES_MAP_BYTES * sum(
                        len(s[0].maps) for s in store.all_series.values()
                    )
                sizes.append((size, owner))
                maps += sum(map(len, groups))
        sizes.sort(key=lambda each: each[0])
        share.bytes = sum(size for size, _ in sizes)
        return sizes, maps

    def _write_runs(self) -> bool:
        """Move partial aggregates' groups to runs, if that frees enough. Say whether it did."""
        from tailrace.state.footprint import dictionary_bytes
        from tailrace.state.partial_runs import encoded, runs_of, worth_a_run
        from tailrace.state.spill import Spill

        parts = [
            (aggregate, start_ms, groups)
            for aggregate in taking_runs(self._dataflow.graph)
            for start_ms, groups in aggregate.parts().items()
            if isinstance(groups, dict) and not aggregate.store.is_on_disk and worth_a_run(groups)
        ]
        self._has_short_runs = False
        if 4 * dictionary_bytes([groups for *_, groups in parts])[0] <= self._share.bytes:
            return False
        # If most rows start a group, long runs merge nothing. Short ones are written much sooner,
        # because their groups are still in the processor's cache.
        self._has_short_runs = 2 * sum(len(groups) for *_, groups in parts) > self._rows_in_run
        self._rows_in_run = 0
        if self._dataflow.hand_over_groups:
            self._dataflow.hand_over_groups()
            return True
        self._runs_file = self._runs_file or Spill()
        for aggregate, start_ms, groups in parts:
            runs = runs_of(aggregate, start_ms, self._runs_file, self._share.budget)
            runs.add(encoded(aggregate.store.pages(groups)))
            groups.clear()
        return True

    def _spill(self, chosen: Iterable[Owner], feeding: list[RunningQuery]) -> None:
        """Spill some owners, and all that the `feeding` queries could fill within one turn."""
        graph = self._dataflow.graph
        fed = reachable((q for each in feeding for q in graph.fed_by(each)), graph.fed_by)
        wanted = {*chosen, *fed, *(n for each in (*feeding, *fed) for n in graph.written_by(each))}
        owners = [each for each in self._owners() if each[0] in wanted and each[1].is_used]
        if not owners:
            return
        spilled = self._open_spilled()
        for owner, stores in owners:
            try:
                owner.reopen(spilled.take(stores, owner.has_store))
            except TypeError as error:  # A Python aggregate has objects of its own.
                cause = f"Its state does not fit in memory, and cannot be written to disk. {error}"
                self._fail(owner, DataError(cause, fix="Raise --max-memory."))
        self._dataflow.regenerate()

    def _fail(self, owner: Owner, error: DataError) -> None:
        if self._on_failure is None or not isinstance(owner, RunningQuery):
            raise error
        if owner.error is None:
            self._on_failure(owner, error)


def _multiplies(running: RunningQuery) -> bool:
    """Say whether one record can be in very many of a query's windows, or close as many."""
    steps = (step for step in all_steps(running.query.root) if isinstance(step, Aggregate))
    return any(
        window.size_ms > _MOST_WINDOWS_PER_RECORD * window.advance_ms
        or (window.fill_for_ms or 0) > _MOST_EMPTY_WINDOWS * window.advance_ms
        for window in filter(None, (step.window for step in steps))
    )
