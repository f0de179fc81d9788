"""The steps for a SELECT's calls with OVER: one for each clause, then Top-N, then QUALIFY."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from tailrace.model.errors import AnalysisError
from tailrace.model.types import BIGINT, BOOLEAN, INTEGER_RANGES
from tailrace.plan.analysis import is_closed_windows, passed_on
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.expressions.fingerprints import fingerprint
from tailrace.plan.queries.over_calls import OverCalls, OverClause
from tailrace.plan.queries.rank_limits import conjuncts, upper_bound
from tailrace.plan.queries.row_time import follows_row_time
from tailrace.plan.queries.time_bounds import NAME_THE_TIME
from tailrace.plan.steps import Filter, Over, Rekey, Sort, Step, TopN, window_of
from tailrace.plan.terms import Junction, Slot, Term, Value
from tailrace.sql.expressions import Expression

_IN_A_PULL_QUERY = "Or read the stored rows with a SELECT that has no EMIT."


class OverSteps:
    """Bind the SELECT list and then QUALIFY, and call `on_top_of`."""

    def __init__(self, calls: OverCalls, *, is_pull: bool) -> None:
        self._clauses, self._is_pull = calls.clauses, is_pull
        self._conditions: list[Term] = []
        # The lowest limit that QUALIFY sets for a rank, and the condition, if it says no more.
        self._top: tuple[int, Slot, Term | None] | None = None
        self.top_n: TopN | None = None

    def qualify(self, condition: Expression, binder: Binder) -> None:
        for part in conjuncts(condition):
            self._conditions.append(term := binder.condition(part, "QUALIFY"))
            if (bound := upper_bound(part)) is None:
                continue
            rank, number = binder.bind(bound.subject), binder.bind(bound.number)
            is_rank = any(rank in clause.ranks.values() for clause in self._clauses.values())
            value = number.value if isinstance(number, Value) else None
            if is_rank and number.type in INTEGER_RANGES and isinstance(value, int):
                assert isinstance(rank, Slot)
                limit = value - (bound.operator == "<")
                says_all = limit >= 1 and (bound.operator in ("<", "<=") or value == 1 == limit)
                if self._top is None or limit < self._top[0]:
                    is_plain = says_all and bound.operator != "BETWEEN"
                    self._top = max(limit, 1), rank, term if is_plain else None

    def on_top_of(self, step: Step, regroup: Callable[[Term], Term] = lambda term: term) -> Step:
        """`regroup` turns a term that was bound into one that the step's rows can compute."""
        clauses = [_regrouped(clause, regroup) for clause in self._clauses.values()]
        ranked = self._take_top_n(clauses, step)
        # Rows that wait for later ones leave out of time order, so their steps come last.
        for clause in sorted(clauses, key=_looks_ahead):
            if clause.ranks or clause.calls:
                step = _sorted_over(clause, step) if self._is_pull else _running_over(clause, step)
        conditions = self._conditions
        if ranked is not None and self._top is not None:
            step = self.top_n = replace(
                _top_n(ranked, *self._top[:2], step), emit_final=self._is_pull
            )
            conditions = [each for each in conditions if each is not self._top[2]]
        if not conditions:
            return step
        whole = conditions[0] if len(conditions) == 1 else Junction(BOOLEAN, True, (*conditions,))
        return Filter(
            is_table=step.is_table,
            key=step.key,
            bounds=step.bounds,
            input=step,
            condition=regroup(whole),
        )

    def slot_for(self, term: Term) -> Slot | None:
        """Return the slot of Top-N's key, if a term computes one."""
        if (top := self.top_n) is not None:
            for group, slot in zip(top.groups, top.key, strict=False):
                if fingerprint(group) == fingerprint(term):
                    return slot
        return None

    def _take_top_n(self, clauses: Sequence[OverClause], step: Step) -> OverClause | None:
        if self._top is None:
            return None
        limit, rank, _ = self._top
        clause = next(each for each in clauses if rank in each.ranks.values())
        keeps_first = (limit, rank.name) == (1, "ROW_NUMBER") and _is_by_time(clause, step)
        if keeps_first and not (self._is_pull or step.is_table):
            return None  # No later row can take its place, so the result is a stream.
        if clause.first.grace_ms is not None and not (clause.calls or len(clause.ranks) > 1):
            cause = "Top-N takes rows in any order, so no row waits for a GRACE PERIOD."
            raise AnalysisError(cause, span=clause.first.span, fix="Remove GRACE PERIOD.")
        del clause.ranks[rank.name]
        return clause


