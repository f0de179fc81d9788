"""GROUP BY: the aggregates of a query, and what SELECT and HAVING may read of a group."""

from collections.abc import Hashable

from msgspec import structs

from tailrace.functions.routines import AggregateFunction
from tailrace.model.errors import AnalysisError, Script, Span
from tailrace.model.types import BOOLEAN, INTEGER
from tailrace.plan.analysis import is_closed_windows
from tailrace.plan.builders import as_stream, new_bounds
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.expressions.calls import bind_arguments, widen_arguments
from tailrace.plan.expressions.fingerprints import fingerprint
from tailrace.plan.expressions.rewrite import replace
from tailrace.plan.queries.clauses import check_every
from tailrace.plan.queries.keys import NewKey
from tailrace.plan.queries.over_calls import OverCalls
from tailrace.plan.queries.over_steps import OverSteps
from tailrace.plan.queries.relations import WINDOW_BOUNDS
from tailrace.plan.queries.scopes import Rows, RowScope, is_plain_lag
from tailrace.plan.queries.window_rules import (
    check_window,
    until_the_end,
    window_for_each_start,
    window_over,
)
from tailrace.plan.steps import Aggregate, AggregateCall, Filter, Sort, Step
from tailrace.plan.terms import Junction, Slot, Term, Value, free_slots
from tailrace.sql.expressions import ColumnName, Comparison, Constant, FunctionCall, Name
from tailrace.sql.statements import Select


