"""The functions that SQL can call: the built-in ones, loaded when first named, and the user's."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from tailrace.functions.routines import Accumulator, Argument, Routine
from tailrace.model.windows import Window

if TYPE_CHECKING:
    from tailrace.functions.aggregates import AggregateDefinition
    from tailrace.functions.overloads import Overload
    from tailrace.functions.signatures import Definition

Kind = Literal["scalar", "aggregate", "table"]

# Modules and their titles, searched in this order. All overloads of a name are in one family.
FAMILIES = {
    "table": "Table functions",
    "scalar.nulls": "Nulls and choices",
    "scalar.times": "Dates and times",
}


class Description(Struct, frozen=True):
    """What SHOW FUNCTIONS, DESCRIBE FUNCTION and the reference say of a function."""

    name: str
    kind: Kind
    family: str
    doc: str
    signatures: tuple[str, ...]
    examples: Mapping[str, object]


class Functions:
    """Names are looked up in any letter case. Ask `kind` before binding or describing one."""

    def kind(self, name: str) -> Kind | None:
        name = name.upper()
        if name in _aggregates():
            return "aggregate"
        family = _family_of(name)
        return None if family is None else "table" if family == "table" else "scalar"

    def names(self) -> list[str]:
        return sorted([*_aggregates(), *(name for family in FAMILIES for name in _load(family))])

    def bind(self, name: str, arguments: Sequence[Argument]) -> Routine:
        """Return the routine for a call of a scalar or table function."""
        from tailrace.functions.overloads import choose, make_routine

        return make_routine(choose(_overloads(name.upper()), arguments), arguments)

    def bind_aggregate(
        self,
        name: str,
        arguments: Sequence[Argument],
        *,
        window: Window | None,
        properties: Mapping[str, str],
    ) -> Accumulator:
        return _aggregates()[name.upper()].bind(arguments, window=window, properties=properties)


def _aggregates() -> Mapping[str, "AggregateDefinition"]:
    from tailrace.functions.aggregates import definitions

    return definitions()


@cache
def _load(family: str) -> Mapping[str, Sequence["Definition"]]:
    from tailrace.functions.signatures import DEFINITIONS

    return DEFINITIONS[import_module(f"{__package__}.{family}").__name__]


def _family_of(name: str) -> str | None:
    return next((family for family in FAMILIES if name in _load(family)), None)


@cache
def _overloads(name: str) -> Sequence["Overload"]:
    from tailrace.functions.overloads import read_overload

    family = _family_of(name)
    assert family is not None, name
    return [read_overload(each, is_table=family == "table") for each in _load(family)[name]]
