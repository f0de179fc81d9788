"""A small writer of Python source: indentation, fresh names and constants.

Every name in the source is made here. Values, such as a query's literals, are never written into
the source. They reach it as globals of the module.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from types import CodeType
from typing import Any


class Function:
    """The source of one function, written from top to bottom."""

    def __init__(self, name: str, parameters: list[str]) -> None:
        self.name = name
        self.lines = [f"def {name}({', '.join(parameters)}):"]
        self.depth = 1
        self.loops = 0

    def write(self, text: str) -> None:
        indent = "    " * self.depth
        self.lines.extend(indent + line for line in text.splitlines())

    def set_up(self, line: str) -> None:
        """Add a line at the top, before any loop."""
        self.lines.insert(1, f"    {line}")

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.write(f"{header}:")
        last = self.lines[-1]
        is_loop = header.startswith("for ")
        self.depth += 1
        self.loops += is_loop
        yield
        if self.lines[-1] is last:
            self.write("pass")
        self.depth -= 1
        self.loops -= is_loop

    @contextmanager
    def when(self, condition: str, otherwise: str = "") -> Iterator[None]:
        """Write the body under a condition, or as it is if the condition is empty."""
        if not condition:
            yield
            return
        with self.block(f"if {condition}"):
            yield
        if otherwise:
            with self.block("else"):
                self.write(otherwise)

    @property
    def source(self) -> str:
        return "\n".join(self.lines if len(self.lines) > 1 else [*self.lines, "    pass"])


class Module:
    """Functions that share globals. More can be added after some have been loaded."""

    def __init__(self) -> None:
        # Python warns of `None[0]` even where it cannot run, so NULL has a name.
        self.globals: dict[str, Any] = {"null": None}
        self.functions: list[Function] = []
        self._loaded = 0
        self._numbers = count(1)
        self._constants: dict[int, str] = {}

    def name(self, stem: str) -> str:
        return f"{stem}_{next(self._numbers)}"

    def constant(self, value: object, stem: str = "constant") -> str:
        if value is None or isinstance(value, bool):
            return "null" if value is None else repr(value)
        if id(value) not in self._constants:
            name = self._constants[id(value)] = self.name(stem)
            self.globals[name] = value
        return self._constants[id(value)]

    def function(self, stem: str, parameters: list[str]) -> Function:
        self.functions.append(Function(self.name(stem), parameters))
        return self.functions[-1]

    def load(self) -> None:
        """Define the functions written since the last call."""
        source = "\n".join(function.source for function in self.functions[self._loaded :])
        self._loaded = len(self.functions)
        exec(_compiled(source), self.globals)

    @property
    def source(self) -> str:
        return "\n\n".join(function.source for function in self.functions)


# Queries that differ only in their constants have the same source.
@lru_cache(maxsize=64)
def _compiled(source: str) -> CodeType:
    return compile(source, "<tailrace loop>", "exec")


def tuple_of(items: list[str]) -> str:
    return f"({', '.join(items)}{',' if len(items) == 1 else ''})"
