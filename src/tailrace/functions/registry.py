"""The functions that SQL can call: the built-in ones, loaded when first named, and the user's."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from inspect import cleandoc
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tailrace.functions.names import ALIASES, TAKEN
from tailrace.functions.routines import AggregateFunction, Argument, Routine
from tailrace.model.errors import AnalysisError, UsageError, suggest
from tailrace.model.windows import Window
from tailrace.sql.tokens import RESERVED

if TYPE_CHECKING:
    from os import PathLike

    from tailrace.functions.aggregates import AggregateDefinition
    from tailrace.functions.overloads import Overload
    from tailrace.functions.signatures import Definition
    from tailrace.functions.user_aggregates import UserAggregate

Kind = Literal["scalar", "aggregate", "table"]
_Callable = TypeVar("_Callable", bound=Callable[..., Any])
_Class = TypeVar("_Class", bound=type)

# These look like calls, but the parser or the planner takes them first.
_SYNTAX = RESERVED | {"ARRAY", "CAST", "LAG", "MAP", "STRUCT"}
AGGREGATES = "Aggregates"

# Modules and their titles, searched in this order. All overloads of a name are in one family.
FAMILIES = {
    "table": "Table functions",
    "scalar.nulls": "Nulls and choices",
    "scalar.numbers": "Numbers",
    "scalar.strings": "Strings",
    "scalar.times": "Dates and times",
    "scalar.calendar": "The clock and the calendar",
    "scalar.mathematics": "Powers, logarithms and angles",
    "scalar.arrays": "Arrays",
    "scalar.maps": "Maps",
    "scalar.lambdas": "Lambdas",
    "scalar.json_text": "JSON",
    "scalar.regexes": "Regular expressions",
    "scalar.encodings": "Bytes and encodings",
    "scalar.bits": "Bits",
    "scalar.masks": "Masks",
    "scalar.urls": "URLs",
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
    """Names are looked up in any letter case. Ask `kind` before binding one."""

    def __init__(self) -> None:
        self._own: dict[str, tuple[Kind, Overload]] = {}
        self._own_aggregates: dict[str, UserAggregate] = {}

    def kind(self, name: str) -> Kind | None:
        name = name.upper()
        return self._own[name][0] if name in self._own else _built_in_kind(ALIASES.get(name, name))

    def is_built_in(self, name: str) -> bool:
        """Say whether a known function's name is not taken by one of the user's."""
        return name.upper() not in self._own

    def names(self, *, with_aliases: bool = False) -> list[str]:
        built_in = (name for family in FAMILIES for name in _load(family))
        return sorted({*self._own, *_aggregates(), *built_in, *(ALIASES if with_aliases else ())})

    def describe(self, name: str) -> Description:
        """Raises AnalysisError, with no span, if there is no such function."""
        name = name.upper()
        if (kind := self.kind(name)) is None:
            fix = suggest(name, self.names(with_aliases=True), "functions")
            raise AnalysisError(f"There is no function {name}.", fix=fix)
        if name not in self._own and name in ALIASES:
            return replace(Functions().describe(ALIASES[name]), name=name)
        others = [alias for alias, own in ALIASES.items() if own == name and own not in self._own]
        also = f"It is also called {' and '.join(others)}." if others else ""
        if kind == "aggregate" and name not in self._own:
            found = _aggregates()[name]
            doc = f"{found.doc}\n\n{also}".strip()
            return Description(name, kind, AGGREGATES, doc, found.signatures, found.examples)
        overloads = self._overloads(name)
        definitions = [overload.definition for overload in overloads]
        docs = (cleandoc(each.function.__doc__ or "") for each in definitions)
        return Description(
            name,
            kind,
            "Your functions" if name in self._own else FAMILIES[_family_of(name) or ""],
            "\n\n".join(filter(None, (*docs, also))),
            tuple(map(str, overloads)),
            {sql: value for each in definitions for sql, value in each.examples.items()},
        )

    def bind(self, name: str, arguments: Sequence[Argument]) -> Routine:
        """Return the routine for a call of a scalar or table function."""
        from tailrace.functions.overloads import choose, make_routine

        match = choose(self._overloads(name.upper()), arguments, text_as_time=True)
        return make_routine(match, arguments)

    def bind_aggregate(
        self,
        name: str,
        arguments: Sequence[Argument],
        *,
        window: Window | None,
        properties: Mapping[str, str],
    ) -> AggregateFunction:
        name = name.upper()
        definition = self._own_aggregates.get(name) or _aggregates()[ALIASES.get(name, name)]
        return definition.bind(arguments, window=window, properties=properties)

    def add_function(self, function: _Callable, name: str | None = None) -> _Callable:
        """Register a Python function; as a table function if it returns an iterator.

        It replaces an earlier one of the user's with that name, in queries planned from now on.
        """
        return self._add(function, name, is_table=False)

    def add_table_function(self, function: _Callable, name: str | None = None) -> _Callable:
        """Like `add_function`, but a function that returns a list gives a row for each item."""
        return self._add(function, name, is_table=True)

    def add_aggregate(self, cls: _Class, name: str | None = None) -> _Class:
        from tailrace.functions.user_aggregates import UserAggregate

        name = _free_name(cls, name)
        aggregate = self._own_aggregates[name] = UserAggregate(name, cls)
        self._own[name] = "aggregate", aggregate.overload
        return cls

    def load(self, path: "str | PathLike[str]") -> None:
        """Register every public annotated function and aggregate class that a file defines."""
        from tailrace.functions.user_files import defined_in

        for name, member in defined_in(str(path)).items():
            try:
                if name.upper() in self._own:
                    raise UsageError(f"{name.upper()} is defined twice.", fix="Rename one.")
                if isinstance(member, type):
                    self.add_aggregate(member, name)
                else:
                    self.add_function(member, name)
            except UsageError as error:
                fix = f"{error.fix} If it is not meant for SQL, call it _{name}."
                raise UsageError(f"{path}: {error.cause}", fix=fix) from error

    def _add(self, function: _Callable, name: str | None, *, is_table: bool) -> _Callable:
        from tailrace.functions.user import read_function

        name = _free_name(function, name)
        overload, is_table = read_function(name, function, is_table=is_table)
        self._own[name] = "table" if is_table else "scalar", overload
        return function

    def _overloads(self, name: str) -> Sequence["Overload"]:
        return (
            [self._own[name][1]]
            if name in self._own
            else _built_in_overloads(ALIASES.get(name, name))
        )


def _free_name(defined: object, given: str | None) -> str:
    name = (given or str(getattr(defined, "__name__", ""))).upper()
    if not name.isidentifier():
        raise UsageError(f"{defined!r} has no name that SQL can use.", fix="Define it with `def`.")
    if name in TAKEN or name in _SYNTAX:
        raise UsageError(f"{name} is already built in.", fix="Give yours another name.")
    return name


def _built_in_kind(name: str) -> Kind | None:
    if name in _aggregates():
        return "aggregate"
    family = _family_of(name)
    return None if family is None else "table" if family == "table" else "scalar"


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
def _built_in_overloads(name: str) -> Sequence["Overload"]:
    from tailrace.functions.overloads import read_overload

    family = _family_of(name)
    assert family is not None, name
    return [read_overload(each, is_table=family == "table") for each in _load(family)[name]]
