"""Cutting a query into stages, wherever rows must move to the partition of a new key.

For example, `SELECT site, COUNT(*) FROM readings GROUP BY site` has two stages if the key of
`readings` is not `site`. The first reads the source, and writes each row's site to a repartition
topic. The second reads that topic, and counts.

The stage before a cut sends only the slots (the plan's columns) that later steps read. The stage
after it starts with a scan that gives the same slots, so no expression has to be rewritten. Each
stage reads one topic: a source's, or its own repartition topic.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tailrace.compile.paths import identity, paths_of
from tailrace.model.sources import Column, Format, Source
from tailrace.model.types import BIGINT, INTEGER
from tailrace.plan import steps
from tailrace.plan.analysis import closed_windows_read, delay_ms, holds_back, idle_timeout_of
from tailrace.plan.steps import Aggregate, Join, Lag, Output, Query, Scan, Step, all_steps, scans
from tailrace.plan.terms import Slot, Term, free_slots

_UNWRITTEN = Format("NONE")
# The steps, besides windows, whose results depend on the order of their rows.
_ORDERED = (
    Join,
    Lag,
    steps.Alert,
    steps.Distinct,
    steps.Over,
    steps.TopN,
    steps.Union,
)


class Exchange(Struct):
    """One input of a stage: the rows that an earlier stage sends, and how they are partitioned."""

    source: Source
    names: list[str]  # Of its columns, for the log.
    # The outputs that pick a row's partition. With None, every partition gets every row.
    route: tuple[int, ...] | None
    senders: int
    holds_by_partition: bool = False  # Each sender holds rows back by a stream time of its own.
    idle_timeout_ms: int = 0  # The longest of the steps before it.


class Stage(Struct):
    """A part of a query that can run on each partition by itself."""

    number: int
    query: Query
    partitions: int
    inputs: list[Exchange]  # Empty if it reads a source's topic.
    target: "Stage | None" = None  # None for the last, which writes the query's sink.
    side: int = 0  # Which of the target's inputs it gives.
    is_merge: bool = False  # It only puts the sink's messages in order, and runs no query.
    added_senders: list[int] = []  # The input of each sender that came with an added partition.

    @property
    def source(self) -> Source:
        """The stream or table that it reads, if it has no inputs."""
        return scans(self.query.root)[0].source

    @property
    def is_ordered(self) -> bool:
        """Say whether its results depend on the order of rows from different senders."""
        return self.is_merge or minds_order(self.query)

    @property
    def holds_behind_watermark(self) -> bool:
        """Say whether a holding step has its time only from the rows of a join or an OVER."""
        return any(
            isinstance(earlier, steps.StreamJoin | steps.Over)
            for step in all_steps(self.query.root)
            if isinstance(step, steps.Transform) and _holds_rows(step)
            for earlier in all_steps(step.input)
        )

    @property
    def layout(self) -> object:
        """What a replacement must keep the same, to understand stored state and unread blocks."""
        shown = [(each.names, each.source.columns, each.route) for each in self.inputs]
        return self.partitions, shown

    def add_partition(self) -> None:
        """Read one more partition of the source. The later stages keep the partitions they have."""
        self.partitions += 1
        if self.target is not None:
            self.target.inputs[self.side].senders += 1
            self.target.added_senders.append(self.side)


def minds_order(query: Query) -> bool:
    return any(
        isinstance(step, _ORDERED) or (isinstance(step, Aggregate) and _goes_by_order(step))
        for step in all_steps(query.root)
    )


def _goes_by_order(step: Aggregate) -> bool:
    functions = (call.function for call in step.calls)
    return step.window is not None or any(f.ordered or "{seq}" in f.add for f in functions)


def _holds_rows(step: Step) -> bool:
    return holds_back(step) or closed_windows_read(step) is not None


def cut(query: Query) -> list[Stage]:
    """Return a query's stages, upstream first."""
    stages: list[Stage] = []
    _add_stage(query, stages)
    return stages


def with_merge(stages: list[Stage], sink: Source) -> list[Stage]:
    """Add a last stage that puts the sink's messages in time order: see merges.py."""
    last = stages[-1]
    inputs = [Exchange(sink, [], None, last.partitions)]
    last.target = Stage(len(stages), last.query, sink.partitions, inputs, is_merge=True)
    return [*stages, last.target]


def _add_stage(query: Query, stages: list[Stage]) -> Stage:
    upstreams: list[tuple[Stage, Exchange]] = []

    def exchange(step: Step, by: Sequence[Term] | None, read: list[Term]) -> Scan:
        scan = _scan_after(step, read, f"${len(upstreams)}")
        terms = [*scan.columns, *(scan.bounds or ())]
        terms += [term for term in by or () if term not in terms]
        outputs = tuple(Output(str(place), term) for place, term in enumerate(terms))
        upstream = _add_stage(Query(root=step, outputs=outputs, span=query.span), stages)
        route = None if by is None else tuple(map(terms.index, by))
        names = [slot.name for slot in scan.columns]
        holds = not upstream.inputs and any(map(_holds_rows, all_steps(step)))
        timeout_ms = max(idle_timeout_of(each) or 0 for each in all_steps(step))
        made = Exchange(scan.source, names, route, upstream.partitions, holds, timeout_ms)
        upstreams.append((upstream, made))
        return scan

    root = _rebuilt(query.root, [output.term for output in query.outputs], exchange)
    partitions = max((upstream.partitions for upstream, _ in upstreams), default=0)
    stage = Stage(
        len(stages),
        replace(query, root=root),
        partitions or scans(root)[0].source.partitions,
        [each for _, each in upstreams],
    )
    for side, (upstream, _) in enumerate(upstreams):
        upstream.target, upstream.side = stage, side
    stages.append(stage)
    return stage


