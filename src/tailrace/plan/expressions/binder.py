"""Binding: turning an expression into a term, by resolving its names and checking its types.

This file has what the rules for each kind of expression share. `rules.py` picks the rule.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Protocol

from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError, Span
from tailrace.model.types import BOOLEAN, SqlType
from tailrace.model.widening import widens
from tailrace.plan.expressions.building import contain, may_be_null, may_be_unknown, widen
from tailrace.plan.expressions.operands import Operand
from tailrace.plan.terms import Slot, Term
from tailrace.sql import expressions as sql


class Scope(Protocol):
    """What the names mean in one clause of a statement."""

    def column(self, node: sql.ColumnName) -> Term:
        """Return a column's value, or raise AnalysisError."""

    def special(self, call: sql.FunctionCall, binder: "Binder") -> Term:
        """Bind an aggregate, a table function or a call with OVER or FILTER, or refuse it here."""


class Binder(ABC):
    """Binds the expressions of one clause."""

    __slots__ = ("_is_three_valued", "_variables", "functions", "scope", "types")

    def __init__(self, functions: Functions, types: Mapping[str, SqlType], scope: Scope) -> None:
        self.functions = functions
        self.types = types
        self.scope = scope
        # The variables of the enclosing lambdas. None marks one that may not be read here.
        self._variables: Mapping[str, Slot | None] = {}
        self._is_three_valued = False

    @abstractmethod
    def bind(self, expression: sql.Expression) -> Term: ...

    def condition(self, expression: sql.Expression, clause: str) -> Term:
        """Bind an expression that must be a BOOLEAN. `clause`, such as WHERE, is for the error."""
        operand = self.operand(expression)
        if operand.term.type != BOOLEAN:
            cause = f"{clause} needs a BOOLEAN, not {operand}."
            raise AnalysisError(cause, span=operand.span, fix="Compare it with something.")
        return operand.term

    def coerce(self, term: Term, type_: SqlType, span: Span) -> Term:
        """Convert a term to a wider type, such as INT to BIGINT. This needs no CAST."""
        if not widens(term.type, type_):
            cause = f"{Operand(term, span)} stands where {type_} is needed."
            raise AnalysisError(cause, span=span, fix=f"CAST it to {type_}.")
        return widen(term, type_)

    @abstractmethod
    def assign(self, expression: sql.Expression, type_: SqlType) -> Term:
        """Bind a value for a column of this type."""

    def argument(self, expression: sql.Expression) -> Term:
        """Bind a function's argument. If that is a call which fails, the function gets NULL."""
        term = self.bind(expression)
        return contain(term) if isinstance(expression, sql.FunctionCall) else term

    def operand(self, expression: sql.Expression) -> Operand:
        return Operand(self.bind(expression), expression.span)

    def tested(self, expression: sql.Expression) -> Operand:
        """Bind an operand of a comparison, BETWEEN, IN or LIKE.

        If it is NULL the test is FALSE, as in ksqlDB. But the test is unknown, as in standard SQL,
        if the operand is computed from arithmetic or this binder is three-valued.
        """
        return self._as_tested(self.operand(expression))

    def three_valued(self) -> "Binder":
        """Return a binder under which a test of any NULL is unknown."""
        binder = self._with(self._variables)
        binder._is_three_valued = True
        return binder

    def inside_lambda(self, variables: Iterable[Slot]) -> "Binder":
        return self._with({**self._variables, **{slot.name: slot for slot in variables}})

    def outside_lambdas(self) -> "Binder":
        """Return the binder for what is computed before any lambda runs, such as an aggregate."""
        return self._with(dict.fromkeys(self._variables)) if self._variables else self

    def _with(self, variables: Mapping[str, Slot | None]) -> "Binder":
        binder = type(self)(self.functions, self.types, self.scope)
        binder._variables, binder._is_three_valued = variables, self._is_three_valued
        return binder

    def _as_tested(self, operand: Operand) -> Operand:
        gives_unknown = may_be_null if self._is_three_valued else may_be_unknown
        return Operand(operand.term, operand.span, gives_unknown(operand.term))

    def name(self, node: sql.ColumnName) -> Term:
        """Bind a lambda's variable, or else a column."""
        if node.qualifier is not None or node.name not in self._variables:
            return self.scope.column(node)
        variable = self._variables[node.name]
        if variable is None:
            cause = f"An aggregate or table function cannot read the lambda variable {node.name}."
            raise AnalysisError(cause, span=node.span, fix="Move the call out of the lambda.")
        return variable
