"""Worker processes, which give exactly the rows, order and log of a single process.

Each worker starts in the middle of the input with no state, and spools what it writes. Windows and
joins forget, so after a while its state is the one that a run from the beginning would have. It
publishes a digest of its state at a few agreed places. The worker before it reads on past its own
share, and stops at the first such place where their digests are equal: from there the spool is
right. If they never are, it just keeps going. So a wrong guess costs time and nothing else.

Aggregates that give nothing before the end never forget, and are left out of the digests. A worker
moves their groups to its spool at each check, when its memory is full, and when it stops. The first
process merges those that follow the check at which the worker took over, and emits them.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import count

from msgspec import msgpack
from msgspec.structs import replace

from tailrace.connectors.file.merging import rounds
from tailrace.connectors.file.readers import FileReader
from tailrace.engine.driver.driver import Driver
from tailrace.model.errors import TailraceError
from tailrace.parallel.key_ranges import finish_aggregates
from tailrace.parallel.parts import Parts
from tailrace.parallel.splitting import Split
from tailrace.parallel.spools import Entry, Mark, Outputs, Worker, mark_in
from tailrace.parallel.state_digest import state_digest

# Row numbers restart from the input's position, so that they are the same in every worker.
_ROWS_PER_RANGE = 2**40


class _Unsure(Exception):
    """A worker cannot finish its share. It posts no end, so its spool is not used."""


class WorkerPool:
    """Reads some files of a run, all of whose sinks are files too."""

    def __init__(
        self, driver: Driver, readers: Sequence[FileReader], split: Split, *, is_forked: bool
    ) -> None:
        self._dataflow, self._outputs = driver.engine.dataflow, Outputs(driver)
        self._readers = readers
        self._split, self._is_forked = split, is_forked
        self._later: list[Worker] = []
        self._parts = Parts(self._dataflow, split.aggregates)

    def run(
        self, workers: AbstractContextManager[list[Worker]], on_round: Callable[[], None]
    ) -> None:
        """Read all of the readers and finish the engine. This process takes the first share."""
        with workers as self._later:
            mark = self._work(None, on_round)
            shifts = [0] * len(self._readers)
            while mark.successor is not None:
                mark, shifts = self._collect(mark, shifts)
            if self._split.aggregates:  # They may read runs from the spools.
                finish_aggregates(self._dataflow, self._outputs, self._split)

    def serve(self, worker: Worker, later: list[Worker], on_round: Callable[[], None]) -> None:
        """Do a share in a process of its own. `later` are the workers of the shares after it."""
        self._later = later
        self._outputs.redirect(worker)
        self._dataflow.hand_over_groups = partial(self._spool_parts, worker, only_runs=True)
        for reader, start in zip(self._readers, worker.starts, strict=True):
            reader.range_index = start
        try:
            successor = self._work(worker, on_round).successor
            self._spool_parts(worker)
            mark = replace(self._mark(worker, b""), successor=successor)
        except _Unsure:
            return
        except TailraceError as error:
            mark = replace(self._mark(worker, b""), error=(error.cause, error.fix))
        worker.end.post(msgpack.encode(mark))

    def _spool_parts(self, me: Worker, *, only_runs: bool = False) -> None:
        for part in self._parts.take(only_runs=only_runs):
            me.write(Entry(part=part))

    def _work(self, me: Worker | None, on_round: Callable[[], None]) -> Mark:
        """Read until a later worker can take over, or to the end."""
        lead, context = self._split.lead, self._dataflow.context
        ranges_seen, lead_range = -1, lead.range_index - 1
        for _ in rounds(self._dataflow, self._readers):
            on_round()
            if self._dataflow.regenerations:  # State on disk is too large to compare or pass on.
                if me is not None:
                    raise _Unsure
                self._later = []
            if me is not None and any(each.saw_old_record for each in self._split.operators):
                raise _Unsure
            if (ranges := sum(reader.range_index for reader in self._readers)) != ranges_seen:
                context.sequence, ranges_seen = count((ranges + 1) * _ROWS_PER_RANGE), ranges
            passed, lead_range = range(lead_range + 1, lead.range_index + 1), lead.range_index
            for check in passed:
                if mark := self._check(me, check):
                    return mark
        self._dataflow.finish_some(slice(self._split.finished_by_last))
        if me is not None and self._dataflow.regenerations and self._split.aggregates:
            raise _Unsure
        return self._mark(me, b"")

    def _check(self, me: Worker | None, check: int) -> Mark | None:
        numbered = enumerate(self._later, len(self._split.shares) - len(self._later))
        others = {number: worker for number, worker in numbered if check in worker.checks}
        is_mine = me is not None and check in me.checks
        if not others and not is_mine:
            return None
        if me is not None and is_mine:
            self._spool_parts(me)
        mark = self._mark(me, self._digest())
        if me is not None and is_mine:
            me.checks[check].post(msgpack.encode(mark))
            self._dataflow.log.show_more()
        for number, worker in reversed(others.items()):
            theirs = mark_in(worker.checks[check])
            if theirs and theirs.digest == mark.digest and worker.end.wait():
                return replace(mark, successor=(number, check))
        return None

    def _digest(self) -> bytes:
        positions = [reader.position for reader in self._readers]
        state = state_digest(self._split.operators, is_forked=self._is_forked)
        return msgpack.encode([positions, state])

    def _mark(self, me: Worker | None, digest: bytes) -> Mark:
        if me is not None:
            me.spool.flush()
        lines = [reader.lines_before for reader in self._readers]
        return Mark(
            digest, me.spool.tell() if me else 0, list(self._dataflow.log.tally.items()), lines
        )

    def _collect(self, before: Mark, shifts: list[int]) -> tuple[Mark, list[int]]:
        """Pass on what the next worker wrote. Its line numbers count from where it started."""
        assert before.successor is not None
        worker = self._later[before.successor[0]]
        first, last = mark_in(worker.checks[before.successor[1]]), mark_in(worker.end)
        assert first is not None and last is not None
        shifts = [
            shift + old - new
            for shift, old, new in zip(shifts, before.lines, first.lines, strict=True)
        ]
        by_name = {
            reader.file.name: shift for reader, shift in zip(self._readers, shifts, strict=True)
        }
        for place, entry in worker.entries(first.spooled, last.spooled):
            if entry.part is not None:
                self._parts.merge(entry.part, partial(worker.page_at, place))
            else:
                self._outputs.pass_on(entry, by_name)
        self._outputs.end(first.tally, last)
        return last, shifts
