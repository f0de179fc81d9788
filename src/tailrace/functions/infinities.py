"""NaN and infinity cannot be taken out of a sum, so over a table they are counted apart."""

from math import inf

from msgspec.structs import replace

from tailrace.functions.routines import AggregateFunction


def keeping_infinities_apart(inner: AggregateFunction) -> AggregateFunction:
    """Add two fields, which count the rows at each infinity. NaN counts in both."""
    if inner.poison is None or inner.retract is None:
        return inner
    above, below = (f"{{s{len(inner.init) + place}}}" for place in (0, 1))

    def guarded(step: str, sign: str) -> str:
        body = step.replace("\n", "\n    ")
        return (
            f"{{t}} = {inner.poison}\nif {{t}} - {{t}} == 0:\n    {body}\nelse:\n"
            f"    {above} {sign}= not {{t}} < 0\n    {below} {sign}= not {{t}} > 0"
        )

    merges = (f"{field} += {field.replace('s', 'o')}" for field in (above, below))
    infinite = f"({{inf}} if {above} else 0) - ({{inf}} if {below} else 0)"
    return replace(
        inner,
        init=(*inner.init, "0", "0"),
        add=guarded(inner.add, "+"),
        retract=guarded(inner.retract, "-"),
        merge="\n".join([inner.merge, *merges]),
        result=f"({infinite} if {above} or {below} else {inner.result})",
        constants={**inner.constants, "inf": inf},
    )
