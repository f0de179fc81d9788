"""Runs an aggregate's templates without the compiler."""

from decimal import localcontext
from typing import NamedTuple

from tailrace.functions.aggregates import definitions
from tailrace.functions.routines import Argument
from tailrace.model.types import BOOLEAN, DOUBLE, EXACT, INTEGER, SqlType
from tailrace.model.windows import Window

TEN_SECONDS = Window(kind="TUMBLING", size_ms=10_000, advance_ms=10_000)
LITERAL_TYPES = {bool: BOOLEAN, int: INTEGER, float: DOUBLE}


class Row(NamedTuple):
    values: tuple
    time: int = 0
    seq: int = 0


class Aggregate:
    """Each argument is the type of a column, or the value of a literal."""

    def __init__(self, name, *arguments, window=TEN_SECONDS, properties=None):
        self.literals = tuple(each for each in arguments if not isinstance(each, SqlType))
        planned = [
            Argument(each)
            if isinstance(each, SqlType)
            else Argument(LITERAL_TYPES[type(each)], True, each)
            for each in arguments
        ]
        bound = definitions()[name].bind(planned, window=window, properties=properties or {})
        self.function = bound
        self.history = bound.history() if bound.history else None
        names = {name: name for name in ("t", "time", "seq", "start", "end", "history", "key")}
        names |= {"notes": "{}", "write_again": "None"}
        names["now"] = "end"
        names |= {name: f"constant_{name}" for name in bound.constants}
        names |= {f"{side}{i}": f"{side}[{i}]" for side in "so" for i in range(len(bound.init))}
        self.scope = {f"constant_{name}": value for name, value in bound.constants.items()}
        self.scope |= {"history": self.history, "key": "press"}
        templates = {
            "init": f"out = [{', '.join(bound.init)}]",
            "add": bound.add,
            "merge": bound.merge,
            "retract": bound.retract or "raise TypeError",
            "result": f"out = {bound.result}",
            "empty": f"out = {bound.empty}",
        }
        operands = [f"values[{index}]" for index in range(len(arguments))]
        self.code = {
            step: compile(template.format(*operands, **names), step, "exec")
            for step, template in templates.items()
        }

    def state(self, rows=()):
        acc = self._run("init")
        for row in rows:
            self.add(acc, row)
        return acc

    def add(self, acc, row):
        self._fold("add", acc, row)

    def retract(self, acc, row):
        self._fold("retract", acc, row)

    def merge(self, acc, other):
        self._run("merge", s=acc, o=other)

    def result(self, acc, start=0, end=10_000):
        return self._run("result", s=acc, start=start, end=end)

    def empty(self, start=0, end=10_000):
        return self._run("empty", start=start, end=end)

    def of(self, *values):
        """Return the result for one column's values, a second apart."""
        rows = [Row((value,), index * 1000, index) for index, value in enumerate(values)]
        return self.result(self.state(rows))

    def _fold(self, step, acc, row):
        values = row.values + self.literals
        if any(values[position] is None for position in self.function.strict):
            return
        wanted = dict(enumerate(self.function.parameters))
        values = [float(v) if wanted.get(i) == DOUBLE else v for i, v in enumerate(values)]
        self._run(step, s=acc, values=values, time=row.time, seq=row.seq)

    def _run(self, step, **variables):
        scope = self.scope | variables
        with localcontext(EXACT):
            exec(self.code[step], scope)
        return scope.get("out")
