"""Shapes: SQL types with variables in them, and how the types of a call's arguments fill those."""

from collections.abc import Callable, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from tailrace.functions import signatures
from tailrace.functions.routines import Argument
from tailrace.functions.signatures import Prepared
from tailrace.model import types
from tailrace.model.types import NULL, ArrayType, DecimalType, MapType, Primitive, SqlType
from tailrace.model.widening import common_type, widens


class Variable(Primitive, frozen=True):
    accepts: Callable[[SqlType], bool] = lambda _: True
    default: SqlType = NULL  # What it stands for if only bare NULLs were given.


class Lambda(Primitive, frozen=True):
    variables: tuple[SqlType, ...]
    body: SqlType


_RESTRICTED: dict[object, Variable] = {
    signatures.Text: Variable(
        "STRING|BYTES", (types.STRING, types.BYTES).__contains__, types.STRING
    ),
    signatures.Whole: Variable("INTEGER|BIGINT", types.INTEGER_RANGES.__contains__, types.INTEGER),
    signatures.Exact: Variable("DECIMAL", lambda t: isinstance(t, DecimalType), DecimalType(1, 0)),
    signatures.Ordered: Variable("PRIMITIVE", lambda t: not types.is_nested(t)),
}


def split_optional(annotation: Any) -> tuple[Any, bool]:
    """Return X, and whether the annotation is `X | None`."""
    members = get_args(annotation)
    if get_origin(annotation) in (Union, UnionType) and len(members) == 2 and NoneType in members:
        return members[members[0] is NoneType], True
    return annotation, False


def shape_of(annotation: Any) -> SqlType:
    """Return the shape that an annotation of a built-in function stands for."""
    annotation, _ = split_optional(annotation)
    origin, inner = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, TypeVar) or annotation is signatures.Exact:
        return _RESTRICTED.get(annotation) or Variable(annotation.__name__)
    if origin is Annotated:
        shape: SqlType = inner[-1].type if isinstance(inner[-1], Prepared) else inner[-1]
        return shape
    if origin is list:
        return ArrayType(shape_of(inner[0]))
    if origin is dict:
        return MapType(shape_of(inner[0]), shape_of(inner[1]))
    assert origin is Callable, f"{annotation} is not a SQL type"
    variables, body = tuple(map(shape_of, inner[0])), shape_of(inner[1])
    return Lambda(f"({', '.join(map(str, variables))}) => {body}", variables, body)


class Bindings:
    """The types that variables stand for in one call."""

    def __init__(self) -> None:
        self._types: dict[str, SqlType] = {}

    def fit(self, shapes: Sequence[SqlType], arguments: Sequence[Argument]) -> bool:
        """Bind the variables, left to right, and return whether every argument fits its shape."""
        return all(map(self._fit_argument, shapes, arguments))

    def resolve(self, shape: SqlType) -> SqlType:
        match shape:
            case Variable():
                return self._types.get(shape.name, shape.default)
            case ArrayType():
                return ArrayType(self.resolve(shape.item))
            case MapType():
                return MapType(self.resolve(shape.key), self.resolve(shape.value))
        return shape

    def _fit_argument(self, shape: SqlType, argument: Argument) -> bool:
        if not isinstance(shape, Lambda):
            return argument.body_type is None and self._fit(shape, argument.type)
        if argument.body_type is None or argument.arity != len(shape.variables):
            return False
        body = argument.body_type(tuple(map(self.resolve, shape.variables)))
        known = self.resolve(shape.body)
        # Nothing widens a lambda's result, so it cannot change a variable that is already bound.
        return self._fit(shape.body, body) if known == NULL else body in (known, NULL)

    def _fit(self, shape: SqlType, given: SqlType) -> bool:
        match shape, given:
            case _, Primitive("NULL"):
                return True
            case Variable(), _:
                common = common_type(self._types.get(shape.name, given), given)
                if common is None or not shape.accepts(given):
                    return False
                self._types[shape.name] = common
                return True
            case ArrayType(), ArrayType():
                return self._fit(shape.item, given.item)
            case MapType(), MapType():
                return self._fit(shape.key, given.key) and self._fit(shape.value, given.value)
        return shape == given or widens(given, shape)
