"""Comparisons, IN, IS NULL and NOT. Logic is two-valued: a comparison with NULL is FALSE."""

from collections.abc import Sequence
from typing import NoReturn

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


def inversion(*, nullable: bool) -> Routine:
    """Return NOT, for an operand that may or may not be NULL."""
    if not nullable:
        return predicate("NOT", "not {0}")
    template = "not {0} if {0} is not None else {fail}()"
    constants = {"fail": _fail_on_null}
    return Routine(
        label="NOT", type=BOOLEAN, template=template, constants=constants, nullable=False
    )


def _fail_on_null() -> NoReturn:
    raise TypeError("The operand of NOT is NULL.")
