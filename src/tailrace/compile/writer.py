"""How the code of one step is joined to the code of the next.

A step is compiled to a *consumer*, whose `write` writes the code that handles one row. The step
before it calls `write` at the place where it has a row in local variables. A filter, for example,
writes an `if` and has the next step write the body.

So a source's loop contains all its queries, and each row goes all the way through them before the
next row starts.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tailrace.compile.code import Function, Module, tuple_of
from tailrace.compile.environment import Environment
from tailrace.compile.expressions import Code, Expressions, Report, Scope
from tailrace.model.keys import freeze, thaw
from tailrace.model.records import Instants, SkipReason
from tailrace.model.types import DOUBLE, is_nested
from tailrace.operators.progress import ProgressListener
from tailrace.operators.tables import ByKey, BySpan, ByWindow, TableState
from tailrace.operators.timed import CloseListener
from tailrace.plan.steps import Filter, Step
from tailrace.plan.terms import Slot, Term

# Python allows 20 nested loops and try blocks. Past this depth, the next step becomes a call.
_MAX_INLINE_DEPTH = 12
_TURNS_PER_CHECKPOINT = 256


class Instant(Struct, frozen=True):
    """The variables that hold a time as a datetime, and time zero in the same zone."""

    name: str
    epoch: str
    kind: Instants


class CurrentRow(Struct, frozen=True):
    """The row being processed at one place in the generated code: the code for each value."""

    values: Scope
    time: str  # In epoch ms. It may be an expression; see `Writer.timed`.
    deleted: bool = False
    # True inside a source's own loop when no other code can feed the same steps. Local variables
    # then stay valid from one row to the next, and can be used as a cache.
    direct: bool = False
    instant: Instant | None = None  # The same time, as the reader's datetime.

    def adding(self, values: Iterable[tuple[Term, Code]]) -> "CurrentRow":
        return replace(self, values={**self.values, **dict(values)})

    def deleting(self, slots: Iterable[Slot]) -> "CurrentRow":
        """Return the deletion of this row, which has only these slots."""
        return replace(self, values={slot: self.values[slot] for slot in slots}, deleted=True)


class Consumer(Struct, kw_only=True):
    """Writes the code that handles a row, and says which values and whether the time it needs."""

    write: Callable[[Function, CurrentRow], None]
    paths: list[Term]
    needs_time: bool
    # True if its rows are later mixed with others, as in a join. They must then be emitted as soon
    # as they are due, not at the end of the batch.
    interleaves: bool = False
    close_listeners: list[CloseListener] = []
    key_close_listeners: list[Callable[[Any, int], None]] = []
    progress_listeners: list[ProgressListener] = []
    # Writes the code for a row that a filter has dropped, if such a row still moves stream time.
    write_dropped: Callable[[Function, CurrentRow, Step], None] | None = None
    # If set, it is the consumer of this filter, and does nothing with a row that the filter drops.
    only_passing: Filter | None = None


class Writer:
    """The module under construction, and the pieces of code that several steps need."""

    def __init__(self, graph: Environment, report: Report) -> None:
        self.graph = graph
        self.module = Module()
        self.expressions = Expressions(self.module, report)
        self.constant = self.module.constant
        self.expressions.clock = lambda: f"{self.constant(graph.context, 'context')}.wall_ms"
        self.name = self.module.name
        self._calls: dict[tuple[int, bool], tuple[Consumer, Function]] = {}
        self._steps_inline = 0
        self._shared_keys: dict[str, str] = {}
        self._unwritten: list[Callable[[], None]] = []
        self._hooks: list[tuple[object, str, Function]] = []

    def send(self, out: Function, consumer: Consumer, row: CurrentRow) -> None:
        """Write a consumer's code here, or a call to it if the code is already nested deeply."""
        if max(out.depth, self._steps_inline) > _MAX_INLINE_DEPTH:
            self.call(out, consumer, row)
        else:
            self._steps_inline += 1
            consumer.write(out, row)
            self._steps_inline -= 1

    def call(self, out: Function, consumer: Consumer, row: CurrentRow) -> None:
        """Write a call to a function with a consumer's code. All callers share that function."""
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
        """Start a function that an operator calls. `load` sets it as the operator's attribute."""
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

    def checkpoint(self, out: Function) -> None:
        """Let a pull query be stopped inside a loop that can turn one row into very many."""
        if self.graph.reads_rows_once:
            turns = self.constant(cycle(range(_TURNS_PER_CHECKPOINT, -1, -1)), "turns")
            context = self.constant(self.graph.context, "context")
            out.write(f"if not next({turns}): {context}.checkpoint()")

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
        text = texts[0] if len(texts) == 1 else tuple_of(texts)
        return self._shared_keys.get(text, text)

    @contextmanager
    def sharing_key(self, text: str, variable: str) -> Iterator[None]:
        """Have the code that is written meanwhile use a variable for a key that it has at hand."""
        outer, self._shared_keys = self._shared_keys, {**self._shared_keys, text: variable}
        yield
        self._shared_keys = outer

    def key_in(self, slots: Sequence[Slot], row: CurrentRow) -> str:
        return self.key(slots, [self.expressions.code(slot, row.values) for slot in slots])

    def place_in(
        self, table: TableState, step: Step, row: CurrentRow, *, to_set: bool = False
    ) -> tuple[str, str]:
        """Return the code for the dictionary that holds a table's row, and for its key there."""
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
