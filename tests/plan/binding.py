"""Binds and runs one expression over named values, through the real parser and compiler."""

from tailrace.compile.evaluate import evaluate
from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError, Script
from tailrace.plan.expressions.calls import bind_arguments
from tailrace.plan.expressions.rules import ExpressionBinder
from tailrace.plan.expressions.type_names import resolve_type
from tailrace.plan.terms import Let, Slot, Value
from tailrace.sql.parser import parse, parse_expression, parse_type

FAILS = object()


def sql_type(text):
    return resolve_type(parse_type(text), {})


class Row:
    """Columns, given as `name=("TYPE", value)`. The binder sees slots, so it can fold nothing."""

    def __init__(self, **columns):
        slots = [Slot(sql_type(type_), name.upper()) for name, (type_, _) in columns.items()]
        values = [value for _, value in columns.values()]
        self.slots = {slot.name: slot for slot in slots}
        self.bindings = tuple((s, Value(s.type, v)) for s, v in zip(slots, values, strict=True))
        self.binder = ExpressionBinder(Functions(), {}, self)
        self.logged = []

    def column(self, node):
        if node.name not in self.slots:
            raise AnalysisError(f"There is no column {node.name}.", span=node.span)
        return self.slots[node.name]

    def special(self, call, binder):
        terms, _ = bind_arguments(binder, call)
        return Slot(terms[0].type, call.name.text)

    def bind(self, text, *parameters):
        return self.binder.bind(expression(text, *parameters))

    def value(self, text, *parameters):
        return self.run(self.bind(text, *parameters))

    def assign(self, text, type_, *parameters):
        return self.run(self.binder.assign(expression(text, *parameters), sql_type(type_)))

    def run(self, term):
        try:
            whole = Let(term.type, self.bindings, term)
            return evaluate(
                whole, 1_800_000_000_000, lambda _, error: self.logged.append(str(error))
            )
        except (ArithmeticError, TypeError, ValueError) as error:
            self.logged.append(str(error))
            return FAILS


def expression(text, *parameters):
    if not parameters:
        return parse_expression(text)
    (statement,) = parse(Script("test", f"INSERT INTO t VALUES ({text});"), parameters=parameters)
    return statement.rows[0][0]


def same(actual, expected):
    """Equality that tells 1 from 1.0 and True, 1.0 from 1.00, and 0.0 from -0.0."""
    return repr(actual) == repr(expected)
