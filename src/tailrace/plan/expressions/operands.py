"""Expressions whose type depends on their neighbours, or on the column that they are for.

In an IN list or a constructor, the first element that is not NULL sets the kind of type, and the
others may widen it. A constant may also be converted from or to text.

This applies inside constructors too. In `bigints IN (ARRAY['3', NULL])`, the array's type comes
from `bigints`. So the array is first a *draft*: `settle` finds the common type, and `build` then
makes the term.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from msgspec import Struct

from tailrace.functions import constructors
from tailrace.functions.labels import shortened
from tailrace.model.errors import AnalysisError, Span, suggest
from tailrace.model.types import NULL, ArrayType, MapType, SqlType, StructType
from tailrace.model.widening import common_type
from tailrace.plan.expressions.building import apply, contain, widen
from tailrace.plan.expressions.literals import constant, reread
from tailrace.plan.expressions.type_names import map_type
from tailrace.plan.terms import Term, Value

_MAX_PARAMETER_DEPTH = 32


class Operand(Struct, frozen=True):
    """A term, and where it is written."""

    term: Term
    span: Span
    # If it is NULL, a test of it is unknown instead of FALSE. See `Binder.tested`.
    null_is_unknown: bool = False

    @property
    def text(self) -> str:
        return shortened(" ".join(self.span.text.split()), 40)

    def __str__(self) -> str:
        return "NULL" if self.term.type == NULL else f"{self.text} ({self.term.type})"


class Constructor(Struct, frozen=True):
    """An array, map or struct that is yet to be built."""

    kind: Literal["ARRAY", "MAP", "STRUCT"]
    span: Span
    values: tuple["Draft", ...]
    keys: tuple["Draft", ...] = ()
    # The field names of a struct. A Python dict with string keys has them too, since it can stand
    # for a struct.
    names: tuple[str, ...] | None = None


Draft = Operand | Constructor
Fit = Callable[[Operand, SqlType], Term]


def draft_of(value: object, span: Span, depth: int = 0) -> Draft:
    """Return the draft for a parameter's Python value."""
    if not isinstance(value, list | tuple | Mapping):
        return Operand(constant(value, span), span)
    if depth == _MAX_PARAMETER_DEPTH:
        cause = f"This parameter is nested more than {_MAX_PARAMETER_DEPTH} deep."
        raise AnalysisError(cause, span=span, fix="Pass a flatter value that does not hold itself.")

    def drafts(parts: Iterable[object]) -> tuple[Draft, ...]:
        return tuple(draft_of(part, span, depth + 1) for part in parts)

    if not isinstance(value, Mapping):
        return Constructor("ARRAY", span, drafts(value))
    names = tuple(value) if all(isinstance(key, str) for key in value) else None
    return Constructor("MAP", span, drafts(value.values()), drafts(value), names)


def settle(drafts: Iterable[Draft], common: SqlType = NULL) -> SqlType:
    """Return the narrowest type that holds all these drafts and all values of type `common`."""
    for draft in drafts:
        if isinstance(draft, Constructor):
            common = _settle_constructor(draft, common)
            continue
        wider = common_type(common, _reread(draft, common).type)
        if wider is None:
            raise AnalysisError(
                f"{draft} does not go with the {common} before it.",
                span=draft.span,
                fix="CAST them to one type.",
            )
        common = wider
    return common


def _settle_constructor(draft: Constructor, common: SqlType) -> SqlType:
    if common == NULL:
        common = _UNSETTLED[draft.kind]
    match draft.kind, common:
        case "ARRAY", ArrayType(item=item):
            return ArrayType(settle(draft.values, item))
        case "MAP", MapType(key=key, value=value):
            return map_type(settle(draft.keys, key), settle(draft.values, value), draft.span)
        case _, StructType() as struct if draft.names is not None:
            fields = dict(struct.fields)
            for name, part in _fields(draft, struct).items():
                fields[name] = settle([part], fields.get(name, NULL))
            return StructType(tuple(fields.items()))
    raise _misplaced(draft, common)


def _reread(operand: Operand, type_: SqlType) -> Term:
    term = operand.term
    return reread(term, type_, operand.span) if isinstance(term, Value) else term


def _fit_settled(operand: Operand, type_: SqlType) -> Term:
    return widen(_reread(operand, type_), type_)


def build(draft: Draft, type_: SqlType, fit: Fit = _fit_settled) -> Term:
    """Return a draft as a term of this type. Pass `fit` if the type is not from `settle`."""
    if isinstance(draft, Operand):
        return fit(draft, type_)

    def elements(drafts: Iterable[Draft], part_type: SqlType) -> list[Term]:
        return [contain(build(part, part_type, fit)) for part in drafts]

    size = len(draft.values)
    if draft.kind == "ARRAY" and isinstance(type_, ArrayType):
        return apply(constructors.array_of(type_, size), *elements(draft.values, type_.item))
    if draft.kind == "MAP" and isinstance(type_, MapType):
        pairs = zip(
            elements(draft.keys, type_.key), elements(draft.values, type_.value), strict=True
        )
        return apply(constructors.map_of(type_, size), *(part for pair in pairs for part in pair))
    if draft.names is not None and isinstance(type_, StructType):
        return _build_struct(draft, type_, fit)
    raise _misplaced(draft, type_)


def _build_struct(draft: Constructor, type_: StructType, fit: Fit) -> Term:
    given = _fields(draft, type_)
    values = [
        contain(build(given.pop(name), part, fit)) if name in given else Value(part, None)
        for name, part in type_.fields
    ]
    # As in ksqlDB, an INSERT leaves out the further fields of a STRUCT(...).
    is_inserted = draft.kind == "STRUCT" and fit is not _fit_settled
    for name, extra in () if is_inserted else given.items():
        fix = suggest(name, dict(type_.fields), "fields")
        raise AnalysisError(f"{type_} has no field {name}.", span=extra.span, fix=fix)
    return apply(constructors.struct_of(type_), *values)


def _fields(draft: Constructor, type_: StructType) -> dict[str, Draft]:
    """As in JSON, a dict's key matches a field as it is, or else in upper case."""
    assert draft.names is not None
    known = dict(type_.fields)
    names = (n if draft.kind == "STRUCT" or n in known else n.upper() for n in draft.names)
    return dict(zip(names, draft.values, strict=True))


def _misplaced(draft: Constructor, type_: SqlType) -> AnalysisError:
    cause = f"This {draft.kind} stands where {type_} is needed."
    return AnalysisError(cause, span=draft.span, fix=f"Give a value of type {type_}.")


_UNSETTLED: dict[str, SqlType] = {
    "ARRAY": ArrayType(NULL),
    "MAP": MapType(NULL, NULL),
    "STRUCT": StructType(()),
}
