"""Binds the calls that have OVER, and gathers those with the same PARTITION BY and ORDER BY."""

from collections.abc import Hashable, Mapping

from msgspec import Struct

from tailrace.functions.names import RANKINGS, ROW_FUNCTIONS
from tailrace.functions.routines import AggregateFunction
from tailrace.model.errors import AnalysisError, suggest
from tailrace.model.types import BIGINT, DATE, TIME, TIMESTAMP, is_nested, is_numeric
from tailrace.model.windows import DAY_MS
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.expressions.calls import bind_arguments, widen_arguments
from tailrace.plan.expressions.fingerprints import fingerprint
from tailrace.plan.queries.lags import read_arguments
from tailrace.plan.steps import AggregateCall, Frame, SortKey
from tailrace.plan.terms import Choice, Slot, Term, Value
from tailrace.sql.expressions import FunctionCall

MAX_CLAUSES = 20  # Each is a step, and so makes the plan deeper.


class OverClause(Struct):
    """The calls that have one PARTITION BY, ORDER BY and grace."""

    first: FunctionCall
    partition: tuple[Term, ...]
    by: tuple[SortKey, ...]
    ranks: dict[str, Slot] = {}  # By the function's name.
    calls: dict[Hashable, tuple[Frame, AggregateCall]] = {}

    def add(
        self,
        frame: Frame,
        function: AggregateFunction,
        arguments: tuple[Term, ...],
        call: FunctionCall,
        condition: Term | None = None,
    ) -> Slot:
        read = (*arguments, *filter(None, [condition]))
        new = AggregateCall(Slot(function.type, call.span.text), function, arguments, condition)
        identity = frame, function, len(arguments), *map(fingerprint, read)
        return self.calls.setdefault(identity, (frame, new))[1].slot


class OverCalls:
    """The calls with OVER of one SELECT. Equal calls share a slot."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        self.clauses: dict[Hashable, OverClause] = {}
        self._settings = settings

    @property
    def slots(self) -> list[Slot]:
        clauses = self.clauses.values()
        ranks = [slot for clause in clauses for slot in clause.ranks.values()]
        return ranks + [call.slot for clause in clauses for _, call in clause.calls.values()]

    def bind(self, call: FunctionCall, binder: Binder) -> Term:
        name, functions = call.name.text.upper(), binder.functions
        if functions.kind(name) == "aggregate":
            return self._aggregate(call, binder)
        if name not in (*RANKINGS, *ROW_FUNCTIONS):
            fix = suggest(name, [*RANKINGS, *ROW_FUNCTIONS], "others")
            cause = f"OVER is for aggregates and a few other functions, and {name} is not one."
            raise AnalysisError(cause, span=call.span, fix=fix)
        clause = self._clause(call, binder)
        if name not in RANKINGS:
            return _row_function(name, call, clause, binder)
        if call.arguments:
            fix = f"Write {name}() OVER (PARTITION BY ... ORDER BY ...)."
            raise AnalysisError(f"{name} takes no arguments.", span=call.span, fix=fix)
        return clause.ranks.setdefault(name, Slot(BIGINT, name))

    def _aggregate(self, call: FunctionCall, binder: Binder) -> Term:
        clause, name = self._clause(call, binder), call.name.text.upper()
        terms, arguments = bind_arguments(binder, call)
        function = binder.functions.bind_aggregate(
            name, arguments, window=None, properties=self._settings
        )
        condition = None if call.filter is None else binder.condition(call.filter, "FILTER")
        widened = widen_arguments(binder, call, terms, function.parameters)
        return clause.add(_frame(call, clause), function, widened, call, condition)

    def _clause(self, call: FunctionCall, binder: Binder) -> OverClause:
        partition = {fingerprint(term): term for term in map(binder.bind, call.over or ())}
        by = tuple(
            SortKey(binder.bind(item.expression), item.descending, item.nulls_first)
            for item in call.order_by
        )
        for item, key in zip(call.order_by, by, strict=True):
            if is_nested(key.term.type):
                cause = f"ORDER BY cannot sort by {key.term.type}, whose values have no order."
                raise AnalysisError(cause, span=item.span, fix="Sort by a field or an item of it.")
        order = tuple((fingerprint(key.term), key.descending, key.nulls_first) for key in by)
        identity = tuple(partition), order, call.grace_ms, call.idle_timeout_ms
        clause = self.clauses.setdefault(identity, OverClause(call, (*partition.values(),), by))
        if len(self.clauses) > MAX_CLAUSES:
            cause = f"A SELECT can have at most {MAX_CLAUSES} different OVER clauses."
            raise AnalysisError(cause, span=call.span, fix="Move some of them to a subquery.")
        return clause


def _row_function(name: str, call: FunctionCall, clause: OverClause, binder: Binder) -> Term:
    from tailrace.functions.aggregates.frame_rows import IS_EMPTY, first_value, last_value

    arguments = tuple(map(binder.bind, call.arguments))
    if name.endswith("_VALUE"):
        if len(arguments) != 1:
            fix = f"Write {name}(value) OVER (...)."
            raise AnalysisError(f"{name} takes one argument.", span=call.span, fix=fix)
        function = (first_value if name == "FIRST_VALUE" else last_value)(arguments[0].type)
        return clause.add(_frame(call, clause), function, arguments, call)
    term, distance, default = read_arguments(call, arguments, binder)
    distance *= -1 if name == "LAG" else 1
    frame = Frame("ROWS", distance, distance)
    slot = clause.add(frame, last_value(term.type), (term,), call)
    if isinstance(default, Value) and default.value is None:
        return slot
    return Choice(term.type, ((clause.add(frame, IS_EMPTY, (), call), default),), slot)


def _frame(call: FunctionCall, clause: OverClause) -> Frame:
    """With no frame written, it ends with the last of the current row's peers."""
    if (written := call.frame) is None:
        return Frame("GROUPS", None, 0 if clause.by else None)
    start, end = written.start, written.end
    if written.unit == "ROWS" or not (start or end):
        return Frame("ROWS" if written.unit == "ROWS" else "GROUPS", start, end)
    type_ = clause.by[0].term.type if len(clause.by) == 1 else None
    if type_ == DATE and written.has_interval and not any((n or 0) % DAY_MS for n in (start, end)):
        return Frame("RANGE", start and start // DAY_MS, end and end // DAY_MS)
    if written.has_interval:
        is_measurable = type_ in (BIGINT, TIMESTAMP, TIME)
    else:
        is_measurable = type_ is not None and is_numeric(type_)
    if not is_measurable:
        raise AnalysisError(
            "RANGE with a distance needs one ORDER BY item, which that distance can measure.",
            span=written.span,
            fix="Use an INTERVAL with a time, such as ROWTIME, and a number with a number.",
        )
    return Frame("RANGE", start, end)