def _regrouped(clause: OverClause, regroup: Callable[[Term], Term]) -> OverClause:
    calls = {
        identity: (
            frame,
            replace(
                call,
                arguments=tuple(map(regroup, call.arguments)),
                filter=call.filter and regroup(call.filter),
            ),
        )
        for identity, (frame, call) in clause.calls.items()
    }
    by = tuple(replace(key, term=regroup(key.term)) for key in clause.by)
    partition = tuple(map(regroup, clause.partition))
    return OverClause(clause.first, partition, by, dict(clause.ranks), calls)


def _looks_ahead(clause: OverClause) -> bool:
    return any(frame.looks_ahead for frame, _ in clause.calls.values())


def _is_by_time(clause: OverClause, step: Step) -> bool:
    return (
        bool(clause.by)
        and not clause.by[0].descending
        and follows_row_time(clause.by[0].term, step)
    )


def _over(clause: OverClause, step: Step) -> Over:
    return Over(
        is_table=False,
        key=step.key,
        bounds=step.bounds,
        input=step,
        partition=clause.partition,
        by=clause.by,
        ranks=tuple(clause.ranks.items()),
        calls=tuple(clause.calls.values()),
    )


def _sorted_over(clause: OverClause, step: Step) -> Step:
    """Rows that ORDER BY does not tell apart go by their time, and then by arrival."""
    step = Sort(is_table=False, key=(), input=step, by=clause.by, ties_by_time=True)
    return replace(_over(clause, step), is_sorted=True)


def _running_over(clause: OverClause, step: Step) -> Step:
    call, start = clause.first, _window_start(clause, step)
    for cause, fix in _refusals(clause, step, by_window=start is not None):
        raise AnalysisError(cause, span=call.span, fix=f"{fix} {_IN_A_PULL_QUERY}")
    if step.is_table:  # Closed windows never change, so they are read as a stream.
        step = Rekey(is_table=False, key=(), input=step, terms=())
    over = _over(clause, step)
    return replace(over, time=start, grace_ms=call.grace_ms, idle_timeout_ms=call.idle_timeout_ms)


def _window_start(clause: OverClause, step: Step) -> Slot | None:
    """Return WINDOWSTART, if the rows are final windows and are ordered by one of their bounds."""
    while isinstance(step, Over | Rekey):
        step = step.input
    window, bounds = window_of(step), step.bounds
    if not (window and bounds and is_closed_windows(step) and window.kind != "SESSION"):
        return None
    is_rising = bool(clause.by) and not clause.by[0].descending
    return bounds[0] if is_rising and passed_on(clause.by[0].term, step) in bounds else None


def _refusals(clause: OverClause, step: Step, *, by_window: bool) -> Iterator[tuple[str, str]]:
    if not (by_window or (not step.is_table and _is_by_time(clause, step))):
        if clause.ranks:
            name = next(iter(clause.ranks))
            yield (
                f"{name} needs a limit here, as one new row could change the rank of all others.",
                f"Keep the top rows, as in QUALIFY {name}() OVER (...) <= 10. A SELECT can limit "
                "one rank.",
            )
        if step.is_table:
            yield (
                "OVER needs a stream: the rows of a table can change.",
                "Read a stream, or a subquery's windows under EMIT FINAL with ORDER BY WINDOWEND.",
            )
        yield (
            "In a query that keeps running, OVER must first be ordered by the rows' time, rising.",
            "Write ORDER BY ROWTIME, or the source's TIMESTAMP column. After a join of streams, "
            f"do so in an outer query. {NAME_THE_TIME}",
        )
    if any(frame.end is None for frame, _ in clause.calls.values()):
        yield "A stream has no last row for UNBOUNDED FOLLOWING.", "End the frame earlier."


def _top_n(clause: OverClause, limit: int, rank: Slot, step: Step) -> TopN:
    window, groups = window_of(step), clause.partition
    if window is not None and window.kind in ("TUMBLING", "HOPPING"):
        groups = tuple(term for term in groups if passed_on(term, step) not in (step.bounds or ()))
    key = [term if isinstance(term, Slot) else Slot(term.type, "ROWKEY") for term in groups]
    is_numbered = rank.name == "ROW_NUMBER"
    position = rank if is_numbered else Slot(BIGINT, "ROW_NUMBER")
    first = clause.by[0] if clause.by else None
    return TopN(
        is_table=True,
        key=(*key,) if key and is_numbered and limit == 1 else (*key, position),
        bounds=step.bounds if len(groups) < len(clause.partition) else None,
        input=step,
        groups=groups,
        by=clause.by,
        function=rank.name,
        limit=limit,
        slot=rank,
        position=position,
        newest_wins=bool(first and first.descending and follows_row_time(first.term, step)),
    )
