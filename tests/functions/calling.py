"""Runs expressions that call functions, through the real parser, binder and compiler."""

from plan.binding import FAILS, Row, same

from tailrace.model.types import INTEGER_RANGES, ArrayType, DecimalType, MapType, StructType
from tailrace.plan.expressions.calls import bind_arguments
from tailrace.plan.expressions.rules import ExpressionBinder
from tailrace.plan.terms import Apply

__all__ = ["FAILS", "Calls", "is_of_type", "same"]

_PYTHON_TYPES = {"BOOLEAN": bool, "STRING": str, "BYTES": bytes, "DOUBLE": float}


class Calls(Row):
    """A row in whose expressions a table function gives the list of its values."""

    def __init__(self, functions=None, **columns):
        super().__init__(**columns)
        if functions:
            self.binder = ExpressionBinder(functions, {}, self)

    def special(self, call, binder):
        terms, arguments = bind_arguments(binder, call)
        routine = binder.functions.bind(call.name.text, arguments)
        pairs = zip(terms, routine.parameters, strict=True)
        widened = tuple(binder.coerce(term, type_, call.span) for term, type_ in pairs)
        return Apply(ArrayType(routine.type), routine, widened)


def is_of_type(value, type_):
    """Tell whether a value is represented as `model.types` says."""
    if value is None:
        return True
    match type_:
        case ArrayType():
            return type(value) is list and all(is_of_type(item, type_.item) for item in value)
        case MapType():
            return type(value) is dict and all(
                is_of_type(k, type_.key) and is_of_type(v, type_.value) for k, v in value.items()
            )
        case StructType():
            return list(value) == [name for name, _ in type_.fields] and all(
                is_of_type(value[name], part) for name, part in type_.fields
            )
        case DecimalType():
            sign, digits, exponent = value.as_tuple()
            return (
                exponent == -type_.scale and len(digits) <= type_.precision and (value or not sign)
            )
    if type_ in INTEGER_RANGES:
        lowest, highest = INTEGER_RANGES[type_]
        return type(value) is int and lowest <= value <= highest
    return type(value) is _PYTHON_TYPES.get(type_.name, int)
