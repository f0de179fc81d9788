"""The generated code for the frames of one OVER clause. The rules are in `operators.frames`."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from tailrace.compile.accumulators import AccumulatorWriter
from tailrace.compile.code import Function, tuple_of
from tailrace.compile.environment import QueryState
from tailrace.compile.expressions import Code
from tailrace.compile.writer import Writer
from tailrace.model.types import DOUBLE
from tailrace.operators import frames
from tailrace.operators.state_store import MEMORY
from tailrace.operators.totals import Histories
from tailrace.plan.steps import AggregateCall, Frame, Over
from tailrace.plan.terms import Term

_UNITS = {"ROWS": frames.ROW, "GROUPS": frames.GROUP, "RANGE": frames.VALUE}
_NO_WINDOW = {"start": "null", "end": "null", "now": "null"}


def frames_of(step: Over) -> list[tuple[frames.Frame, list[AggregateCall]]]:
    """Gather the calls that share their bounds, and a way for rows to leave."""
    groups: dict[tuple[Frame, type[frames.Frame]], list[AggregateCall]] = {}
    for frame, call in step.calls:
        if (kind := _kind(frame, call)) is frames.RetractingFrame:
            call = replace(call, function=call.function.over_table or call.function)
        groups.setdefault((frame, kind), []).append(call)
    return [
        (kind(_UNITS[frame.unit], frame.start, frame.end), calls)
        for (frame, kind), calls in groups.items()
    ]


def _kind(frame: Frame, call: AggregateCall) -> type[frames.Frame]:
    function = call.function
    if frame.start is None:
        return frames.Frame
    if function.history or frame.is_one_row:
        return frames.RebuildingFrame
    if function.can_fail:  # It is a user's, whose `retract` is optional.
        return frames.MergingFrame
    if function.grows:
        return frames.RebuildingFrame if function.ordered else frames.RetractingFrame
    is_exact = DOUBLE not in (*function.parameters, *(each.type for each in call.arguments))
    is_simple = function.retract and not function.over_table
    return frames.RetractingFrame if is_exact and is_simple else frames.MergingFrame


class FrameWriter:
    """Writes a frame's functions. It adds the terms that they read of a row to `arguments`."""

    def __init__(
        self,
        w: Writer,
        running: QueryState,
        name: str,
        frame: frames.Frame,
        calls: Sequence[AggregateCall],
        arguments: list[Term],
    ) -> None:
        self._w, self._frame, self._calls = w, frame, calls
        makers = [call.function.history for call in calls]
        make = partial(Histories, makers=makers)
        histories = (running.operator(name, make) if any(makers) else make(MEMORY)).each
        self._writer = writer = AccumulatorWriter(w, calls, histories, False, False)
        arguments += [term for term in writer.terms if term not in arguments]
        self._places = [arguments.index(term) for term in writer.terms]
        new = w.hook(frame, "new", ["key"])
        for history in filter(None, histories):
            new.write(f"{w.constant(history, 'history')}.steps.pop(key, None)")
        new.write(f"return {writer.init}")
        values = [Code(f"item[{frames.TIME + 1 + place}]") for place in self._places]
        time, parameters = f"item[{frames.TIME}]", ["acc", "key", "item"]
        writer.add(w.hook(frame, "add", parameters), "acc", values, time, "key")
        if isinstance(frame, frames.RetractingFrame):
            writer.retract(w.hook(frame, "retract", parameters), "acc", values, time, "key")
        if isinstance(frame, frames.MergingFrame):
            writer.merge(w.hook(frame, "merge", ["acc", "other"]), "acc", "other")
            writer.combine(w.hook(frame, "combine", ["first", "other"]), "first", "other")
        out = w.hook(frame, "results", ["acc", "key"])
        out.write(f"return {tuple_of([code.text for code in self._results(out, 'acc', 'key')])}")

    def move_to(
        self, out: Function, state: str, key: str, item: str, time: str, arguments: Sequence[Code]
    ) -> list[Code]:
        """Write `Frame.move_to` into the loop, for a row that is the newest. Return its results."""
        w, frame, own = self._w, self._frame, self._w.constant(self._frame, "frame")
        if frame.end != 0 or isinstance(frame, frames.RebuildingFrame):
            out.write(f"{state}[0].append({item})")
            results = w.local(out, "results", f"{own}.move_to({state}, {key}, {item})")
            return [Code(f"{results}[{place}]") for place in range(len(self._calls))]
        acc = w.local(out, "acc", f"{state}[2]")
        self._writer.add(out, acc, [arguments[place] for place in self._places], time, key)
        if frame.start is not None:
            first = f"{item}[{frame.unit}] + {w.constant(frame.start, 'start')}"
            out.write(f"{state}[1].append({item})")
            out.write(f"{acc} = {own}.leave({state}, {key}, {first})")
        return self._results(out, acc, key)

    def _results(self, out: Function, acc: str, key: str) -> list[Code]:
        names = [self._w.name("result") for _ in self._calls]
        return [code for _, code in self._writer.results(out, acc, names, key=key, **_NO_WINDOW)]
