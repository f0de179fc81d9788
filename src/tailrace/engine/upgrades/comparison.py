"""Compares the plan of a running query with the plan that is to replace it."""

from collections.abc import Hashable, Iterator

from msgspec.structs import replace

from tailrace.plan.explain import explain
from tailrace.plan.expressions.describe import describe
from tailrace.plan.steps import (
    Aggregate,
    AggregateCall,
    Alert,
    Distinct,
    Explode,
    Filter,
    Join,
    Lag,
    LookupJoin,
    Over,
    Project,
    Query,
    Rekey,
    Scan,
    Step,
    StreamJoin,
    TopN,
    Union,
    all_steps,
    terms_of,
)
from tailrace.plan.terms import Apply, Let, Slot, Term, Value, free_slots, walk

_STATELESS = (Scan, Filter, Project, Rekey, Explode, Union)


def aggregate_of(query: Query) -> Aggregate | None:
    return next((s for s in reversed(all_steps(query.root)) if isinstance(s, Aggregate)), None)


def has_join(query: Query) -> bool:
    return any(isinstance(step, Join) for step in all_steps(query.root))


def has_subquery(query: Query) -> bool:
    return any(isinstance(step, Project) for step in all_steps(query.root))


def aggregates_alike(old: Query, new: Query) -> bool:
    """Say whether two plans have the same aggregates, over subqueries with the same columns."""

    def aggregates(query: Query) -> list[Aggregate]:
        return [step for step in all_steps(query.root) if isinstance(step, Aggregate)]

    def columns(step: Aggregate) -> dict[tuple[int, str], Hashable]:
        subqueries = (each for each in all_steps(step) if isinstance(each, Project))
        return {
            (number, slot.name): identity(term)
            for number, each in enumerate(subqueries)
            for slot, term in zip(each.columns, each.terms, strict=True)
        }

    for was, now in zip(aggregates(old), aggregates(new), strict=False):
        before, after = columns(was), columns(now)
        is_reshaped = {number for number, _ in before} != {number for number, _ in after}
        if is_reshaped or any(before[name] != after[name] for name in before.keys() & after.keys()):
            return False
        if list(map(call_identity, was.calls)) != list(map(call_identity, now.calls)):
            return False
    return True


def keeps_rows_alike(old: Query, new: Query) -> bool:
    """OVER and Top-N store just the columns that later steps read, so nothing may change."""

    def shape(query: Query) -> object:
        steps = all_steps(query.root)
        if not any(isinstance(step, Over | TopN) for step in steps):
            return None
        terms = [term for step in steps for term in terms_of(step)]
        terms += [output.term for output in query.outputs]
        return explain(query), list(map(identity, terms))

    return shape(old) == shape(new)


def keys_state_alike(old: Query, new: Query) -> bool:
    return list(map(_shape, _stateful(old.root))) == list(map(_shape, _stateful(new.root)))


def subqueries_alike(old: Query, new: Query) -> bool:
    """Say whether the subqueries that feed any state compute the same.

    An aggregate's plain subqueries are left to `aggregates_alike`, which lets them gain columns.
    """

    def fed(root: Step) -> Iterator[Hashable]:
        for step in all_steps(root):
            if not isinstance(step, _STATELESS):
                kinds = (
                    (Union, Distinct) if isinstance(step, Aggregate) else (Union, Distinct, Project)
                )
                found = (each for each in all_steps(step) if isinstance(each, kinds))
                yield from (tuple(map(identity, terms_of(each))) for each in found)

    return list(fed(old.root)) == list(fed(new.root))


def identity(term: Term | None) -> Hashable:
    """Return what is equal for terms that two plans compute alike; `describe` cuts it short."""
    if term is None:
        return None
    details = (
        part.routine
        if isinstance(part, Apply)
        else repr(part.value)
        if isinstance(part, Value)
        else None
        for part in walk(term)
    )
    return describe(term), *details, *(getattr(part, "name", None) for part in walk(term))


def call_identity(call: AggregateCall) -> Hashable:
    return call.function, *map(identity, (*call.arguments, call.filter))


def with_old_where(was: Aggregate, now: Aggregate) -> Aggregate:
    """Return the new aggregates over the rows that the old WHERE let through."""
    slots = dict(zip(_slots(was.input, None), _slots(now.input, was.input), strict=True))
    step = now.input.input if isinstance(now.input, Filter) else now.input
    if isinstance(where := was.input, Filter):
        condition = where.condition
        bindings = tuple((slot, slots[slot]) for slot in free_slots(condition))
        condition = Let(condition.type, bindings, condition) if bindings else condition
        step = replace(where, input=step, key=step.key, bounds=step.bounds, condition=condition)
    return replace(now, input=step)


def _slots(root: Step, like: Step | None) -> Iterator[Slot]:
    """Yield the slots that a WHERE can read, without those of columns that `like` lacks."""
    for each in all_steps(root):
        if isinstance(each, Project):
            yield from (*each.columns, each.time, *(each.bounds or ()))
    for step, other in zip(_stateful(root), _stateful(like or root), strict=True):
        if isinstance(step, Scan) and isinstance(other, Scan):
            yield from step.columns[: len(other.columns)]
            yield from (step.time, step.partition, step.offset, *(step.bounds or ()))
        elif isinstance(step, Lag):
            yield step.slot


def _stateful(root: Step) -> list[Step]:
    kinds = Scan | Aggregate | Alert | Join | Lag
    return [step for step in all_steps(root) if isinstance(step, kinds)]


def _shape(step: Step) -> Hashable:
    if isinstance(step, Scan):
        return step.source.name
    if isinstance(step, Aggregate):
        return tuple(map(identity, step.groups)), step.window, step.emit_final, not step.every_ms
    if isinstance(step, Lag):
        return tuple(map(identity, (step.term, *step.partition))), step.distance
    if isinstance(step, Alert):
        return tuple(map(identity, step.partition)), step.when is None, step.silent_for is None
    assert isinstance(step, Join)
    shape = type(step), step.kind, *map(identity, terms_of(step))
    if isinstance(step, StreamJoin):
        return shape, step.before_ms, step.after_ms, step.grace_ms, step.idle_timeout_ms
    if isinstance(step, LookupJoin) and step.versions:
        return shape, step.versions.keep_ms, identity(step.versions.as_of)
    return shape
