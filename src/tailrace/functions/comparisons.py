"""Comparisons, IN, IS NULL and NOT.

As in ksqlDB, a comparison with NULL is FALSE. The planner can make it unknown instead, which is a
NULL of type BOOLEAN, for the operands that it chooses: see `unknown_if_null`.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from tailrace.functions.labels import bounded, literal_text
from tailrace.functions.routines import Routine
from tailrace.model.types import BOOLEAN, SqlType, is_nested

_PYTHON = {
    "=": "==",
    "<>": "!=",
    "<": "<",
    "<=": "<=",
    ">": ">",
    ">=": ">=",
    "IS DISTINCT FROM": "!=",
    "IS NOT DISTINCT FROM": "==",
}
COMPARISONS = frozenset(_PYTHON)
ORDERINGS = frozenset({"<", "<=", ">", ">="})


def predicate(
    label: str, template: str, strict: tuple[int, ...] = (), **constants: object
) -> Routine:
    """Return a test that cannot fail, and is FALSE if a strict argument is NULL."""
    return Routine(
        label=label,
        type=BOOLEAN,
        template=template,
        constants=constants,
        strict=strict,
        on_null=False,
        can_fail=False,
        nullable=False,
    )


def comparison(operator: str, nullable: tuple[int, ...]) -> Routine:
    """Return a comparison, given the positions of the operands that may be NULL."""
    template = f"{{0}} {_PYTHON[operator]} {{1}}"
    if "DISTINCT" in operator:
        return predicate(operator, template)
    # None differs from every value, so = only has to rule out that both sides are None.
    return predicate(operator, template, nullable[1:] if operator == "=" else nullable)


def membership(constants: Sequence[object], type_: SqlType, others: int) -> Routine:
    """Return IN. The first argument is sought among the constants and the other arguments."""
    items = [item for item in constants if item is not None and item == item]  # Nor is NaN found.
    listed = bounded(", ".join(literal_text(item, type_) for item in items))
    tests = ["{0} in {items}"] if items or not others else []
    if others:
        tests.append(f"{{0}} in ({''.join(f'{{{n}}}, ' for n in range(1, others + 1))})")
    return predicate(
        f"IN ({listed})",
        " or ".join(tests),
        strict=(0,) if others else (),
        items=tuple(items) if is_nested(type_) else frozenset(items),
    )


IS_NULL = predicate("IS NULL", "{0} is None")
IS_NOT_NULL = predicate("IS NOT NULL", "{0} is not None")


NOT = replace(predicate("NOT", "not {0}", (0,)), on_null=None)


def unknown_if_null(test: Routine, positions: Sequence[int]) -> Routine:
    """Return the same test, except that it is unknown if one of these operands is NULL."""
    if not positions:
        return test
    template = _guarded(test, [position for position in test.strict if position not in positions])
    return replace(test, template=template, strict=tuple(positions), on_null=None)


def unknown_if_not_found(test: Routine, items: Sequence[int]) -> Routine:
    """Return the same IN, but unknown if it finds nothing and one of these items is NULL."""
    if not items:
        return test
    is_open = " or ".join(f"{{{position}}} is None" for position in items)
    template = f"({_guarded(test, test.strict)}) or (None if {is_open} else False)"
    return replace(test, template=template, strict=(), nullable=True)


def _guarded(test: Routine, positions: Sequence[int]) -> str:
    """Return a test's template, made FALSE if one of these operands is NULL."""
    guards = (f"{{{position}}} is not None" for position in positions)
    return " and ".join([*guards, f"({test.template})"])
