"""Writes the code of a query's aggregates, from the templates of their functions.

A group's accumulator is one list with the fields of all its aggregates. For `COUNT(*), MAX(v)` the
count comes first, and then the fields of MAX. One more field ends the list: the highest event time
in the group, which becomes the time of its row.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, groupby
from operator import itemgetter
from typing import cast

from tailrace.compile.code import Function, Module
from tailrace.compile.expressions import Code
from tailrace.compile.writer import CurrentRow, Writer, present
from tailrace.functions.routines import AggregateFunction, History, Migration
from tailrace.operators.base import Accumulator
from tailrace.plan.steps import AggregateCall
from tailrace.plan.terms import Term, Value


def accumulator_maker(function: AggregateFunction) -> Callable[[], Accumulator]:
    """Return a function that makes the fields of one aggregate with no rows."""
    module = Module()
    names = {name: module.constant(value) for name, value in function.constants.items()}
    out = module.function("new", [])
    out.write(f"return [{', '.join(function.init).format(**names)}]")
    module.load()
    return cast("Callable[[], Accumulator]", module.globals[out.name])


class AccumulatorWriter:
    """Writes the code that makes, updates, merges and reads one step's accumulators."""

    def __init__(
        self,
        w: Writer,
        calls: Sequence[AggregateCall],
        histories: Sequence[History | None],
        keeps_time: bool,
        on_disk: bool,
    ) -> None:
        self.on_disk = on_disk
        self.w = w
        self.calls = calls
        self.keeps_time = keeps_time
        self.is_never_merged = False
        self.starts = [0, *accumulate(len(call.function.init) for call in calls)]
        self.names = [w.expressions.names(call.function.constants) for call in calls]
        for names, history in zip(self.names, histories, strict=True):
            names["history"] = w.constant(history, "history")
        # What each row must give: the arguments and filters that are not constants, each once.
        self.terms: list[Term] = []
        for call in calls:
            for term in (*call.arguments, call.filter):
                if term is not None and not isinstance(term, Value) and term not in self.terms:
                    self.terms.append(term)

    @property
    def needs_time(self) -> bool:
        return self.keeps_time or self._uses("{time}")

    @property
    def init(self) -> str:
        acc = [
            field.format(**names)
            for call, names in zip(self.calls, self.names, strict=True)
            for field in call.function.init
        ]
        return f"[{', '.join([*acc, '-1'])}]"

    def group(self, out: Function, groups: str, key: str, init: str | None = None) -> str:
        """Write the code that finds or starts a key's accumulator, and return its variable."""
        init = init or self.init
        acc = self.w.local(out, "acc", f"{groups}{'.touched' * self.on_disk}.get({key})")
        with out.block(f"if {acc} is None"):
            if not self.on_disk:
                out.write(f"{acc} = {groups}[{key}] = {init}")
                return acc
            with out.block(f"if {groups}.room"):  # This saves a call. See `StoredMap`.
                out.write(f"{groups}.room -= 1")
                cached = f"{groups}.cached.pop({key}, None)"
                out.write(f"{acc} = {groups}.touched[{key}] = {cached} or {init}")
            out.write(f"else: {acc} = {groups}.group({key}, {init})")
        return acc

    def add(
        self, out: Function, acc: str, values: Sequence[Code], time: str, key: str, row: str = ""
    ) -> None:
        self._update(out, lambda each: each.add, acc, values, time, key, row)

    def retract(
        self, out: Function, acc: str, values: Sequence[Code], time: str, key: str, row: str = ""
    ) -> None:
        self._update(out, lambda each: each.retract or "", acc, values, time, key, row)

    def reshape(self, old: str) -> str:
        """Return today's accumulator for one that the first release stored. See `Migration`."""
        fields, start = [], 0
        for call, names in zip(self.calls, self.names, strict=True):
            init = call.function.init
            migration = call.function.migration or Migration(len(init), rebuilds=False)
            kept = 0 if migration.rebuilds else migration.width
            fields += [f"{old}[{start + place}]" for place in range(kept)]
            fields += [field.format(**names) for field in init[kept:]]
            start += migration.width
        return f"[{', '.join([*fields, f'{old}[-1]'])}]"

    def add_again(self, out: Function, acc: str, values: Sequence[Code], key: str) -> None:
        """Add a stored row to the aggregates that `reshape` has emptied."""

        def template(function: AggregateFunction) -> str:
            return function.add if function.migration and function.migration.rebuilds else "pass"

        self._update(out, template, acc, values, "(-1)", key)

    def merge(self, out: Function, acc: str, other: str) -> None:
        for index, call in enumerate(self.calls):
            names = {**self._fields(index, acc), **self._fields(index, other, "o")}
            text = call.function.merge.format(**self.names[index], **names)
            self.w.expressions.attempt(out, call.slot, text, call.function.can_fail)
        self._keep_time(out, acc, self.time(other))

    def combine(self, out: Function, first: str, other: str) -> None:
        """Write a function body that returns two accumulators merged, and changes neither."""
        acc = (field for call in self.calls for field in call.function.init)
        if any("(" in field or "[" in field for field in acc):  # A copy would share a container.
            out.write(f"acc = {self.init}")
            self.merge(out, "acc", first)
        else:
            out.write(f"acc = {first}.copy()")
        self.merge(out, "acc", other)
        out.write("return acc")

    def results(
        self, out: Function, acc: str | None, into: Sequence[str], **place: str
    ) -> Iterator[tuple[Term, Code]]:
        """Put each result in a variable. With no `acc`, they are those of an empty window."""
        for index, (call, name) in enumerate(zip(self.calls, into, strict=True)):
            template = call.function.result if acc else call.function.empty
            constants = [self._constant(term) for term in call.arguments]
            names = {**self.names[index], **self._fields(index, acc or ""), **place}
            text = f"{name} = {template.format(*constants, **names)}"
            can_fail = template not in ("{s0}", "None", "0")
            self.w.expressions.attempt(out, call.slot, text, can_fail, f"{name} = None")
            yield call.slot, Code(name)

    def time(self, acc: str) -> str:
        return f"{acc}[{self.starts[-1]}]"

    def arguments(self, out: Function, row: CurrentRow) -> list[Code]:
        """Evaluate all arguments before any field changes, so a failure leaves no half update."""
        return self.w.stored(out, self.terms, row)

    def _uses(self, name: str) -> bool:
        return any(name in call.function.add for call in self.calls)

    def _constant(self, term: Term) -> str:
        return self.w.constant(term.value if isinstance(term, Value) else None)

    def _fields(self, index: int, acc: str, letter: str = "s") -> dict[str, str]:
        places = range(self.starts[index], self.starts[index + 1])
        return {f"{letter}{number}": f"{acc}[{place}]" for number, place in enumerate(places)}

    def _keep_time(self, out: Function, acc: str, time: str) -> None:
        if self.keeps_time:
            with out.block(f"if {time} > {self.time(acc)}"):
                out.write(f"{self.time(acc)} = {time}")

    def _update(
        self,
        out: Function,
        template: Callable[[AggregateFunction], str],
        acc: str,
        values: Sequence[Code],
        time: str,
        key: str,
        row_key: str = "",
    ) -> None:
        def code(term: Term) -> Code:
            if isinstance(term, Value):
                return self.w.expressions.code(term, {})
            return values[self.terms.index(term)]

        row = {"time": time, "key": key, "row": row_key}
        numbered = [call.function for call in self.calls if "{seq}" in call.function.add]
        if self.is_never_merged and all(each.numbers_for_merge for each in numbered):
            row["seq"] = "0"
        elif numbered:
            context = self.w.constant(self.w.graph.context, "context")
            row["seq"] = self.w.local(out, "seq", f"next({context}.sequence)")
        updates = []
        for index, call in enumerate(self.calls):
            arguments = [code(term) for term in call.arguments]
            tests = [code(call.filter).text if call.filter else ""]
            tests.append(present(arguments[place] for place in call.function.strict))
            names = {**self.names[index], **self._fields(index, acc), **row}
            text = template(call.function).format(*(each.text for each in arguments), **names)
            updates.append((" and ".join(filter(None, tests)), index, text))
        for condition, alike in groupby(sorted(updates), itemgetter(0)):
            with out.when(condition):
                for _, index, text in alike:
                    call = self.calls[index]
                    self.w.expressions.attempt(out, call.slot, text, call.function.can_fail)
        self._keep_time(out, acc, time)
