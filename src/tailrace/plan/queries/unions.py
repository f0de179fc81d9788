"""UNION ALL. Columns are matched by their place, and take their names from the first branch."""

from collections import Counter
from collections.abc import Sequence

from tailrace.model.errors import AnalysisError
from tailrace.model.types import INTEGER, NULL, SqlType, nested_types
from tailrace.model.widening import common_type
from tailrace.plan.analysis import is_closed_windows
from tailrace.plan.builders import as_stream
from tailrace.plan.expressions.building import widen
from tailrace.plan.steps import Output, Query, Union
from tailrace.plan.terms import Slot, Term, Value


def plan_union(branches: Sequence[Query], *, is_pull: bool) -> Query:
    first = branches[0]
    _check_names(first)
    types = _column_types(branches)
    columns = [Slot(type_, each.name) for type_, each in zip(types, first.outputs, strict=True)]
    outputs = tuple(Output(slot.name, slot) for slot in columns)
    terms = [
        [widen(output.term, type_) for output, type_ in zip(branch.outputs, types, strict=True)]
        for branch in branches
    ]
    changing = [
        b for b in branches if b.root.is_table and not (is_pull or is_closed_windows(b.root))
    ]
    if changing:
        _check_all_tables(branches, changing[0])
        key = _add_table_key(branches, columns, terms)
    else:
        key = _shared_key(branches, columns, terms)
    step = Union(
        is_table=bool(changing),
        key=key,
        branches=tuple(each.root if changing else as_stream(each.root) for each in branches),
        terms=tuple(map(tuple, terms)),
        columns=tuple(columns),
    )
    return Query(root=step, outputs=outputs, span=first.span)


def _check_names(first: Query) -> None:
    for name, count in Counter(output.name for output in first.outputs).items():
        if count > 1:
            cause = f"The result would have two columns called {name}."
            raise AnalysisError(
                cause, span=first.span, fix="Give one of them another name with AS."
            )


def _column_types(branches: Sequence[Query]) -> list[SqlType]:
    first = branches[0]
    types = [output.term.type for output in first.outputs]
    for branch in branches[1:]:
        if len(branch.outputs) != len(types):
            raise AnalysisError(
                f"The queries of a UNION need the same number of columns, but the first has "
                f"{len(types)} and this one has {len(branch.outputs)}.",
                span=branch.span,
                fix="Select NULL for a column that a query lacks.",
            )
        for place, output in enumerate(branch.outputs):
            if (type_ := common_type(types[place], output.term.type)) is None:
                raise AnalysisError(
                    f"Column {place + 1} of this UNION is {types[place]} before this query, and "
                    f"{output.term.type} in it.",
                    span=branch.span,
                    fix="List the columns in the same order, or CAST one to the other's type.",
                )
            types[place] = type_
    for type_, output in zip(types, first.outputs, strict=True):
        if NULL in nested_types(type_):
            cause = f"The type of {output.name} cannot be told from a bare NULL."
            fix = "Give the NULL a type, as in CAST(NULL AS STRING)."
            raise AnalysisError(cause, span=first.span, fix=fix)
    return types


def _check_all_tables(branches: Sequence[Query], table: Query) -> None:
    if not all(branch.root.is_table for branch in branches):
        raise AnalysisError(
            "This query gives a table, whose rows change, and another of the UNION gives a stream.",
            span=table.span,
            fix="Unite only streams, or only tables. A window under EMIT FINAL counts as either.",
        )


def _shared_key(
    branches: Sequence[Query], columns: list[Slot], terms: list[list[Term]]
) -> tuple[Slot, ...]:
    """A union of streams has a key if all branches show theirs in the same columns."""
    places = {
        tuple(own.index(slot) if slot in own else -1 for slot in branch.root.key)
        for branch, own in zip(branches, terms, strict=True)
    }
    shared = places.pop()
    return () if places or -1 in shared else tuple(columns[place] for place in shared)


def _add_table_key(
    branches: Sequence[Query], columns: list[Slot], terms: list[list[Term]]
) -> tuple[Slot, ...]:
    """Add the columns that identify a row: its branch's number, and its key in that branch."""
    key = [Slot(INTEGER, "BRANCH")]
    for number, own in enumerate(terms, 1):
        own.append(Value(INTEGER, number))
    for branch in branches:
        for slot in (*branch.root.key, *(branch.root.bounds or ())):
            key.append(Slot(slot.type, slot.name))
            for other, own in zip(branches, terms, strict=True):
                own.append(slot if other is branch else Value(slot.type, None))
    columns += key
    return tuple(key)
