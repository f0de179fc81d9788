"""What an expression over single rows may use: columns, and in some clauses LAG and EXPLODE."""

from collections.abc import Mapping

from msgspec import Struct

from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError
from tailrace.plan.catalog import Catalog
from tailrace.plan.expressions.binder import Binder, Scope
from tailrace.plan.expressions.calls import bind_arguments, widen_arguments
from tailrace.plan.expressions.rules import ExpressionBinder
from tailrace.plan.queries.lags import add_lag
from tailrace.plan.queries.over_calls import OverCalls
from tailrace.plan.queries.relations import Relations
from tailrace.plan.steps import Explode, Lag, Sort, Step, TableCall
from tailrace.plan.terms import Slot, Term
from tailrace.sql.expressions import ColumnName, Expression, FunctionCall, nodes_in


class Context(Struct, frozen=True):
    """What a statement is planned against: the catalog, the functions and the settings."""

    catalog: Catalog
    functions: Functions
    settings: Mapping[str, str]
    is_union_branch: bool = False  # Its columns need neither names nor types of their own.
    # Planning fills this for a pull query: each scan's WHERE, by the scan's `id()`.
    wheres: dict[int, tuple[Expression, Binder]] = {}
    is_pull: bool = False  # The query reads stored rows once, and ends.

    def binder(self, scope: Scope) -> Binder:
        return ExpressionBinder(self.functions, self.catalog.types, scope)


class Rows:
    """The rows of a query before any grouping. Binding a LAG adds its step to them."""

    __slots__ = ("context", "over", "relations", "step")

    def __init__(self, context: Context, relations: Relations, step: Step) -> None:
        self.context = context
        self.relations = relations
        self.step = step
        self.over = OverCalls(context.settings)  # Their steps are added once all are bound.

    def binder(self, place: str, *, lag: bool = False) -> Binder:
        return self.context.binder(RowScope(self, place, lag=lag))

    def lag(self, call: FunctionCall) -> Slot:
        if any(
            isinstance(node, FunctionCall) and node.over is not None and not is_plain_lag(node)
            for node in nodes_in((call.arguments, call.over))
        ):
            fix = "Select it in a subquery, and use that column."
            raise AnalysisError("OVER cannot be used inside LAG.", span=call.span, fix=fix)
        inner = self.binder("the arguments of LAG", lag=True)
        arguments, partition = (
            list(map(inner.bind, part)) for part in (call.arguments, call.over or ())
        )
        if self.context.is_pull and not isinstance(step := self.step, Lag):
            self.step = Sort(is_table=step.is_table, key=step.key, bounds=step.bounds, input=step)
        self.step, slot = add_lag(self.step, call, arguments, partition, inner)
        return slot


class RowScope:
    """The scope of an expression over one row. `place` names the clause, for error messages."""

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
                f"{name if is_plain_lag(call) else 'OVER'} cannot be used in {self._place}.",
                span=call.span,
                fix="Select it in a subquery, and use that column. To filter by it, use QUALIFY.",
            )
        if is_plain_lag(call):
            return self.rows.lag(call)
        return self.rows.over.bind(call, self.rows.binder("another call with OVER"))

    def _misplaced(self, call: FunctionCall, kind: str | None) -> AnalysisError:
        fix = "Select it in a subquery, and use that column."
        if kind == "aggregate" and self._place == "WHERE":
            fix = "Filter groups with HAVING."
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
        terms, arguments = bind_arguments(inner, call)
        routine = functions.bind(name, arguments)
        slot = Slot(routine.type, name)
        widened = widen_arguments(inner, call, terms, routine.parameters)
        self._calls.append(TableCall(slot, routine, widened))
        return slot

    def explode(self, step: Step) -> Step:
        """Return the step with the table functions met so far on top of it."""
        if not self._calls:
            return step
        if step.is_table and not self.rows.context.is_pull:
            cause = "A table function cannot read the rows of a Top-N, which are a table."
            raise AnalysisError(
                cause, fix="Use the table function in a subquery, and rank its rows."
            )
        calls = tuple(self._calls)
        return Explode(is_table=False, key=step.key, bounds=step.bounds, input=step, calls=calls)


class QualifyScope:
    """QUALIFY reads what the SELECT list can, and also that list's aliases."""

    def __init__(self, inner: RowScope, aliases: Mapping[str, Term]) -> None:
        self._inner, self._aliases = inner, aliases

    def column(self, node: ColumnName) -> Term:
        is_own = node.qualifier or self._inner.rows.relations.having(node.name)
        alias = None if is_own else self._aliases.get(node.name)
        return alias or self._inner.column(node)

    def special(self, call: FunctionCall, binder: Binder) -> Term:
        if binder.functions.kind(call.name.text.upper()) == "table":
            return self._inner.rows.binder("QUALIFY").bind(call)
        return self._inner.special(call, binder)


def is_plain_lag(call: FunctionCall) -> bool:
    """With no ORDER BY, LAG goes by ROWTIME, and is a step of its own."""
    return call.name.text.upper() == "LAG" and not (call.order_by or call.frame)


def _check_suffixes(call: FunctionCall, kind: str | None) -> None:
    name = call.name.text.upper()
    if call.filter is not None and kind != "aggregate":
        cause = f"FILTER is for aggregates, and {name} is not one."
        raise AnalysisError(cause, span=call.span, fix="Use CASE WHEN ... THEN ... END.")
