"""Steps that take one row at a time: WHERE and HAVING, PARTITION BY, table functions and LAG."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import zip_longest

from msgspec.structs import replace

from tailrace.compile.code import Function
from tailrace.compile.expressions import NONE, Code
from tailrace.compile.paths import identity, paths_of, paths_read
from tailrace.compile.writer import Flow, Port, Writer
from tailrace.dataflow.graph import Running
from tailrace.operators.tables import Previous, store_for
from tailrace.plan.steps import Explode, Filter, Lag, Rekey, Step, window_of
from tailrace.plan.terms import Apply, Term, free_slots


def _before(
    port: Port, input_: Step, reads: Iterable[Term], write: Callable[[Function, Flow], None]
) -> Port:
    return replace(port, write=write, paths=paths_of(input_, [*port.paths, *paths_read(reads)]))


def _passes(w: Writer, out: Function, step: Filter, flow: Flow) -> str:
    code = w.expressions.code(step.condition, flow.values)
    if not code.can_fail:
        return code.text
    name = w.name("passes")
    w.expressions.attempt(out, step.condition, f"{name} = {code.text}", True, f"{name} = False")
    return name


def filter_port(w: Writer, running: Running, name: str, step: Filter, port: Port) -> Port:
    if step.is_table and not w.graph.is_final(running, step):
        return _table_filter_port(w, running, name, step, port)

    def write(out: Function, flow: Flow) -> None:
        if not flow.deleted:
            with out.when(_passes(w, out, step, flow)):
                w.send(out, port, flow)

    return _before(port, step.input, [step.condition], write)


def _table_filter_port(w: Writer, running: Running, name: str, step: Filter, port: Port) -> Port:
    """A row that stops passing is deleted, so the keys that pass are remembered."""
    store = running.operator(
        name, partial(store_for, window=window_of(step), bounded=w.graph.bounded)
    )

    def write(out: Function, flow: Flow) -> None:
        passed, key = (w.local(out, "place", text) for text in w.place_in(store, step, flow))
        if not flow.deleted:
            with out.block(f"if {_passes(w, out, step, flow)}"):
                out.write(f"{passed}[{key}] = True")
                w.send(out, port, flow)
        with out.block(f"{'if' if flow.deleted else 'elif'} {passed}.pop({key}, False)"):
            w.call(out, port, flow.deleting(identity(step)))

    before = _before(port, step.input, [step.condition, *identity(step)], write)
    return replace(before, followers=[*port.followers, store.forget])


def rekey_port(w: Writer, running: Running, name: str, step: Rekey, port: Port) -> Port:
    known = set(identity(step.input))

    def write(out: Function, flow: Flow) -> None:
        codes = [
            NONE
            if flow.deleted and not known.issuperset(free_slots(term))
            else w.expressions.store(out, term, flow.values)
            for term in step.terms
        ]
        w.send(out, port, flow.adding(zip(step.key, codes, strict=True)))

    return _before(port, step.input, step.terms, write)


def explode_port(w: Writer, running: Running, name: str, step: Explode, port: Port) -> Port:
    terms = [Apply(call.routine.type, call.routine, call.arguments) for call in step.calls]

    def write(out: Function, flow: Flow) -> None:
        if flow.deleted:
            return
        lists = [f"{code.text} or ()" for code in w.stored(out, terms, flow)]
        items = {call.slot: Code(w.name("item")) for call in step.calls}
        zipped = f"{w.constant(zip_longest, 'zip_longest')}({', '.join(lists)})"
        names = ", ".join(code.text for code in items.values())
        with out.block(f"for {names} in {lists[0] if len(lists) == 1 else zipped}"):
            w.send(out, port, flow.adding(items.items()))

    return _before(port, step.input, terms, write)


def lag_port(w: Writer, running: Running, name: str, step: Lag, port: Port) -> Port:
    entries = w.constant(running.operator(name, Previous).entries, "previous")

    def write(out: Function, flow: Flow) -> None:
        if flow.deleted:
            w.send(out, port, flow)
            return
        key = w.local(out, "key", w.key(step.partition, w.stored(out, step.partition, flow)))
        value, default = (code.text for code in w.stored(out, [step.term, step.default], flow))
        if step.distance == 1:
            lagged = w.local(out, "lagged", f"{entries}.get({key}, {default})")
            out.write(f"{entries}[{key}] = {value}")
        else:
            past = w.local(out, "past", f"{entries}.setdefault({key}, [])")
            out.write(f"{past}.append({value})")
            full = f"len({past}) > {w.constant(step.distance, 'distance')}"
            lagged = w.local(out, "lagged", f"{past}.pop(0) if {full} else {default}")
        w.send(out, port, flow.adding([(step.slot, Code(lagged))]))

    return _before(port, step.input, [step.term, step.default, *step.partition], write)
