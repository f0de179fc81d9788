"""How the code of one step meets the code of the next.

A step is compiled to a *consumer*: something that writes the code for taking one row. The step
before it has that code written in place, where the row is in local variables. So a source's loop
holds its queries whole, and each row goes all the way through before the next starts.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tailrace.compile.code import Function, Module, tuple_of
from tailrace.compile.environment import Environment
from tailrace.compile.expressions import Code, Expressions, Report, Scope
from tailrace.model.keys import freeze, thaw
from tailrace.model.records import Instants, SkipReason
from tailrace.model.types import DOUBLE, is_nested
from tailrace.operators.tables import ByKey, BySpan, ByWindow, TableState
from tailrace.operators.timed import CloseListener
from tailrace.plan.steps import Step
from tailrace.plan.terms import Slot, Term

# Python allows 20 nested loops and try blocks. Past this depth, the next step becomes a call.
_MAX_INLINE_DEPTH = 12


class Instant(Struct, frozen=True):
    """The variables that hold a time as a datetime, and time zero in the same zone."""

    name: str
    epoch: str
    kind: Instants


class CurrentRow(Struct, frozen=True):
    """The row in hand, at one place in the generated code."""

    values: Scope
    time: str  # In epoch ms. It may be an expression; see `Writer.timed`.
    deleted: bool = False
    # In a source's own loop, which nothing else interrupts: locals last from row to row.
    direct: bool = False
    instant: Instant | None = None  # The same time, as the reader's datetime.

    def adding(self, values: Iterable[tuple[Term, Code]]) -> "CurrentRow":
        return replace(self, values={**self.values, **dict(values)})

    def deleting(self, slots: Iterable[Slot]) -> "CurrentRow":
        """Return the deletion of this row, which has only these slots."""
        return replace(self, values={slot: self.values[slot] for slot in slots}, deleted=True)


class Consumer(Struct, kw_only=True):
    """A consumer of rows, and what it needs from the steps before it."""

    write: Callable[[Function, CurrentRow], None]
    paths: list[Term]
    needs_time: bool
    # Its rows meet others later on, so when they are emitted matters, not only in what order.
    interleaves: bool = False
    close_listeners: list[CloseListener] = []
    key_close_listeners: list[Callable[[Any, int], None]] = []


class Writer:
    """The module under construction, and the pieces of code that several steps need."""

    def __init__(self, graph: Environment, report: Report) -> None:
        self.graph = graph
        self.module = Module()
        self.expressions = Expressions(self.module, report)
        self.constant = self.module.constant
        self.name = self.module.name
        self._calls: dict[tuple[int, bool], tuple[Consumer, Function]] = {}
        self._steps_inline = 0
        self._unwritten: list[Callable[[], None]] = []
        self._hooks: list[tuple[object, str, Function]] = []

    def send(self, out: Function, consumer: Consumer, row: CurrentRow) -> None:
        """Hand a row on, in place if there is room."""
        if max(out.depth, self._steps_inline) > _MAX_INLINE_DEPTH:
            self.call(out, consumer, row)
        else:
            self._steps_inline += 1
            consumer.write(out, row)
            self._steps_inline -= 1

    def call(self, out: Function, consumer: Consumer, row: CurrentRow) -> None:
        """Hand a row on through a function, which all of a consumer's callers share."""
        if (id(consumer), row.deleted) not in self._calls:
            values = {path: Code(self.name("value")) for path in consumer.paths}
            body = self.module.function("take", [*(code.text for code in values.values()), "time"])
            self._calls[id(consumer), row.deleted] = consumer, body
            self._unwritten.append(
                lambda: consumer.write(body, CurrentRow(values, "time", row.deleted))
            )
        arguments = [*self.texts(consumer.paths, row), row.time if consumer.needs_time else "0"]
        out.write(f"{self._calls[id(consumer), row.deleted][1].name}({', '.join(arguments)})")

    def hook(self, owner: object, attribute: str, parameters: list[str]) -> Function:
        """Start a function that an operator calls."""
        function = self.module.function(attribute, parameters)
        self._hooks.append((owner, attribute, function))
        return function

    def load(self) -> None:
        while self._unwritten:
            self._unwritten.pop()()
        self.module.load()
        while self._hooks:
            owner, attribute, function = self._hooks.pop()
            setattr(owner, attribute, self.module.globals[function.name])

    def texts(self, paths: Iterable[Term], row: CurrentRow) -> list[str]:
        return [self.expressions.code(path, row.values).text for path in paths]

    def stored(self, out: Function, terms: Iterable[Term], row: CurrentRow) -> list[Code]:
        return [self.expressions.store(out, term, row.values) for term in terms]

    def local(self, out: Function, stem: str, text: str) -> str:
        """Return a variable that holds an expression's value."""
        if text.isidentifier():
            return text
        out.write(f"{(name := self.name(stem))} = {text}")
        return name

    def timed(self, out: Function, row: CurrentRow) -> CurrentRow:
        """Return the row with its time in a variable."""
        return replace(row, time=self.local(out, "time", row.time))

    def skip(self, reason: SkipReason, message: str) -> str:
        skip = self.constant(self.graph.context.skip, "skip")
        return f"{skip}({reason!r}, {self.constant(message, 'message')})"

    def key(self, terms: Sequence[Term], codes: Sequence[Code]) -> str:
        """Return the dictionary key for some values, as `model.keys.key_of` makes it."""
        texts = [
            f"{self.constant(freeze, 'freeze')}({code.text})"
            if is_nested(term.type) or term.type == DOUBLE
            else code.text
            for term, code in zip(terms, codes, strict=True)
        ]
        return texts[0] if len(texts) == 1 else tuple_of(texts)

    def key_in(self, slots: Sequence[Slot], row: CurrentRow) -> str:
        return self.key(slots, [self.expressions.code(slot, row.values) for slot in slots])

    def place_in(
        self, table: TableState, step: Step, row: CurrentRow, *, to_set: bool = False
    ) -> tuple[str, str]:
        """Return the dictionary in which a store has a table's row, and the row's key there."""
        key, bounds = self.key_in(step.key, row), self.texts(step.bounds or (), row)
        if isinstance(table, BySpan):
            return f"{self.constant(table, 'table')}.of({key}, {bounds[1]})", bounds[1]
        assert isinstance(table, ByKey | ByWindow)
        if to_set:
            start = bounds[0] if isinstance(table, ByWindow) else "0"
            return f"{self.constant(table.writable, 'table')}[{start}]", key
        if isinstance(table, ByKey):
            return self.constant(table.entries, "table"), key
        return f"{self.constant(table, 'table')}.at({bounds[0]})", key

    def unpack_key(self, slots: Sequence[Slot], key: str) -> dict[Term, Code]:
        """Return the values that a dictionary key was made from."""
        values: dict[Term, Code] = {}
        for index, slot in enumerate(slots):
            text = key if len(slots) == 1 else f"{key}[{index}]"
            if is_nested(slot.type):
                text = f"{self.constant(thaw, 'thaw')}({text}, {self.constant(slot.type, 'type')})"
            values[slot] = Code(text, simple=not is_nested(slot.type))
        return values


def present(codes: Iterable[Code]) -> str:
    """Return the condition that no value is NULL; it is empty if none can be."""
    return " and ".join(dict.fromkeys(f"{c.text} is not None" for c in codes if c.nullable))