class Grouping(RowScope):
    """The scope of SELECT and HAVING in a query with GROUP BY.

    An expression is first bound as if it could read any column. `regroup` then replaces its GROUP
    BY terms with the key's slots. A column that is still read after that was not grouped, which is
    an error.
    """

    def __init__(self, rows: Rows, select: Select) -> None:
        super().__init__(rows, "a query with GROUP BY, outside an aggregate", lag=False)
        self._select = select
        self._table = rows.relations.sides[0] if rows.step.is_table else None
        self._is_pull = rows.context.is_pull
        if self._is_pull and self._table and select.window is None:
            self._table = None  # Its rows are read once, as a stream's are, so none is retracted.
        self.key = NewKey(select.group_by, rows.binder("GROUP BY"), "GROUP BY")
        self._window = window_over(select.window.window, rows.step) if select.window else None
        if self._table and select.window is None:
            self._window = window_for_each_start(rows.step, self.key.terms)
            if self._window is None and is_closed_windows(rows.step):
                self._table = None  # Its rows never change, so they are read as a stream.
        self._check_window()
        if self._window and self._is_pull:
            self._window = until_the_end(self._window)
        self._bounds = new_bounds() if self._window else None
        self._calls: dict[Hashable, AggregateCall] = {}
        self._provided = {*self.key.slots, *(self._bounds or ())}
        self.over = OverCalls(rows.context.settings)  # These read the groups.
        self._allows_over = True
        self._check_groups()

    @property
    def is_standard(self) -> bool:
        """Whether ksqlDB has no such query."""
        return not (self._calls and self._select.group_by) or self._has_implied_window

    @property
    def _has_implied_window(self) -> bool:
        return self._window is not None and self._select.window is None

    def column(self, node: ColumnName) -> Term:
        if self._bounds and self._select.window and node.name in WINDOW_BOUNDS:
            if node.qualifier is not None:
                self.rows.relations.side(node.qualifier, node.span)
            return self._bounds[WINDOW_BOUNDS.index(node.name)]
        return super().column(node)

    def special(self, call: FunctionCall, binder: Binder) -> Term:
        kind = self.rows.context.functions.kind(call.name.text.upper())
        if call.over is not None and self._allows_over and not is_plain_lag(call):
            self._allows_over = False
            term = self.over.bind(call, binder)
            self._allows_over = True
            self._provided.update(self.over.slots)
            return term
        if kind != "aggregate" or call.over is not None:
            return super().special(call, binder)
        new = self._bind_call(self._with_default_argument(call))
        condition = None if new.filter is None else fingerprint(new.filter)
        identity = (new.function, condition, *map(fingerprint, new.arguments))
        slot = self._calls.setdefault(identity, new).slot
        self._provided.add(slot)
        return slot

    def regroup(self, term: Term, span: Span) -> Term:
        """Return a term of this scope as one that reads only the group."""
        term = self.key.slot_for(term) or replace(term, self._key_slot)
        for slot in free_slots(term):
            if slot not in self._provided:
                raise self._ungrouped(self.rows.relations.qualified(slot), span)
        return term

    def finish(self) -> Step:
        """Return the aggregate and its HAVING. Call it once the SELECT list is bound."""
        self._allows_over = False
        condition = self._having()
        if self._drops_empty_groups():
            condition = self._with_rows(condition)
        rows = OverSteps(self.rows.over, is_pull=self._is_pull).on_top_of(self.rows.step)
        if rows.is_table and not self._table:
            rows = as_stream(rows)
        needs_order = any(call.function.history for call in self._calls.values())
        if self._is_pull and needs_order and not rows.is_table:
            rows = Sort(is_table=False, key=rows.key, bounds=rows.bounds, input=rows)
        step = Aggregate(
            is_table=True,
            key=self.key.slots,
            bounds=self._bounds,
            input=rows,
            groups=self.key.terms,
            calls=tuple(self._calls.values()),
            window=self._window,
            emit_final=self._is_pull or (self._select.emit == "FINAL" and self._window is not None),
            drops_empty_groups=self._drops_empty_groups(),
            every_ms=self._select.every_ms,
        )
        check_every(step, self._select.span)
        if condition is None:
            return step
        return Filter(
            is_table=True, key=step.key, bounds=step.bounds, input=step, condition=condition
        )

    def _drops_empty_groups(self) -> bool:
        """In standard SQL, a group goes with its last row. In ksqlDB's queries, it stays."""
        is_standard = self.is_standard or any(
            side.is_subquery for side in self.rows.relations.sides
        )
        return bool(is_standard and self._table and self._window is None and self.key.terms)

    def _with_rows(self, having: Term | None) -> Term:
        span = Span(Script("", "COUNT(*)"), 0, len("COUNT(*)"))
        count = FunctionCall(Name("COUNT", span=span), (), span=span)
        test = Comparison(">", count, Constant(0, span=span), span=span)
        has_rows = self.rows.context.binder(self).condition(test, "HAVING")
        return has_rows if having is None else Junction(BOOLEAN, True, (has_rows, having))

    def _ungrouped(self, name: str, span: Span) -> AnalysisError:
        fix = f"Add it to GROUP BY, or aggregate it, as in LATEST_BY_OFFSET({name})."
        if any(isinstance(term, Value) and term.type == INTEGER for term in self.key.terms):
            fix += " A number in GROUP BY is a constant, not a place in the SELECT list."
        cause = f"{name} is neither in GROUP BY nor inside an aggregate."
        return AnalysisError(cause, span=span, fix=fix)

    def _key_slot(self, term: Term) -> Term | None:
        # A constant inside a larger term stays a constant, even if GROUP BY lists it too.
        return None if isinstance(term, Value) else self.key.slot_for(term)

    def _having(self) -> Term | None:
        if (having := self._select.having) is None:
            return None
        condition = self.rows.context.binder(self).condition(having, "HAVING")
        return self.regroup(condition, having.span)

    def _with_default_argument(self, call: FunctionCall) -> FunctionCall:
        """As in ksqlDB, `MAX(*)` and `MAX()` mean `MAX(ROWTIME)`."""
        if call.arguments:
            return call
        functions, name = self.rows.context.functions, call.name.text.upper()
        if any(f"{name}()" in each for each in functions.describe(name).signatures):
            return call
        first = self.rows.relations.sides[0].alias
        time = ColumnName(name="ROWTIME", qualifier=first, span=call.span)
        return structs.replace(call, arguments=(time,))

    def _bind_call(self, call: FunctionCall) -> AggregateCall:
        context, name = self.rows.context, call.name.text.upper()
        binder = self.rows.binder("the arguments of an aggregate", lag=True)
        terms, arguments = bind_arguments(binder, call)
        function = context.functions.bind_aggregate(
            name, arguments, window=self._window, properties=context.settings
        )
        self._check_function(function, name, call.span)
        if self._table and self._window is None:
            function = function.over_table or function
        return AggregateCall(
            Slot(function.type, call.span.text),
            function,
            widen_arguments(binder, call, terms, function.parameters),
            None if call.filter is None else binder.condition(call.filter, "FILTER"),
        )

    def _check_function(self, function: AggregateFunction, name: str, span: Span) -> None:
        if function.needs_window and self._window is None:
            fix = "Add, for example, WINDOW TUMBLING (SIZE 5 MINUTES) before GROUP BY."
            raise AnalysisError(f"{name} needs a window.", span=span, fix=fix)
        if self._table and self._window is None and not (function.over_table or function).retract:
            raise AnalysisError(
                f"{name} cannot aggregate a table: it cannot take back a row that changes.",
                span=span,
                fix="Aggregate a stream instead, or use one that can, such as COUNT, SUM or MAX.",
            )

    def _check_window(self) -> None:
        select = self._select
        if select.window is not None:
            is_final = self._is_pull or select.emit == "FINAL"
            is_held = select.every_ms is not None
            check_window(select.window, self._table, emit_final=is_final or is_held)
        elif self._table and self._table.window and not (self._window or self._table.is_subquery):
            raise AnalysisError(
                f"{self._table.name} is a windowed table, so aggregating it needs a WINDOW.",
                span=self._table.span,
                fix="Add a TUMBLING or HOPPING window that holds whole windows of the table, "
                "or GROUP BY WINDOWSTART.",
            )

    def _check_groups(self) -> None:
        inner = {slot for side in self.rows.relations.sides for slot in side.step.bounds or ()}
        for expression, term in zip(self.key.expressions, self.key.terms, strict=True):
            if self._select.window and inner.intersection(free_slots(term)):
                raise AnalysisError(
                    "GROUP BY cannot read WINDOWSTART or WINDOWEND in a query with a WINDOW.",
                    span=expression.span,
                    fix="Remove it: each window is a group of its own already.",
                )