def _rebuilt(
    step: Step,
    above: list[Term],
    exchange: Callable[[Step, Sequence[Term] | None, list[Term]], Scan],
) -> Step:
    """Return a step with a scan in place of whatever belongs to an earlier stage."""
    read = [*above, *steps.terms_of(step)]
    if isinstance(step, Join):
        # Both sides always move, so it does not matter how their producers picked partitions.
        # The right side comes first, so that of two rows with one time, a table's is taken first.
        if isinstance(step, steps.RowJoin) and step.keyed_by != "left":
            # A result's key does not decide its values in ON, so all rows meet in one partition.
            return replace(
                step, right=exchange(step.right, (), read), left=exchange(step.left, (), read)
            )
        is_broadcast = _is_broadcast(step)
        right = exchange(step.right, None if is_broadcast else step.right_terms, read)
        left = exchange(step.left, step.left.key if is_broadcast else step.left_terms, read)
        return replace(step, left=left, right=right)
    if isinstance(step, steps.Union):
        # A stage reads one topic, so the branches meet in one. Any column spreads their rows.
        places = [step.columns.index(slot) for slot in step.key] or [0]
        pairs = zip(step.branches, step.terms, strict=True)
        moved = (exchange(each, [terms[at] for at in places], read) for each, terms in pairs)
        return replace(step, branches=tuple(moved))
    if not isinstance(step, steps.Transform):
        return step
    by = step.groups if isinstance(step, Aggregate) else getattr(step, "partition", None)
    if by is None or _is_partitioned(step.input, by):
        return replace(step, input=_rebuilt(step.input, read, exchange))
    return replace(step, input=exchange(step.input, by, read))


def _is_partitioned(step: Step, by: Sequence[Term]) -> bool:
    """Say whether rows that agree on some terms are in one partition already."""
    while isinstance(step, steps.Filter | steps.Explode):
        step = step.input
    if isinstance(step, steps.Project):
        copied = dict(zip(step.columns, step.terms, strict=True))
        return _is_partitioned(step.input, [copied.get(t, t) for t in by if isinstance(t, Slot)])
    if isinstance(step, Lag | steps.Over):
        return all(term in by for term in step.partition)
    if isinstance(step, Scan):
        # A key that names its schema has other bytes, and another partition, once that changes.
        # An unpacked row has its key from the payload, whatever the message's key is.
        is_loose = step.source.key_format.is_registered or step.source.value_format.is_unpacked
        key = () if is_loose else step.key
        return step.source.partitions == 1 or (bool(key) and all(k in by for k in key))
    return isinstance(step, Join) and step.kind == "INNER" and _is_matched_on(step, by)


def _is_broadcast(join: Join) -> bool:
    """Say whether each partition gets the whole right table, so that the left rows keep theirs.

    A result that has the left row's key must always come from the same partition. Otherwise its
    deletion from one could overtake its new row from another.
    """
    return join.is_table and not join.fills_key


def _is_matched_on(join: Join, by: Sequence[Term]) -> bool:
    if _is_broadcast(join):
        return False
    pairs = zip(join.left_terms, join.right_terms, strict=True)
    is_by_key = join.fills_key and join.key[0] in by
    return is_by_key or all(left in by or right in by for left, right in pairs)


def _scan_after(step: Step, read: list[Term], name: str) -> Scan:
    wanted = paths_of(step, (slot for term in read for slot in free_slots(term)))
    key = step.key if step.is_table else ()
    kept = identity(step) if step.is_table else step.bounds or ()
    slots = (*key, *(slot for slot in wanted if isinstance(slot, Slot) and slot not in kept))
    limits = [scan.source.max_future_ms for scan in scans(step)]
    source = Source(
        name=name,
        is_table=step.is_table,
        columns=tuple(
            Column(str(place), slot.type, "key" if slot in key else "value")
            for place, slot in enumerate(slots)
        ),
        topic=name,
        key_format=_UNWRITTEN,
        value_format=_UNWRITTEN,
        window=steps.window_of(step),
        delay_ms=delay_ms(step),
        trusts_future=any(scan.source.trusts_future for scan in scans(step)),
        max_future_ms=None if None in limits else max(limit or 0 for limit in limits),
    )
    return Scan(
        is_table=step.is_table,
        key=key,
        bounds=step.bounds,
        source=source,
        columns=slots,
        time=Slot(BIGINT, "ROWTIME"),
        partition=Slot(INTEGER, "ROWPARTITION"),
        offset=Slot(BIGINT, "ROWOFFSET"),
    )
