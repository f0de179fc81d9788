"""The typing of `struct->field`, `array[index]` and `map[key]`."""

from tailrace.functions.constructors import array_item, map_value
from tailrace.model.errors import AnalysisError, suggest
from tailrace.model.types import BIGINT, DOUBLE, ArrayType, MapType, StructType, is_numeric
from tailrace.model.widening import widens
from tailrace.plan.expressions.building import apply, widen
from tailrace.plan.expressions.operands import Operand
from tailrace.plan.terms import Member, Term, Value
from tailrace.sql.expressions import Name


def member(base: Operand, field: Name) -> Term:
    type_ = base.term.type
    if not isinstance(type_, StructType):
        is_map = isinstance(type_, MapType)
        fix = "Read a MAP like m['key']." if is_map else "Only a STRUCT has fields."
        raise AnalysisError(f"{base} has no field {field.text}.", span=field.span, fix=fix)
    fields = dict(type_.fields)
    if field.text not in fields:
        cause = f"Struct {base.text} has no field {field.text}."
        raise AnalysisError(cause, span=field.span, fix=suggest(field.text, fields, "fields"))
    return Member(fields[field.text], base.term, field.text)


def subscript(base: Operand, index: Operand) -> Term:
    type_ = base.term.type
    if isinstance(type_, ArrayType):
        return _item(base.term, type_, index)
    if isinstance(type_, MapType):
        return _entry(base.term, type_, index)
    is_struct = isinstance(type_, StructType)
    fix = "Read a STRUCT like s->field." if is_struct else "Only an ARRAY or a MAP takes one."
    raise AnalysisError(f"{base} cannot take a subscript.", span=base.span, fix=fix)


def _item(array: Term, type_: ArrayType, index: Operand) -> Term:
    term = index.term
    if not widens(term.type, BIGINT):
        fix = "An index is an integer: 1 for the first item, -1 for the last."
        raise AnalysisError(f"Cannot index an ARRAY by {index}.", span=index.span, fix=fix)
    known = term.value if isinstance(term, Value) and isinstance(term.value, int) else None
    return apply(array_item(type_, known), array, term)


def _entry(entries: Term, type_: MapType, key: Operand) -> Term:
    term = key.term
    if widens(term.type, type_.key):
        term = widen(term, type_.key)
    # An int and an equal Decimal hash alike, so such a key needs no conversion.
    elif not (is_numeric(type_.key) and is_numeric(term.type) and term.type != DOUBLE):
        cause = f"Cannot look up {key} in {type_}."
        raise AnalysisError(cause, span=key.span, fix=f"Give a key of type {type_.key}.")
    return apply(map_value(type_), entries, term)
