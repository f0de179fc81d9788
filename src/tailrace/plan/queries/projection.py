"""The SELECT list: expanding `*` and `->*`, and naming each column."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from tailrace.model.errors import AnalysisError, Span
from tailrace.model.types import NULL, StructType, nested_types
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.queries.keys import NewKey
from tailrace.plan.queries.names import Namer
from tailrace.plan.queries.relations import PSEUDO_COLUMNS, Side
from tailrace.plan.queries.scopes import Rows
from tailrace.plan.terms import Member, Slot, Term
from tailrace.sql.expressions import ColumnName, Expression
from tailrace.sql.statements import Select, SelectAll, SelectExpression, SelectFields


class Selected(Struct, frozen=True):
    """One column of a SELECT list, after `*` has been expanded."""

    name: str
    term: Term
    span: Span
    expression: Expression | None = None  # None for a column that a star stands for.


class Projection:
    """Turns the items of a SELECT list into named columns."""

    def __init__(
        self,
        select: Select,
        rows: Rows,
        binder: Binder,
        new_key: NewKey | None,
        *,
        persistent: bool,
    ) -> None:
        """`new_key` is the key of PARTITION BY, which changes what `*` stands for."""
        self._select = select
        self._relations = relations = rows.relations
        self._is_union_branch = rows.context.is_union_branch
        self._binder = binder
        self._new_key = new_key
        self._persistent = persistent
        self._namer = Namer(relations)
        self._listed = {
            item.span: binder.bind(item.expression)
            for item in select.items
            if isinstance(item, SelectExpression)
        }

    def columns(self) -> list[Selected]:
        if self._is_union_branch:
            return [column for item in self._select.items for column in self._expand(item)]
        columns: dict[str, Selected] = {}
        for item in self._select.items:
            for column in self._expand(item):
                _check_column(column, is_repeat=column.name in columns)
                columns[column.name] = column
        return list(columns.values())

    def _expand(self, item: SelectExpression | SelectAll | SelectFields) -> Iterator[Selected]:
        if isinstance(item, SelectExpression):
            term = self._listed[item.span]
            name = item.alias.text if item.alias else self._namer.name(item.expression)
            self._check_reserved(name, item)
            yield Selected(name, term, item.span, item.expression)
        elif isinstance(item, SelectFields):
            yield from self._fields(item)
        else:
            yield from self._star(item)

    def _fields(self, item: SelectFields) -> Iterator[Selected]:
        base = self._binder.bind(item.base)
        if not isinstance(base.type, StructType):
            cause = f"->* needs a STRUCT, and {item.base.span.text} is {base.type}."
            raise AnalysisError(cause, span=item.span, fix="Remove ->*.")
        for name, type_ in base.type.fields:
            if self._persistent and name in PSEUDO_COLUMNS:
                cause = f"The field {name} cannot become a column: its name is reserved."
                raise AnalysisError(cause, span=item.span, fix="List the fields, with an alias.")
            yield Selected(name, Member(type_, base, name), item.span)

    def _star(self, item: SelectAll) -> Iterator[Selected]:
        relations, qualifier = self._relations, item.qualifier
        sides = [relations.side(qualifier.text, qualifier.span)] if qualifier else relations.sides
        is_whole = len(sides) == len(relations.sides)
        slots = [slot for side in sides for slot in self._side_columns(side)]
        if is_whole and relations.synthetic_key and self._new_key is None:
            slots.insert(0, relations.synthetic_key)
        if (key := self._new_key) is not None:
            yield from self._key_columns(key, sides if not is_whole else None, item.span)
            slots = [slot for slot in slots if key.slot_for(slot) is None]
        yield from (Selected(self._namer.in_star(slot), slot, item.span) for slot in slots)

    def _side_columns(self, side: Side) -> Sequence[Slot]:
        # ksqlDB's joins hold each side's pseudo-columns as ordinary ones, and `*` shows some.
        in_join = self._relations.is_join
        if side.is_subquery:
            is_stored = self._persistent and not in_join  # A record has its time and window anyway.
            return [
                slot for slot in side.columns if not (is_stored and slot.name in PSEUDO_COLUMNS)
            ]
        shows_bounds = (in_join or not self._persistent) and not self._select.group_by
        bounds = (side.step.bounds or ()) if shows_bounds else ()
        if self._new_key is None:
            return (*side.key, *bounds, *side.values)
        positions = side.positions if in_join and self._persistent else ()
        return (*side.values, *positions, *side.key, *bounds)

    def _key_columns(
        self, key: NewKey, only: Sequence[Side] | None, span: Span
    ) -> Iterator[Selected]:
        """Yield the parts of a new key that `*` stands for; `alias.*` has only its own columns."""
        listed = {key.slot_for(term) for term in self._listed.values()}
        for expression, term, slot in zip(key.expressions, key.terms, key.slots, strict=True):
            if isinstance(term, Slot):
                if only is None or self._relations.owner(term) in only:
                    yield Selected(self._namer.in_star(term), term, span)
            elif only is None and slot not in listed:
                yield Selected(self._namer.name(expression), term, span)

    def _check_reserved(self, name: str, item: SelectExpression) -> None:
        if name not in PSEUDO_COLUMNS:
            return
        is_itself = isinstance(item.expression, ColumnName) and item.expression.name == name
        if self._persistent or not is_itself:
            raise AnalysisError(
                f"{name} is the name of a pseudo-column, so a result column cannot have it.",
                span=item.span,
                fix=f"Give it another name: {item.expression.span.text} AS {_spare_name(name)}.",
            )


def _spare_name(pseudo_column: str) -> str:
    return pseudo_column.replace("ROW", "ROW_").replace("WINDOW", "WINDOW_")


def _check_column(column: Selected, *, is_repeat: bool) -> None:
    if is_repeat:
        cause = f"The result would have two columns called {column.name}."
        raise AnalysisError(cause, span=column.span, fix="Give one of them another name with AS.")
    if NULL in nested_types(column.term.type):
        raise AnalysisError(
            f"The type of {column.name} cannot be told from a bare NULL.",
            span=column.span,
            fix="Give the NULL a type, as in CAST(NULL AS STRING).",
        )
