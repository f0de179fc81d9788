"""Users' aggregates: a class whose methods work on a state of plain data.

    init() -> state      add(state, value...) -> state       merge(state, later_state) -> state
    result(state) -> T   retract(state, value...) -> state   (optional; tables need it)

A method may instead change a list, dict or set in place and return None.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from datetime import date, time
from decimal import Decimal
from functools import partial
from typing import Any

from tailrace.functions.overloads import Overload, choose
from tailrace.functions.routines import AggregateFunction, Argument
from tailrace.functions.signatures import Definition
from tailrace.functions.user import Annotations, guard, result_check
from tailrace.functions.user_retraction import with_retraction
from tailrace.model.errors import UsageError
from tailrace.model.python_values import is_numpy_scalar
from tailrace.model.windows import Window

METHODS = ("init", "add", "merge", "result")
_SCALARS = (type(None), int, float, str, bytes, Decimal, date, time)
_CONTAINERS = (list, dict, set, tuple, frozenset)
_FIX = (
    "Give it the methods init(self), add(self, state, value), merge(self, state, other) and "
    "result(self, state), and optionally retract(self, state, value). They may be static."
)


class UserAggregate:
    def __init__(self, name: str, cls: type) -> None:
        self._name = name
        self._instance = self._attempt(f"{cls.__name__}()", cls)
        adding = Annotations(self._method("add", 1), f"{name}.add")
        parameters, converters = adding.parameters(skip=1)
        ending = Annotations(self._method("result", 1), f"{name}.result")
        hint = ending.hint("return")
        python_type = ending.python_type("return", hint)
        self.overload = Overload(
            Definition(name=name, function=cls), parameters, python_type.type, True
        )

        check, result = result_check(name, hint, python_type), self._guarded("result", 1)
        merge = _updating(self._guarded("merge", 2))
        self._constants: dict[str, object] = {
            "init": partial(deepcopy, self._first_state()),
            "merge": lambda state, other: merge(state, deepcopy(other)),
            "result": lambda state: check(result(state)),
        }
        for step in ("add", "retract") if hasattr(cls, "retract") else ("add",):
            call = self._guarded(step, 1 + len(parameters), [None, *converters])
            self._constants[step] = _updating(call)

    def bind(
        self, arguments: Sequence[Argument], *, window: Window | None, properties: Mapping[str, str]
    ) -> AggregateFunction:
        match = choose([self.overload], arguments)
        listed = "".join(f", {{{position}}}" for position in range(len(arguments)))
        retracts = "retract" in self._constants
        function = AggregateFunction(
            label=self._name,
            type=match.result,
            init=("{init}()",),
            add=f"{{s0}} = {{add}}({{s0}}{listed})",
            retract=f"{{s0}} = {{retract}}({{s0}}{listed})" if retracts else None,
            merge="{s0} = {merge}({s0}, {o0})",
            result="{result}({s0})",
            constants=self._constants,
            parameters=match.types,
            strict=match.strict,
            can_fail=True,
            # Nothing is known of the user's state, so the worst is assumed.
            ordered=True,
            grows=True,
        )
        return with_retraction(function, listed) if retracts else function

    def _method(self, name: str, arity: int) -> Callable[..., Any]:
        """Return a method that takes at least (`add`) or exactly this many arguments."""
        method: Callable[..., Any] | None = getattr(self._instance, name, None)
        if not callable(method):
            raise UsageError(f"Aggregate {self._name} has no method {name}.", fix=_FIX)
        try:
            signature = inspect.signature(method)
            (signature.bind_partial if name == "add" else signature.bind)(*range(arity))
        except (TypeError, ValueError):
            cause = f"Method {name} of aggregate {self._name} has the wrong parameters."
            raise UsageError(cause, fix=_FIX) from None
        return method

    def _guarded(self, name: str, arity: int, converters: Any = ()) -> Callable[..., Any]:
        return guard(f"{self._name}.{name}", self._method(name, arity), converters)

    def _first_state(self) -> object:
        state = self._attempt(f"{self._name}.init", self._method("init", 0))
        if not _is_plain(state):
            raise UsageError(
                f"The state of aggregate {self._name} is not plain data: {state!r}.",
                fix="Build it of numbers, text, lists, dicts, sets and tuples.",
            )
        return deepcopy(state)

    @staticmethod
    def _attempt(title: str, function: Callable[[], Any]) -> Any:
        try:
            return guard(title, function)()
        except ValueError as error:
            raise UsageError(str(error), fix=_FIX) from error


def _updating(step: Callable[..., Any]) -> Callable[..., Any]:
    def update(state: Any, *values: Any) -> Any:
        new = step(state, *values)
        return state if new is None and not isinstance(state, _SCALARS) else new

    return update


def _is_plain(state: Any) -> bool:
    if isinstance(state, _CONTAINERS):
        return all(map(_is_plain, state.items() if isinstance(state, dict) else state))
    return isinstance(state.item() if is_numpy_scalar(state) else state, _SCALARS)
