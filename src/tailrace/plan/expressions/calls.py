"""Function calls and their arguments, lambdas among them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tailrace.functions.names import RANKINGS, ROW_FUNCTIONS
from tailrace.functions.routines import Argument
from tailrace.model.errors import AnalysisError, Span, suggest
from tailrace.model.types import INTERVAL, NULL, STRING, TIME_UNIT, SqlType
from tailrace.model.windows import UNITS_MS
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.expressions.building import local_slot
from tailrace.plan.expressions.lengths import TAKE_EPOCH_MS, on_length
from tailrace.plan.expressions.type_names import distinct
from tailrace.plan.terms import Apply, Closure, Term, Value
from tailrace.sql.expressions import (
    Arithmetic,
    ColumnName,
    Expression,
    FunctionCall,
    Interval,
    Lambda,
)
from tailrace.sql.unsupported import FUNCTION_HINTS

_TAKE_A_UNIT = frozenset(
    {"DATEADD", "DATESUB", "TIMEADD", "TIMESUB", "TIMESTAMPADD", "TIMESTAMPSUB"}
)
_TAKE_AN_INTERVAL = frozenset({"TIME_WEIGHTED_AVG", "DURATION_WHERE"})


def bind_call(binder: Binder, call: FunctionCall) -> Term:
    name = call.name.text.upper()
    kind = binder.functions.kind(name)
    if kind is None and name == "MOD" and len(call.arguments) == 2:
        left, right = call.arguments
        return binder.bind(Arithmetic(left, (("%", right),), span=call.span))
    if kind is None and call.over is None:
        if name in (*RANKINGS, *ROW_FUNCTIONS):
            fix = f"Add OVER: {call.span.text} OVER (PARTITION BY key ORDER BY ROWTIME)."
            cause = f"{name} needs to know whose rows to look at."
            raise AnalysisError(cause, span=call.span, fix=fix)
        known = binder.functions.names(with_aliases=True)
        fix = FUNCTION_HINTS.get(name) or suggest(name, known, "functions")
        raise AnalysisError(f"There is no function {name}.", span=call.name.span, fix=fix)
    with located(call.span):
        if kind != "scalar" or call.over is not None or call.filter is not None:
            return binder.scope.special(call, binder.outside_lambdas())
        terms, arguments = bind_arguments(binder, call)
        takes_times = name in TAKE_EPOCH_MS and binder.functions.is_built_in(name)
        if takes_times and (part := on_length(binder, call, terms)) is not None:
            return part
        routine = binder.functions.bind(name, arguments)
    return Apply(routine.type, routine, widen_arguments(binder, call, terms, routine.parameters))


def widen_arguments(
    binder: Binder, call: FunctionCall, terms: Sequence[Term], types: Sequence[SqlType | None]
) -> tuple[Term, ...]:
    widened = list(terms)
    for position, (node, type_) in enumerate(zip(call.arguments, types, strict=False)):
        if type_ is not None:
            widened[position] = binder.coerce(terms[position], type_, node.span)
    return tuple(widened)


@contextmanager
def located(span: Span) -> Iterator[None]:
    """Give this position to an error that has none, such as a function's."""
    try:
        yield
    except AnalysisError as error:
        error.span = error.span or span
        raise


def bind_arguments(binder: Binder, call: FunctionCall) -> tuple[list[Term], list[Argument]]:
    """Bind a call's arguments. A lambda's term is filled in when the function is bound."""
    terms: list[Term] = []
    arguments: list[Argument] = []
    for position, node in enumerate(call.arguments):
        if isinstance(node, Lambda):
            terms.append(Value(NULL, None))
            arguments.append(_lambda_argument(binder, node, terms, position))
            continue
        terms.append(term := _length_of_time(binder, call, position) or binder.argument(node))
        arguments.append(_known(term))
    return terms, arguments


def _known(term: Term) -> Argument:
    return Argument(term.type, True, term.value) if isinstance(term, Value) else Argument(term.type)


def _length_of_time(binder: Binder, call: FunctionCall, position: int) -> Value | None:
    """Bind an argument that is an interval or a unit. Only some functions take one."""
    name, node = call.name.text.upper(), call.arguments[position]
    if isinstance(node, Interval) and not node.months and name in _TAKE_AN_INTERVAL:
        return Value(INTERVAL, node.length_ms)
    if name == "TIMESTAMPDIFF" and position == 0 and binder.functions.is_built_in(name):
        return Value(STRING, node.name) if isinstance(node, ColumnName) else None
    return _time_unit(node) if position == 0 and name in _TAKE_A_UNIT else None


def _time_unit(node: Expression) -> Value | None:
    if not isinstance(node, ColumnName) or node.qualifier is not None:
        return None
    if unit_ms := UNITS_MS.get(node.name.removesuffix("S")):
        return Value(TIME_UNIT, unit_ms)
    fix = suggest(node.name, [f"{unit}S" for unit in UNITS_MS], "units")
    raise AnalysisError(f"{node.name} is not a unit of time here.", span=node.span, fix=fix)


def _lambda_argument(binder: Binder, node: Lambda, terms: list[Term], position: int) -> Argument:
    """Return a lambda as an argument whose body is bound later.

    Only the called function knows the types of the lambda's variables, and it may try several. The
    body that was bound for its last try is left in `terms`.
    """
    names = distinct(node.variables, "variable")
    # Without this cache, each level of nested lambdas would multiply the work by the number of
    # overloads that are tried.
    closures: dict[Sequence[SqlType], Closure] = {}

    def body_type(types: tuple[SqlType, ...]) -> SqlType:
        if types not in closures:
            slots = tuple(map(local_slot, names, types))
            body = binder.inside_lambda(slots).bind(node.body)
            closures[types] = Closure(body.type, slots, body)
        terms[position] = closures[types]
        return closures[types].type

    return Argument(NULL, body_type=body_type, arity=len(names))
