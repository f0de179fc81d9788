"""How a built-in function is written: one Python function, whose annotations are its SQL types.

    @scalar(examples={"SIGN(-2.5e0)": -1}, can_fail=False)
    def sign(value: Double) -> Integer:
        '''The docstring is the text of DESCRIBE FUNCTION and of the reference.'''

- `Double` is strict: NULL in gives NULL out. `Double | None` takes NULLs, or may return one.
- A default makes a parameter optional, and `*values` takes any number. Overloads share `name=`.
- `list[T]`, `dict[K, V]` and `Callable[[T], U]` are ARRAY, MAP and a lambda.
- `Annotated[Pattern, Prepared(STRING, compile_pattern)]` is a STRING that arrives compiled.
- A keyword-only parameter `call: Call` is given the types and constants of the call.
- A function that returns `Inline[Double]` runs when the call is planned. It is given placeholders
  for its arguments and returns the Python expression that goes into the loop.
"""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Any, Generic, TypeVar

from msgspec import Struct

from tailrace.functions.routines import Argument
from tailrace.model import types
from tailrace.model.types import SqlType

Boolean = Annotated[bool, types.BOOLEAN]
Integer = Annotated[int, types.INTEGER]
Bigint = Annotated[int, types.BIGINT]
Double = Annotated[float, types.DOUBLE]
String = Annotated[str, types.STRING]
Bytes = Annotated[bytes, types.BYTES]
Timestamp = Annotated[int, types.TIMESTAMP]
Date = Annotated[int, types.DATE]
Time = Annotated[int, types.TIME]
TimeUnit = Annotated[int, types.TIME_UNIT]
Exact = Decimal  # A DECIMAL of any precision and scale.

# Within one call, every use of a variable stands for the same SQL type.
T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")
Text = TypeVar("Text", str, bytes)  # STRING or BYTES.
Whole = TypeVar("Whole", bound=int)  # INTEGER or BIGINT.
Ordered = TypeVar("Ordered", bound=Any)  # Anything but an ARRAY, MAP or STRUCT.

_Function = TypeVar("_Function", bound=Callable[..., object])


class Prepared(Struct, frozen=True):
    """Marks a parameter that arrives as `convert(argument)`, which may raise ValueError.

    A constant is converted once, when the call is planned, and a bad one is refused then. If
    `lenient`, a bad constant fails row by row instead, as it does in ksqlDB.
    """

    type: SqlType
    convert: Callable[[Any], object]
    lenient: bool = False


class Call(Struct, frozen=True):
    """One use of a function: its arguments, before any widening, and its result type."""

    arguments: Sequence[Argument]
    type: SqlType


class Inline(Generic[T]):
    """An expression for the loop, and the values it names. See `Routine.template`."""

    __slots__ = ("constants", "never_null", "template")

    def __init__(self, template: str, *, never_null: bool = False, **constants: object) -> None:
        self.template = template
        self.never_null = never_null  # In this call, whatever the annotation allows.
        self.constants = constants


def calling(function: Callable[..., object], *operands: object) -> Inline[Any]:
    """Return the expression that calls a function which was chosen when planning."""
    return Inline(f"{{function}}({', '.join(map(str, operands))})", function=function)


class Definition(Struct, frozen=True, kw_only=True):
    """One overload of a function, as it was written."""

    name: str
    function: Callable[..., Any]
    # An expression, and its value as `model.types` represents it.
    examples: Mapping[str, object] = {}
    # Computes the result type where the annotation cannot. It may raise AnalysisError.
    returns: Callable[[Sequence[Argument]], SqlType] | None = None
    can_fail: bool = True
    volatile: bool = False


# By module, then by name. Annotations are only read once a function is used.
DEFINITIONS: dict[str, dict[str, list[Definition]]] = {}


def scalar(
    *,
    examples: Mapping[str, object],
    name: str | None = None,
    returns: Callable[[Sequence[Argument]], SqlType] | None = None,
    can_fail: bool = True,
    volatile: bool = False,
) -> Callable[[_Function], _Function]:
    """Define a SQL function, named after the Python one less any trailing underscore."""

    def define(function: _Function) -> _Function:
        definition = Definition(
            name=name or function.__name__.rstrip("_").upper(),
            function=function,
            examples=examples,
            returns=returns,
            can_fail=can_fail,
            volatile=volatile,
        )
        family = DEFINITIONS.setdefault(function.__module__, {})
        family.setdefault(definition.name, []).append(definition)
        return function

    return define


# A table function is written the same way, in `table.py`, and returns the list of its values.
table = scalar
