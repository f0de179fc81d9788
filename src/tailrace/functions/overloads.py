"""Choosing among a function's overloads, and making the routine that calls the chosen one."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, get_args, get_origin

from msgspec import Struct
from msgspec.structs import replace

from tailrace.functions.conversions import parse_date, parse_time, parse_timestamp
from tailrace.functions.routines import Argument, Routine
from tailrace.functions.shapes import Bindings, Lambda, shape_of, split_optional
from tailrace.functions.signatures import Call, Definition, Inline, Prepared, calling
from tailrace.model.errors import AnalysisError
from tailrace.model.types import (
    BIGINT,
    DATE,
    DOUBLE,
    NULL,
    STRING,
    TIME,
    TIMESTAMP,
    ArrayType,
    SqlType,
)

_VARIADIC_FLAG = 0x04  # inspect.CO_VARARGS; that module is slow to import.
_PREPARED_KEPT = 256
_WIDENING_COSTS: dict[SqlType, int] = {BIGINT: 1, DOUBLE: 3}  # And 2 for any other type.
_TIME_READERS: dict[SqlType | None, Callable[[str], int]] = {
    DATE: parse_date,
    TIME: parse_time,
    TIMESTAMP: parse_timestamp,
}


class Parameter(Struct, frozen=True):
    name: str
    shape: SqlType
    strict: bool
    optional: bool = False
    variadic: bool = False
    prepared: Prepared | None = None

    def __str__(self) -> str:
        text = f"{self.name} {self.shape}{'...' * self.variadic}"
        return f"[{text}]" if self.optional and not self.variadic else text


class Overload(Struct, frozen=True):
    definition: Definition
    parameters: tuple[Parameter, ...]
    result: SqlType  # For a table function, the shape of one item.
    nullable: bool
    inline: bool = False
    takes_call: bool = False

    def __str__(self) -> str:
        return f"{self.definition.name}({', '.join(map(str, self.parameters))}) -> {self.result}"


class Match(Struct, frozen=True):
    """An overload that accepts a call, with a parameter and a type for each argument."""

    overload: Overload
    parameters: Sequence[Parameter]
    types: tuple[SqlType | None, ...]  # None for a lambda.
    result: SqlType
    cost: int

    @property
    def strict(self) -> tuple[int, ...]:
        return tuple(at for at, parameter in enumerate(self.parameters) if parameter.strict)


def read_overload(definition: Definition, *, is_table: bool) -> Overload:
    """Return what the annotations of a built-in function say."""
    function = definition.function
    code, annotations = function.__code__, function.__annotations__
    required = code.co_argcount - len(function.__defaults__ or ())
    parameters = [
        _read_parameter(name, annotations[name], optional=position >= required)
        for position, name in enumerate(code.co_varnames[: code.co_argcount])
    ]
    if code.co_flags & _VARIADIC_FLAG:
        name = code.co_varnames[code.co_argcount + code.co_kwonlyargcount]
        rest = _read_parameter(name, annotations[name], optional=True)
        parameters.append(replace(rest, variadic=True))
    returned = annotations["return"]
    origin: object = get_origin(returned)
    if inline := origin is Inline:
        (returned,) = get_args(returned)
    result, nullable = shape_of(returned), split_optional(returned)[1]
    if is_table:
        assert isinstance(result, ArrayType)
        result = result.item
    return Overload(definition, tuple(parameters), result, nullable, inline, "call" in annotations)


def _read_parameter(name: str, annotation: Any, *, optional: bool) -> Parameter:
    bare, takes_null = split_optional(annotation)
    prepared = next((mark for mark in get_args(bare) if isinstance(mark, Prepared)), None)
    return Parameter(name.rstrip("_"), shape_of(bare), not takes_null, optional, prepared=prepared)


def choose(
    overloads: Sequence[Overload], arguments: Sequence[Argument], *, text_as_time: bool = False
) -> Match:
    """Return the overload that needs the least widening; of equals, the first."""
    matches = [match for overload in overloads if (match := _match(overload, arguments))]
    if not matches and text_as_time and not any(argument.body_type for argument in arguments):
        matches = [match for each in overloads if (match := _match_reading_times(each, arguments))]
    if not matches:
        given = ", ".join(
            f"a lambda of {argument.arity}" if argument.body_type else str(argument.type)
            for argument in arguments
        )
        raise AnalysisError(
            f"Function {overloads[0].definition.name} does not accept ({given}).",
            fix="\n  ".join(["Change or CAST the arguments to fit:", *map(str, overloads)]),
        )
    return min(matches, key=lambda match: match.cost)


def _match(overload: Overload, arguments: Sequence[Argument]) -> Match | None:
    parameters = list(overload.parameters)
    if parameters and parameters[-1].variadic:
        parameters += parameters[-1:] * (len(arguments) - len(parameters))
    if not sum(not each.optional for each in parameters) <= len(arguments) <= len(parameters):
        return None
    del parameters[len(arguments) :]
    shapes, bindings = [parameter.shape for parameter in parameters], Bindings()
    if not bindings.fit(shapes, arguments):
        return None
    types = tuple(None if isinstance(s, Lambda) else bindings.resolve(s) for s in shapes)
    cost = sum(
        _WIDENING_COSTS.get(wanted, 2)
        for argument, wanted in zip(arguments, types, strict=True)
        if wanted is not None and argument.type not in (wanted, NULL)
    )
    return Match(overload, parameters, types, bindings.resolve(overload.result), cost)


def _match_reading_times(overload: Overload, arguments: Sequence[Argument]) -> Match | None:
    """Match a call in which, as ksqlDB allows, text stands where a date or a time is needed."""
    match = _match(overload, [Argument(NULL) if a.type == STRING else a for a in arguments])
    if match is None:
        return None
    parameters, types = list(match.parameters), list(match.types)
    for at, (argument, wanted) in enumerate(zip(arguments, match.types, strict=True)):
        if argument.type == STRING and wanted != STRING:
            if wanted not in _TIME_READERS:
                return None
            reader = Prepared(STRING, _TIME_READERS[wanted])
            parameters[at], types[at] = replace(parameters[at], prepared=reader), STRING
    return replace(match, parameters=parameters, types=tuple(types))


def make_routine(match: Match, arguments: Sequence[Argument]) -> Routine:
    overload, definition = match.overload, match.overload.definition
    call = Call(arguments, definition.returns(arguments) if definition.returns else match.result)
    operands = _Operands(match, arguments)
    if overload.inline:
        keywords = {"call": call} if overload.takes_call else {}
        inline = definition.function(*operands.texts, **keywords)
    elif overload.takes_call:
        listed = ", ".join([*operands.texts, "call={call}"])
        inline = Inline(f"{{function}}({listed})", function=definition.function, call=call)
    else:
        inline = calling(definition.function, *operands.texts)
    return Routine(
        label=definition.name,
        type=call.type,
        template=f"({inline.template})",
        constants=operands.constants | inline.constants,
        parameters=match.types,
        strict=match.strict,
        can_fail=definition.can_fail or operands.can_fail,
        nullable=overload.nullable and not inline.never_null,
        volatile=definition.volatile,
    )


class _Operands:
    """The expressions that stand for a call's arguments, with the prepared ones converted."""

    def __init__(self, match: Match, arguments: Sequence[Argument]) -> None:
        self._function = match.overload.definition.name
        self.constants: dict[str, object] = {}
        self.can_fail = False
        self.texts = list(map(self._text, range(len(arguments)), match.parameters, arguments))

    def _text(self, position: int, parameter: Parameter, argument: Argument) -> str:
        given, name, prepared = f"{{{position}}}", f"prepared{position}", parameter.prepared
        if prepared is None:
            return given
        if argument.is_constant and argument.value is not None:
            try:
                self.constants[name] = prepared.convert(argument.value)
            except ValueError as error:
                if not prepared.lenient:
                    cause = f"The {parameter.name} given to {self._function} is not valid."
                    raise AnalysisError(cause, fix=str(error)) from error
            else:
                return f"{{{name}}}"
        self.can_fail = True
        self.constants[name] = lru_cache(_PREPARED_KEPT)(prepared.convert)
        converted = f"{{{name}}}({given})"
        return converted if parameter.strict else f"(None if {given} is None else {converted})"
