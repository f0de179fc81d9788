"""Takes the groups of partial aggregates out of one process, and merges them in another."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.partial_aggregates import taking_runs
from tailrace.operators.partial_aggregates import PartialAggregate
from tailrace.state.partial_runs import StoredPage, decoded, encoded, runs_of, worth_a_run
from tailrace.state.spill import Spill


class Part(Struct, array_like=True):
    """A page of one run of an aggregate's groups."""

    aggregate: int
    start_ms: int
    page: bytes
    starts_run: bool
    is_long: bool  # The run is worth keeping as it is until the end, rather than merging now.


class Parts:
    """The partial aggregates of a run with worker processes."""

    def __init__(self, dataflow: Dataflow, aggregates: Sequence[PartialAggregate]) -> None:
        self._dataflow, self._spill = dataflow, Spill()
        # An operator is replaced if its state leaves memory, so the aggregates are known by name.
        self._names = [
            (running, name)
            for aggregate in aggregates
            for running in dataflow.graph.queries.values()
            for name, operator in running.operators.items()
            if operator is aggregate
        ]
        with_runs = list(taking_runs(dataflow.graph))
        self._takes_runs = [aggregate in with_runs for aggregate in aggregates]

    def take(self, *, only_runs: bool = False) -> Iterator[Part]:
        """Empty the aggregates, or only those whose groups may be kept as runs."""
        for place, takes_runs in enumerate(self._takes_runs):
            if only_runs and not takes_runs:
                continue
            aggregate = self._aggregate(place)
            for start_ms, groups in aggregate.parts().items():
                is_long = worth_a_run(groups)
                for index, page in enumerate(encoded(aggregate.store.pages(groups))):
                    yield Part(place, start_ms, page, not index, is_long)
                groups.clear()

    def merge(self, part: Part, read_again: StoredPage) -> None:
        """Take in groups whose rows came after all that the aggregates have."""
        aggregate = self._aggregate(part.aggregate)
        has_runs = part.start_ms in aggregate.store.runs()
        if self._takes_runs[part.aggregate] and (part.is_long or has_runs):
            aggregate.part_at(part.start_ms)
            runs = runs_of(aggregate, part.start_ms, self._spill, self._dataflow.budget)
            runs.add_later(read_again, starts_run=part.starts_run)
            return
        keys, states = decoded(part.page)
        with self._dataflow.turn(rows=len(keys)):
            groups = zip(keys, states, strict=True)
            self._aggregate(part.aggregate).merge_part(part.start_ms, groups)

    def _aggregate(self, place: int) -> PartialAggregate:
        running, name = self._names[place]
        aggregate = running.operators[name]
        assert isinstance(aggregate, PartialAggregate)
        return aggregate
