"""Walks an expression, and applies the rule for each kind of node."""

from collections.abc import Callable, Iterable, Mapping
from re import fullmatch
from typing import Any

from tailrace.functions import casts, comparisons
from tailrace.model.errors import AnalysisError
from tailrace.model.types import (
    BIGINT,
    BOOLEAN,
    BYTES,
    NULL,
    ArrayType,
    MapType,
    SqlType,
    StructType,
)
from tailrace.plan.expressions import access, arithmetic, predicates
from tailrace.plan.expressions.assignment import assigned
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.expressions.building import apply, contain
from tailrace.plan.expressions.calls import bind_call
from tailrace.plan.expressions.choices import bind_case
from tailrace.plan.expressions.intervals import Length, length_of, months_misplaced
from tailrace.plan.expressions.lengths import meaning_of
from tailrace.plan.expressions.literals import constant
from tailrace.plan.expressions.operands import Constructor, Draft, Operand, build, draft_of, settle
from tailrace.plan.expressions.type_names import distinct, resolve_type
from tailrace.plan.terms import Junction, Term, Value
from tailrace.sql import expressions as sql


class ExpressionBinder(Binder):
    """The binder that knows every kind of expression."""

    __slots__ = ()

    def bind(self, expression: sql.Expression) -> Term:
        return _RULES[type(expression)](self, expression)

    def assign(self, expression: sql.Expression, type_: SqlType) -> Term:
        return build(self._draft(expression), type_, assigned)

    def _draft(self, node: sql.Expression) -> Draft:
        match node:
            case sql.Parameter():
                return draft_of(node.value, node.span)
            case sql.ArrayConstructor():
                return Constructor("ARRAY", node.span, self._drafts(node.items))
            case sql.MapConstructor():
                keys = self._drafts(key for key, _ in node.entries)
                return Constructor("MAP", node.span, self._drafts(v for _, v in node.entries), keys)
            case sql.StructConstructor():
                names = tuple(distinct((name for name, _ in node.fields), "field"))
                values = self._drafts(value for _, value in node.fields)
                return Constructor("STRUCT", node.span, values, names=names)
        return self.operand(node)

    def _drafts(self, nodes: Iterable[sql.Expression]) -> tuple[Draft, ...]:
        return tuple(map(self._draft, nodes))

    def _loosely(self, node: sql.Expression) -> Term:
        """Bind an expression whose type may be partly unknown, like ARRAY[] or ARRAY[NULL]."""
        draft = self._draft(node)
        return build(draft, settle([draft]))

    def _constructor(self, node: sql.Expression) -> Term:
        term = self._loosely(node)
        if _is_open(term.type):
            raise AnalysisError(
                f"The type of this {term.type} is unknown: a part of it is empty or only NULL.",
                span=node.span,
                fix="Say the type, like CAST(ARRAY[] AS ARRAY<INT>) or CAST(NULL AS STRING).",
            )
        return term

    def _cast(self, node: sql.Cast) -> Term:
        target = resolve_type(node.type, self.types)
        if node.is_literal:
            return self.assign(node.operand, target)
        is_dict = _is_dict(node.operand) and isinstance(target, StructType)
        term = self.assign(node.operand, target) if is_dict else self._loosely(node.operand)
        routine = casts.cast(term.type, target)
        if routine is None:
            raise AnalysisError(
                f"Cannot CAST {Operand(term, node.operand.span)} to {target}.",
                span=node.span,
                fix="Use TO_BYTES or FROM_BYTES." if BYTES in (term.type, target) else _CASTS,
            )
        return contain(apply(routine, term))

    def _arithmetic(self, node: sql.Arithmetic) -> Term:
        def operand(part: sql.Expression, operator: str) -> Operand:
            if isinstance(part, sql.Interval) and part.months:
                return Length(Value(BIGINT, part.months), part.span, in_months=True)
            if length_of(part):
                return Length(self.bind(part), part.span)
            # `a || b` is CONCAT(a, b).
            return Operand(self.argument(part) if operator == "||" else self.bind(part), part.span)

        for place, (_, part) in enumerate(node.rest):
            if isinstance(part, sql.Interval) and part.months:
                before = sql.Arithmetic(node.first, node.rest[:place], span=node.span)
                if meaning_of(self, before) == "length":
                    raise months_misplaced(part)
        first = operand(node.first, node.rest[0][0])
        return arithmetic.chain(first, [(op, operand(part, op)) for op, part in node.rest])

    def _comparison(self, node: sql.Comparison) -> Term:
        left = self.tested(node.left)
        if _is_dict(node.right) and isinstance(left.term.type, StructType):
            right = Operand(self.assign(node.right, left.term.type), node.right.span)
        else:
            right = self.tested(node.right)
        return predicates.compare(node.operator, left, right, node.span)

    def _logical(self, node: sql.Logical) -> Term:
        operands = tuple(self.condition(operand, node.operator) for operand in node.operands)
        return Junction(BOOLEAN, node.operator == "AND", operands)

    def _between(self, node: sql.Between) -> Term:
        operand, low, high = map(self.tested, (node.operand, node.low, node.high))
        return predicates.between(operand, low, high, node.span)

    def _in(self, node: sql.In) -> Term:
        drafts = self._drafts((node.operand, *node.items))
        sought, *items = (self._as_tested(it) if isinstance(it, Operand) else it for it in drafts)
        return predicates.among(sought, items)

    def _like(self, node: sql.Like) -> Term:
        text, pattern = self.tested(node.operand), self.tested(node.pattern)
        return predicates.matches(text, pattern, node.escape)

    def _interval(self, node: sql.Interval) -> Term:
        if node.months:
            raise months_misplaced(node)
        return Value(BIGINT, node.length_ms)

    def _name(self, node: sql.ColumnName) -> Term:
        """What is no column may be CURRENT_TIMESTAMP, or a number such as 0x1F."""
        try:
            return self.name(node)
        except AnalysisError:
            if node.span.text.upper() == "CURRENT_TIMESTAMP":
                name = sql.Name(node.name, span=node.span)
                return self.bind(sql.FunctionCall(name, (), span=node.span))
            if fullmatch("0[xX][0-9a-fA-F]{1,16}", node.span.text):
                return constant((int(node.name, 16) + 2**63) % 2**64 - 2**63, node.span)
            raise

    def _lambda(self, node: sql.Lambda) -> Term:
        fix = "Pass it to TRANSFORM, FILTER or REDUCE."
        raise AnalysisError("A lambda can only be a function's argument.", span=node.span, fix=fix)


