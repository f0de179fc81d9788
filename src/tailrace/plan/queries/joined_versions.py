"""A join by time with a join of tables, as a lookup in each of those tables.

The joined row that held at a time is made of the rows that its tables had at that time. So a record
finds each of them, and the joins, filters and SELECT lists are then computed on the record. With
`machines JOIN sites`, a reading finds its machine's row of 10:30, and by that its site's of 10:30.

Every step that is added passes on all records. Whether a record has found a row is a column.
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tailrace.functions.comparisons import IS_NOT_NULL, comparison
from tailrace.model.types import BIGINT, BOOLEAN
from tailrace.model.widening import common_type
from tailrace.plan.analysis import passed_on
from tailrace.plan.builders import add_columns
from tailrace.plan.expressions import rewrite
from tailrace.plan.expressions.building import apply, widen
from tailrace.plan.queries.versions import passing_steps
from tailrace.plan.steps import (
    Filter,
    Join,
    LookupJoin,
    Project,
    Scan,
    Step,
    Union,
)
from tailrace.plan.terms import Choice, Junction, Slot, Term, Value, free_slots

_TRUE = Value(BOOLEAN, True)
Key = Mapping[Slot, Term]  # For each column of a table's key, the value to look for.


class Found(Struct, frozen=True):
    """A table's row, as terms over the record. They mean something only if it `exists`."""

    exists: Term
    time: Term
    values: Mapping[Slot, Term]

    def term(self, term: Term) -> Term:
        """Return a term over the table's row as one over the record."""
        return rewrite.replace(
            term, lambda it: self.values.get(it) if isinstance(it, Slot) else None
        )

    def or_null(self) -> dict[Slot, Term]:
        return {slot: _only_if(self.exists, term) for slot, term in self.values.items()}


def has_table_join(table: Step) -> bool:
    return any(isinstance(step, Join) for step in passing_steps(table))


def why_no_versions(table: Step) -> str | None:
    """Say what keeps lookups from finding the rows of a table, if anything does."""
    for step in passing_steps(table):
        if isinstance(step, Union) and has_table_join(step):
            return "it is a UNION with a join in it"
        if isinstance(step, Join) and (step.left.bounds or step.right.bounds):
            return "it is a join with windows"
        if isinstance(step, Join) and not (step.fills_key or _has_both_keys(step)):
            _, second, pairs = _in_order(step)
            if len(_key_pairs(second, pairs)) < len(second.key) or not step.key:
                return "its key does not lead to one row of each table that it joins"
    return None


def as_lookups(join: LookupJoin) -> Step:
    lookups, table = _Lookups(join), join.right
    assert isinstance(table, Project)
    key = _key_pairs(table, list(zip(join.left_terms, join.right_terms, strict=True)))
    row = lookups.where(lookups.find(table, _terms(key), is_required=True), join.condition)
    rows, values = lookups.rows, row.or_null()
    if join.kind == "INNER":
        rows = Filter(is_table=False, key=(), input=rows, condition=row.exists)
    if join.fills_key:
        values[join.key[0]] = join.left_on
    return replace(add_columns(rows, values), key=join.key)


