"""Paths: a slot, or a field reached from one with `->`. Steps pass paths to each other.

Tracking fields instead of whole structs lets a reader skip the fields that no query looks at.
"""

from collections.abc import Iterable

from tailrace.plan.steps import (
    AddColumns,
    Aggregate,
    Alert,
    Explode,
    Lag,
    Over,
    Project,
    Scan,
    Step,
    TopN,
    Union,
    inputs,
)
from tailrace.plan.terms import Member, Slot, Term, free_slots, parts


def unroll(term: Term) -> tuple[Term, list[Member]]:
    """Return the base of a chain of `->`, and its links from the base outward."""
    members = []
    while isinstance(term, Member):
        members.append(term)
        term = term.base
    return term, members[::-1]


def paths_read(terms: Iterable[Term]) -> list[Term]:
    """Return the paths that some terms read, each once. For `a->b` that is `a->b`, not `a`."""
    paths: dict[Term, None] = {}
    for term in terms:
        free, pending = set(free_slots(term)), [term]
        while pending:
            part = pending.pop()
            base = unroll(part)[0]
            if not isinstance(base, Slot):
                pending.extend(reversed(parts(base)))
            elif base in free:
                paths[part] = None
    return list(paths)


def paths_of(step: Step, paths: Iterable[Term]) -> list[Term]:
    """Return those of the paths that a step's rows hold, each once."""
    held = _slots(step)
    return [path for path in dict.fromkeys(paths) if unroll(path)[0] in held]


def identity(step: Step) -> list[Slot]:
    """Return the slots that a deletion has: the key, and the window if there is one."""
    return [*step.key, *(step.bounds or ())]


def _slots(step: Step) -> set[Slot]:
    slots = set(identity(step))
    if isinstance(step, Scan):
        slots.update(step.columns, (step.time, step.partition, step.offset))
    elif isinstance(step, Union):
        return {*step.columns}
    elif isinstance(step, Project):
        slots.update(step.columns, [step.time])
    elif isinstance(step, Explode | Aggregate):
        slots.update(call.slot for call in step.calls)
    elif isinstance(step, Lag):
        slots.add(step.slot)
    elif isinstance(step, Over):
        slots.update((slot for _, slot in step.ranks), (call.slot for _, call in step.calls))
    elif isinstance(step, TopN):
        slots.add(step.slot)
    elif isinstance(step, Alert):
        slots.update(step.kept, step.change)
    if isinstance(step, AddColumns) or not isinstance(step, Aggregate | Alert | Project):
        slots.update(*map(_slots, inputs(step)))
    return slots
