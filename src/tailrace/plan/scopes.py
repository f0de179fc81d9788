"""What an expression over single rows may use: columns, and in some clauses LAG and EXPLODE."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec import Struct

from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError, Span
from tailrace.model.types import INTEGER_RANGES, NULL, SqlType
from tailrace.model.widening import common_type
from tailrace.plan.binder import Binder, Scope
from tailrace.plan.catalog import Catalog
from tailrace.plan.relations import Relations
from tailrace.plan.steps import Explode, Lag, Step, TableCall
from tailrace.plan.terms import Slot, Term, Value
from tailrace.sql.expressions import ColumnName, FunctionCall


class Context(Struct, frozen=True):
    """What a statement is planned against."""

    catalog: Catalog
    functions: Functions
    settings: Mapping[str, str]

    def binder(self, scope: Scope) -> Binder:
        return Binder(self.functions, self.catalog.types, scope)


class Rows:
    """The rows of a query before any grouping. Binding a LAG adds its step to them."""

    __slots__ = ("context", "relations", "step")

    def __init__(self, context: Context, relations: Relations, step: Step) -> None:
        self.context = context
        self.relations = relations
        self.step = step

    def binder(self, place: str, *, lag: bool = False) -> Binder:
        return self.context.binder(RowScope(self, place, lag=lag))


class RowScope:
    """Columns of the current row. `place` completes "... cannot be used in"."""

    def __init__(self, rows: Rows, place: str, *, lag: bool) -> None:
        self.rows = rows
        self._place = place
        self._allows_lag = lag

    def column(self, node: ColumnName) -> Term:
        return self.rows.relations.column(node)

    def special(self, call: FunctionCall, binder: Binder) -> Term:
        name = call.name.text.upper()
        kind = self.rows.context.functions.kind(name)
        _check_suffixes(call, kind)
        if call.over is None:
            raise self._misplaced(call, kind)
        if not self._allows_lag:
            raise AnalysisError(
                f"LAG cannot be used in {self._place}.",
                span=call.span,
                fix="Select it as a column of a new stream, and use that column in a second query.",
            )
        return _add_lag(self.rows, call)

    def _misplaced(self, call: FunctionCall, kind: str | None) -> AnalysisError:
        fix = "Select it as a column of a new stream or table, and use that in a second query."
        if kind == "aggregate" and self._place == "WHERE":
            fix = "Filter groups with HAVING."
        elif kind == "aggregate" and self._place == SelectScope.PLACE:
            fix = "Add GROUP BY. To aggregate all rows together, group by a constant: GROUP BY 1."
        what = "an aggregate" if kind == "aggregate" else "a table function"
        cause = f"{call.name.text.upper()} is {what}, which cannot be used in {self._place}."
        return AnalysisError(cause, span=call.span, fix=fix)


class SelectScope(RowScope):
    """The SELECT list of a query that does not group, where table functions may stand."""

    PLACE = "a query without GROUP BY"

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows, self.PLACE, lag=True)
        self._calls: list[TableCall] = []

    def special(self, call: FunctionCall, binder: Binder) -> Term:
        functions, name = self.rows.context.functions, call.name.text.upper()
        if functions.kind(name) != "table" or call.over is not None or call.filter is not None:
            return super().special(call, binder)
        if self.rows.step.is_table:
            raise AnalysisError(
                f"{name} makes several rows of one, and a table has only one row for each key.",
                span=call.span,
                fix="Declare a stream over the table's topic, and read that.",
            )
        inner = self.rows.binder("the arguments of a table function", lag=True)
        terms, arguments = inner.arguments(call)
        with located(call.span):
            routine = functions.bind(name, arguments)
        slot = Slot(routine.type, name)
        self._calls.append(TableCall(slot, routine, widen(inner, call, terms, routine.parameters)))
        return slot

    def explode(self, step: Step) -> Step:
        """Return the step with the table functions met so far on top of it."""
        if not self._calls:
            return step
        calls = tuple(self._calls)
        return Explode(is_table=False, key=step.key, bounds=step.bounds, input=step, calls=calls)


@contextmanager
def located(span: Span) -> Iterator[None]:
    """Give a position to an error from the functions, which know none."""
    try:
        yield
    except AnalysisError as error:
        error.span = error.span or span
        raise


def widen(
    binder: Binder, call: FunctionCall, terms: Sequence[Term], types: Sequence[SqlType | None]
) -> tuple[Term, ...]:
    widened = list(terms)
    for place, (term, type_) in enumerate(zip(terms, types, strict=False)):
        if type_ is not None:
            widened[place] = binder.coerce(term, type_, call.span)
    return tuple(widened)


def _check_suffixes(call: FunctionCall, kind: str | None) -> None:
    name = call.name.text.upper()
    if call.over is not None and name != "LAG":
        raise AnalysisError(
            f"OVER is supported only after LAG, not after {name}.",
            span=call.span,
            fix="To aggregate recent rows, use WINDOW SLIDING (SIZE ...) with GROUP BY.",
        )
    if call.filter is not None and kind != "aggregate":
        cause = f"FILTER is for aggregates, and {name} is not one."
        raise AnalysisError(cause, span=call.span, fix="Use CASE WHEN ... THEN ... END.")


def _add_lag(rows: Rows, call: FunctionCall) -> Slot:
    if rows.step.is_table:
        raise AnalysisError(
            "LAG needs a stream: the rows of a table have no order.",
            span=call.span,
            fix="Declare a stream over the table's topic, and read that.",
        )
    binder = rows.binder("the arguments of LAG", lag=True)
    term, distance, default = _lag_arguments(binder, call)
    partition = tuple(map(binder.bind, call.over or ()))
    slot = Slot(term.type, "LAG")
    rows.step = Lag(
        is_table=False,
        key=rows.step.key,
        bounds=rows.step.bounds,
        input=rows.step,
        slot=slot,
        term=term,
        partition=partition,
        distance=distance,
        default=default,
    )
    return slot


def _lag_arguments(binder: Binder, call: FunctionCall) -> tuple[Term, int, Term]:
    usage = "Write LAG(value[, rows back[, default]]) OVER (PARTITION BY ...)."
    if not 1 <= len(call.arguments) <= 3:
        raise AnalysisError("LAG takes one to three arguments.", span=call.span, fix=usage)
    term, *rest = map(binder.bind, call.arguments)
    distance = _distance(rest[0]) if rest else 1
    if distance < 1:
        cause = "How many rows LAG goes back must be a constant whole number, 1 or more."
        raise AnalysisError(cause, span=call.arguments[1].span, fix=usage)
    default = rest[1] if len(rest) > 1 else Value(NULL, None)
    if (type_ := common_type(term.type, default.type)) is None:
        raise AnalysisError(
            f"LAG's value is {term.type}, and its default is {default.type}.",
            span=call.arguments[2].span,
            fix=f"CAST the default to {term.type}.",
        )
    return binder.coerce(term, type_, call.span), distance, binder.coerce(default, type_, call.span)


def _distance(term: Term) -> int:
    is_whole = term.type in INTEGER_RANGES
    return term.value if is_whole and isinstance(term, Value) and isinstance(term.value, int) else 0
