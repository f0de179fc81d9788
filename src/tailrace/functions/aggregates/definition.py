"""One entry per aggregate, which feeds binding, SHOW FUNCTIONS, the reference and a test.

A signature is written as users read it, `value NUMBER, k LITERAL INTEGER -> ARRAY`, and calls are
checked against that same text. A parameter that ends in `...` takes one or more arguments.

An example is a call, then the values of each column in arrival order: `SUM(v) where v = 1, 2`.
Its rows are a second apart, from the start of a ten-second window at time 0.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from tailrace.functions.routines import AggregateFunction, Argument
from tailrace.model.errors import AnalysisError
from tailrace.model.types import (
    BOOLEAN,
    INTEGER_RANGES,
    INTERVAL,
    NULL,
    STRING,
    ArrayType,
    SqlType,
    is_nested,
    is_numeric,
)
from tailrace.model.windows import Window

_KINDS: dict[str, Callable[[SqlType], bool]] = {
    "ANY": lambda type_: True,
    "T": lambda type_: type_ != NULL,
    "COMPARABLE": lambda type_: type_ != NULL and not is_nested(type_),
    "NUMBER": is_numeric,
    "ARRAY<NUMBER>": lambda type_: isinstance(type_, ArrayType) and is_numeric(type_.item),
    "INTEGER": lambda type_: type_ in INTEGER_RANGES,
    "BOOLEAN": lambda type_: type_ == BOOLEAN,
    "INTERVAL": lambda type_: type_ == INTERVAL,
    "STRING": lambda type_: type_ == STRING,
}


class Call(Struct, frozen=True):
    """A use of an aggregate whose arguments fit one of its signatures."""

    name: str
    types: tuple[SqlType, ...]
    literals: Mapping[str, Any]  # By parameter name.
    window: Window | None
    properties: Mapping[str, str]

    def positive(self, parameter: str) -> int:
        value: int = self.literals[parameter]
        if value < 1:
            raise AnalysisError(
                f"The {parameter} of {self.name} is {value}.", fix="Give a number from 1 up."
            )
        return value


class AggregateDefinition(Struct, frozen=True):
    name: str
    doc: str
    signatures: tuple[str, ...]
    examples: Mapping[str, object]
    build: Callable[[Call], AggregateFunction]

    def bind(
        self, arguments: Sequence[Argument], *, window: Window | None, properties: Mapping[str, str]
    ) -> AggregateFunction:
        types = tuple(argument.type for argument in arguments)
        for signature in self.signatures:
            parameters = _parameters(signature, len(arguments))
            if _fits(parameters, arguments):
                literals = self._literals(parameters, arguments)
                return self.build(Call(self.name, types, literals, window, properties))
        given = ", ".join("a lambda" if it.body_type else str(it.type) for it in arguments)
        raise AnalysisError(
            f"Function {self.name} does not accept ({given}).",
            fix=f"Use {' or '.join(self.signatures)}.",
        )

    def _literals(
        self, parameters: list[list[str]], arguments: Sequence[Argument]
    ) -> dict[str, object]:
        literals = {}
        for (name, *words), argument in zip(parameters, arguments, strict=True):
            if "LITERAL" not in words:
                continue
            if not argument.is_constant or argument.value is None:
                raise AnalysisError(
                    f"The {name} of {self.name} must be a literal, the same for every row.",
                    fix=f"Write the {words[-1].lower()} itself in the call.",
                )
            literals[name] = argument.value
        return literals


def aggregate(
    *signatures: str, examples: Mapping[str, object]
) -> Callable[[Callable[[Call], AggregateFunction]], AggregateDefinition]:
    """Define the aggregate that has the decorated function's name and docstring."""

    def define(build: Callable[[Call], AggregateFunction]) -> AggregateDefinition:
        name = build.__name__.rstrip("_").upper()
        doc = "\n".join(line.strip() for line in (build.__doc__ or "").strip().splitlines())
        full = tuple(
            f"{name}({text.replace('->', ') ->')}".replace(" )", ")") for text in signatures
        )
        return AggregateDefinition(name, doc, full, examples, build)

    return define


def _parameters(signature: str, count: int) -> list[list[str]]:
    """Return the words of each parameter, with a repeatable one repeated to make up the count."""
    listed = signature[signature.index("(") + 1 : signature.index(") ->")]
    written = listed.split(", ") if listed else []
    parameters = []
    for text in written:
        repeats = max(1, count - len(written) + 1) if text.endswith("...") else 1
        parameters += [text.removesuffix("...").split()] * repeats
    return parameters


def _fits(parameters: list[list[str]], arguments: Sequence[Argument]) -> bool:
    return len(parameters) == len(arguments) and all(
        argument.body_type is None and _KINDS[words[-1]](argument.type)
        for words, argument in zip(parameters, arguments, strict=True)
    )