def _is_dict(node: sql.Expression) -> bool:
    """A dict is a MAP, unless it stands where a STRUCT is wanted."""
    return isinstance(node, sql.Parameter) and isinstance(node.value, Mapping)


def _is_open(type_: SqlType) -> bool:
    match type_:
        case ArrayType():
            return _is_open(type_.item)
        case MapType():
            return _is_open(type_.key) or _is_open(type_.value)
        case StructType():
            return any(_is_open(part) for _, part in type_.fields)
    return type_ == NULL


_CASTS = (
    "A CAST goes between numbers and BOOLEAN, to and from STRING, between TIMESTAMP and DATE or to "
    "TIME, and part by part between two arrays, maps or structs."
)

_RULES: dict[type[sql.Expression], Callable[[ExpressionBinder, Any], Term]] = {
    sql.Constant: lambda _, node: constant(node.value, node.span),
    sql.Parameter: ExpressionBinder._loosely,
    sql.ColumnName: ExpressionBinder._name,
    sql.Dereference: lambda b, node: access.member(b.operand(node.base), node.field),
    sql.Subscript: lambda b, node: access.subscript(b.operand(node.base), b.operand(node.index)),
    sql.Sign: lambda b, node: arithmetic.signed(node.operator, b.operand(node.operand)),
    sql.Arithmetic: ExpressionBinder._arithmetic,
    sql.Comparison: ExpressionBinder._comparison,
    sql.Logical: ExpressionBinder._logical,
    sql.Not: lambda b, node: predicates.inverted(b.condition(node.operand, "NOT")),
    sql.IsNull: lambda b, node: apply(comparisons.IS_NULL, b.bind(node.operand)),
    sql.Between: ExpressionBinder._between,
    sql.In: ExpressionBinder._in,
    sql.Like: ExpressionBinder._like,
    sql.Case: bind_case,
    sql.Cast: ExpressionBinder._cast,
    sql.ArrayConstructor: ExpressionBinder._constructor,
    sql.MapConstructor: ExpressionBinder._constructor,
    sql.StructConstructor: ExpressionBinder._constructor,
    sql.Interval: ExpressionBinder._interval,
    sql.Lambda: ExpressionBinder._lambda,
    sql.FunctionCall: bind_call,
}
