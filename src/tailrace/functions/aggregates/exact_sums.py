"""Sums of doubles from which a row can be taken out again, for aggregates of a table.

In floating point, 100 + 3.4e38 - 3.4e38 is 0. So these sums are kept exactly, in *units* of 2**-96,
and only a result is rounded. Nearly every double is a whole number of units. A very small or very
large one becomes a Decimal, which is slower but just as exact in the engine's decimal context. NaN
and the infinities are no number of units, so the rows that have them are counted apart.
"""

from decimal import Decimal
from math import inf

from msgspec.structs import replace

from tailrace.functions.routines import AggregateFunction, Migration

UNITS_IN_ONE = 2**96
_SCALE = float(UNITS_IN_ONE)

Exact = int | Decimal


def to_units(value: float) -> Exact:
    units = value * _SCALE
    return units.__trunc__() if units.is_integer() else Decimal(value) * UNITS_IN_ONE


def quotient(dividend: Exact, divisor: Exact) -> float:
    """Return the double that is nearest to the exact quotient. The divisor must be positive."""
    try:
        if dividend.__class__ is int is divisor.__class__:
            return dividend / divisor
        (a, b), (c, d) = dividend.as_integer_ratio(), divisor.as_integer_ratio()
        return a * d / (b * c)
    except OverflowError:
        return inf if dividend > 0 else -inf


def with_exact_sums(
    inner: AggregateFunction, terms: tuple[str, ...], poison: str, result: str, **constants: object
) -> AggregateFunction:
    """Give an aggregate of doubles its form for tables. All of its fields must be sums.

    `terms` are the doubles that it reads of a row, and `result` is its result from sums in units.
    `poison` is a double that is not finite if a term is not. Two more fields count the rows where
    it is at each infinity, NaN in both. While there are such rows, the result is the sum of those.
    """
    assert inner.retract is not None
    above, below = (f"{{s{len(inner.init) + place}}}" for place in (0, 1))

    def in_units(step: str, sign: str) -> str:
        for term in terms:
            step = step.replace(term, f"{{to_units}}({term})")
        body = step.replace("\n", "\n    ")
        return (
            f"{{t}} = {poison}\nif {{t}} - {{t}} == 0:\n    {body}\nelse:\n"
            f"    {above} {sign}= not {{t}} < 0\n    {below} {sign}= not {{t}} > 0"
        )

    merges = (f"{field} += {field.replace('s', 'o')}" for field in (above, below))
    infinite = f"({{inf}} if {above} else 0) - ({{inf}} if {below} else 0)"
    width = len(inner.init) + 2
    constants |= {"inf": inf, "to_units": to_units, "quotient": quotient, "one": UNITS_IN_ONE}
    exact = replace(
        inner,
        init=("0",) * width,
        add=in_units(inner.add, "+"),
        retract=in_units(inner.retract, "-"),
        merge="\n".join([inner.merge, *merges]),
        result=f"({infinite} if {above} or {below} else {result})",
        constants={**inner.constants, **constants},
        migration=Migration(width, rebuilds=True),
    )
    return replace(inner, over_table=exact)
