"""Users' scalar and table functions, typed by their annotations. See `python_types`."""

import inspect
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import islice
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from tailrace.functions.overloads import Overload, Parameter
from tailrace.functions.python_types import Convert, PythonType, passing_null, python_type_of
from tailrace.functions.shapes import split_optional
from tailrace.functions.signatures import Definition
from tailrace.model.errors import UsageError

MAX_ROWS_PER_CALL = 1_000_000
_ITERATORS = (Iterator, Generator, Iterable)
_TYPES_HELP = (
    "Annotate with int, float, str, bool, bytes, Decimal, datetime, date, time, list[T], "
    "dict[K, V] or a TypedDict; add `| None` where NULL may occur."
)


class Annotations:
    """Reads the annotations of a user's function or method, and explains those that do not fit."""

    def __init__(self, function: Callable[..., Any], title: str) -> None:
        self._title = title
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise UsageError(f"{title} is async, which SQL cannot call.", fix="Use a plain `def`.")
        try:
            self._hints = get_type_hints(function, include_extras=True)
            self.declared = list(inspect.signature(function).parameters.values())
        except Exception as error:  # A string annotation is the user's code.
            raise UsageError(
                f"Cannot read the annotations of {title}: {error}.",
                fix="Define or import the names that they use at the top level of the module.",
            ) from error

    def parameters(self, skip: int = 0) -> tuple[tuple[Parameter, ...], list[Convert | None]]:
        """Return the parameters that SQL passes, and what converts each for Python."""
        parameters, converters = [], []
        for each in filter(self._is_passed, self.declared[skip:]):
            hint = self.hint(each.name)
            python_type = self.python_type(each.name, hint)
            variadic = each.kind is each.VAR_POSITIONAL
            optional = variadic or each.default is not each.empty
            strict = not _allows_none(hint)
            parameters.append(Parameter(each.name, python_type.type, strict, optional, variadic))
            converters.append(python_type.to_python)
        return tuple(parameters), converters

    def hint(self, name: str) -> Any:
        if name not in self._hints:
            raise UsageError(f"{self._describe(name)} has no annotation.", fix=_TYPES_HELP)
        return self._hints[name]

    def python_type(self, name: str, hint: Any) -> PythonType:
        try:
            return python_type_of(hint, is_parameter=name != "return")
        except (ValueError, NameError, RecursionError) as error:
            cause = "a type cannot contain itself" if isinstance(error, RecursionError) else error
            raise UsageError(f"{self._describe(name)}: {cause}.", fix=_TYPES_HELP) from None

    def _describe(self, name: str) -> str:
        return f"{'The result' if name == 'return' else f'Parameter {name}'} of {self._title}"

    def _is_passed(self, parameter: inspect.Parameter) -> bool:
        if parameter.kind is parameter.KEYWORD_ONLY and parameter.default is parameter.empty:
            raise UsageError(
                f"{self._describe(parameter.name)} is keyword-only, which SQL cannot pass.",
                fix="Make it positional, or give it a default.",
            )
        return parameter.kind not in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)


def _allows_none(hint: Any) -> bool:
    return split_optional(get_args(hint)[0] if get_origin(hint) is Annotated else hint)[1]


def guard(
    title: str, function: Callable[..., Any], converters: Sequence[Convert | None] = ()
) -> Callable[..., Any]:
    """Return the function with its arguments converted, and named in whatever it raises."""
    convert = [passing_null(each) for each in converters] if any(converters) else []

    def call(*values: Any) -> Any:
        try:
            if convert:
                last = len(convert) - 1  # It also serves for the rest of a `*values`.
                return function(*[convert[min(at, last)](x) for at, x in enumerate(values)])
            return function(*values)
        except Exception as error:
            raise ValueError(f"{title} raised {type(error).__name__}: {error}") from error

    return call


def result_check(title: str, hint: Any, python_type: PythonType) -> Convert:
    nullable, to_sql = _allows_none(hint), python_type.to_sql

    def check(value: object) -> object:
        try:
            return None if value is None and nullable else to_sql(value)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{title} returned a wrong value: {error}.") from None

    return check


def read_function(
    name: str, function: Callable[..., Any], *, is_table: bool
) -> tuple[Overload, bool]:
    """Return a function's overload, and whether it is a table function: said or seen to be."""
    annotations = Annotations(function, name)
    parameters, converters = annotations.parameters()
    hint = annotations.hint("return")
    yields = inspect.isgeneratorfunction(inspect.unwrap(function))
    if is_table := is_table or yields or get_origin(split_optional(hint)[0]) in _ITERATORS:
        hint = _item_hint(name, hint)
    python_type = annotations.python_type("return", hint)
    check = result_check(name, hint, python_type)
    call = (_table_call if is_table else _scalar_call)(name, function, converters, check)
    # Nothing is known of the user's code, so a call with constants is not computed ahead.
    definition = Definition(name=name, function=call, volatile=True)
    call.__doc__ = function.__doc__
    return Overload(definition, parameters, python_type.type, _allows_none(hint)), is_table


def _item_hint(name: str, hint: Any) -> Any:
    hint, _ = split_optional(hint)
    if get_origin(hint) not in (*_ITERATORS, list, Sequence) or not get_args(hint):
        raise UsageError(
            f"Table function {name} does not say what type its rows have.",
            fix="Annotate its result as Iterator[T], such as Iterator[str].",
        )
    return get_args(hint)[0]


def _scalar_call(
    name: str, function: Callable[..., Any], converters: Sequence[Convert | None], check: Convert
) -> Callable[..., Any]:
    call = guard(name, function, converters)
    return lambda *values: check(call(*values))


def _table_call(
    name: str, function: Callable[..., Any], converters: Sequence[Convert | None], check: Convert
) -> Callable[..., Any]:
    def collect(*values: Any) -> list[Any]:
        items = function(*values)
        # Each is checked as it comes, since a generator may change an item and yield it again.
        return [] if items is None else list(map(check, islice(items, MAX_ROWS_PER_CALL + 1)))

    call = guard(name, collect, converters)

    def rows(*values: Any) -> list[Any]:
        items: list[Any] = call(*values)
        if len(items) > MAX_ROWS_PER_CALL:
            raise ValueError(f"{name} gave more than {MAX_ROWS_PER_CALL:,} rows for one record.")
        return items

    return rows