class _Lookups:
    """Adds the steps that find a row to `rows`, which start as the left side of the join."""

    def __init__(self, join: LookupJoin) -> None:
        self._join, self.rows = join, join.left

    def find(self, table: Step, key: Key, *, is_required: bool) -> Found:
        """A table `is_required` if there is no joined row without one of its rows."""
        if not has_table_join(table):
            return self._look_up(table, key, is_required)
        if isinstance(table, Filter):
            return self.where(self.find(table.input, key, is_required=is_required), table.condition)
        if isinstance(table, Join):
            return self._joined(table, key, is_required)
        assert isinstance(table, Project)
        terms = dict(zip(table.columns, table.terms, strict=True))
        inner = {slot: key[own] for own in key if isinstance(slot := terms[own], Slot)}
        row = self.find(table.input, inner, is_required=is_required)
        values = {slot: _only_if(row.exists, row.term(term)) for slot, term in terms.items()}
        values = self._computed(values | {table.time: row.time})
        return Found(row.exists, values[table.time], values)

    def where(self, row: Found, condition: Term | None) -> Found:
        if condition is None:
            return row
        test = Slot(BOOLEAN, "FOUND")
        self.rows = add_columns(self.rows, {test: _only_if(row.exists, row.term(condition))})
        return replace(row, exists=test)

    def _look_up(self, table: Step, key: Key, is_required: bool) -> Found:
        assert isinstance(table, Scan | Project) and self._join.versions
        join, versions = self._join, replace(self._join.versions, is_optional=not is_required)
        (left_on, right_on), *more = [_alike(key[it], it) for it in table.key] or [(_TRUE, _TRUE)]
        # The first lookup of an inner join stays one, so that it logs a record with a NULL key.
        self.rows = LookupJoin(
            is_table=join.is_table,
            key=join.key if join.is_table else (),
            bounds=join.bounds,
            kind=join.kind if is_required and self.rows is join.left else "LEFT",
            left=self.rows,
            right=table,
            left_on=left_on,
            right_on=right_on,
            also_on=tuple(more),
            versions=versions,
        )
        slots = [*table.columns, table.time]
        slots += [table.partition, table.offset] if isinstance(table, Scan) else []
        return Found(apply(IS_NOT_NULL, table.time), table.time, {slot: slot for slot in slots})

    def _joined(self, join: Join, key: Key, is_required: bool) -> Found:
        if join.fills_key:
            return self._on_keys(join, key[join.key[0]], is_required)
        one, other, pairs = _in_order(join)
        first = self.find(one, {slot: key[slot] for slot in one.key}, is_required=is_required)
        if _has_both_keys(join):  # A row that lacks one side has a NULL in its key.
            is_outer, other_key = False, {slot: key[slot] for slot in other.key}
        else:
            is_outer, used = join.kind != "INNER", _key_pairs(other, pairs)
            pairs = [pair for pair in pairs if not any(pair is it for it in used.values())]
            other_key = {
                slot: _only_if(first.exists, first.term(term))
                for slot, term in _terms(used).items()
            }
        second = self.find(other, other_key, is_required=is_required and not is_outer)
        both = Found(
            _all([first.exists, second.exists]), second.time, {**first.values, **second.values}
        )
        tests = [apply(comparison("=", (0, 1)), *pair) for pair in pairs]
        matched = self.where(both, _all([*tests, *filter(None, [join.condition])])).exists
        second = replace(second, exists=matched)
        exists = first.exists if is_outer else matched
        return self._both(exists, first, second, {})

    def _on_keys(self, join: Join, key: Term, is_required: bool) -> Found:
        needs_left, needs_right = join.kind in ("INNER", "LEFT"), join.kind in ("INNER", "RIGHT")
        left = self.find(join.left, {join.left.key[0]: key}, is_required=is_required and needs_left)
        right = self.find(
            join.right, {join.right.key[0]: key}, is_required=is_required and needs_right
        )
        needed = [left.exists] * needs_left + [right.exists] * needs_right
        exists = _all(needed) if needed else Junction(BOOLEAN, False, (left.exists, right.exists))
        shown = Choice(
            join.key[0].type, ((left.exists, left.term(join.left_on)),), right.term(join.right_on)
        )
        return self._both(exists, left, right, {join.key[0]: shown})

    def _both(self, exists: Term, one: Found, other: Found, more: Mapping[Slot, Term]) -> Found:
        """Return a joined row. It has the later time of its sides."""
        is_later = apply(comparison(">", (0, 1)), other.time, one.time)
        later = (_all([other.exists, is_later]), other.time), (one.exists, one.time)
        found, time = Slot(BOOLEAN, "FOUND"), Slot(BIGINT, "ROWTIME")
        own = {found: exists, time: Choice(BIGINT, later, other.time)}
        values = self._computed({**one.or_null(), **other.or_null(), **more, **own})
        return Found(values.pop(found), values.pop(time), values)

    def _computed(self, values: Mapping[Slot, Term]) -> dict[Slot, Term]:
        """Compute some terms once, into new slots, so that the terms made of them stay small."""
        new = {slot: Slot(slot.type, slot.name) for slot in values}
        self.rows = add_columns(self.rows, {new[slot]: term for slot, term in values.items()})
        return dict(new)


def _has_both_keys(join: Join) -> bool:
    return join.key == (*join.left.key, *join.right.key) and bool(join.left.key and join.right.key)


def _in_order(join: Join) -> tuple[Step, Step, list[tuple[Term, Term]]]:
    """Return the side that gives a join its key, the other, and ON's equalities in that order."""
    if join.key == join.right.key and join.key != join.left.key:
        return join.right, join.left, list(zip(join.right_terms, join.left_terms, strict=True))
    return join.left, join.right, list(zip(join.left_terms, join.right_terms, strict=True))


def _key_pairs(table: Step, pairs: Sequence[tuple[Term, Term]]) -> dict[Slot, tuple[Term, Term]]:
    """Return the equality for each column of a table's key that has one. Its terms come second."""
    return {
        key: pair
        for key in table.key
        for pair in pairs
        for slot in free_slots(pair[1])
        if passed_on(slot, table) is passed_on(key, table)
        and common_type(slot.type, pair[1].type) == pair[1].type
        and widen(slot, pair[1].type) == pair[1]
    }


def _terms(key_pairs: Mapping[Slot, tuple[Term, Term]]) -> dict[Slot, Term]:
    return {slot: term for slot, (term, _) in key_pairs.items()}


def _alike(one: Term, other: Term) -> tuple[Term, Term]:
    type_ = common_type(one.type, other.type)
    assert type_ is not None
    return widen(one, type_), widen(other, type_)


def _all(tests: Sequence[Term]) -> Term:
    return Junction(BOOLEAN, True, tuple(tests)) if tests[1:] else next(iter(tests), _TRUE)


def _only_if(test: Term, term: Term) -> Term:
    return Choice(term.type, ((test, term),), Value(term.type, None))
