"""Windowed aggregates: chooses the operator for a WINDOW, and writes the code that calls it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from tailrace.compile.aggregates import Grouping
from tailrace.compile.code import Function
from tailrace.compile.environment import QueryState
from tailrace.compile.instants import EPOCHS, InstantLocator
from tailrace.compile.writer import Consumer, CurrentRow, Writer
from tailrace.model.records import Instants
from tailrace.model.windows import DAY_MS, Window
from tailrace.operators.base import FOREVER
from tailrace.operators.guard import delayed
from tailrace.operators.panes import ManyPanes, Panes
from tailrace.operators.per_key import PerKey
from tailrace.operators.revisions import Revised
from tailrace.operators.rollups import merge_children
from tailrace.operators.sessions import Sessions
from tailrace.operators.sliding import Sliding
from tailrace.operators.state_store import StateStore
from tailrace.operators.tables import ByWindow
from tailrace.operators.timed import Rules, Timed
from tailrace.operators.windows import Overlapping, Windows
from tailrace.plan.analysis import has_time_per_key
from tailrace.plan.steps import Aggregate, window_of


def grace_ms(window: Window, *, final: bool, bounded: bool) -> int:
    """Return how long a window stays open after its end."""
    if window.grace_ms is not None:
        return window.grace_ms + window.delay_ms
    if bounded:
        return FOREVER
    if final or window.revise_ms:
        return window.delay_ms
    return max(DAY_MS - window.size_ms, window.delay_ms)


class _Lineage(Struct):
    """How a rollup depends on its child windows.

    This is stored, because the query that makes the children may be terminated later.
    """

    driven: bool
    replaces: bool
    by_key: bool


class WindowWriter(Grouping):
    """Writes the code of one windowed aggregate. `input` is the consumer of its input rows."""

    def __init__(
        self, w: Writer, running: QueryState, name: str, step: Aggregate, consumer: Consumer
    ) -> None:
        super().__init__(w, running, name, step, consumer)
        self.operator = running.operator(name, self._make_operator)
        self.rules = rules = self.operator.rules
        self.kind = self._kind(rules)
        rules.lazy = not consumer.interleaves and isinstance(self.operator, Timed)
        rules.close_listeners = [
            *consumer.close_listeners,
            *([self._forget_history] if self.histories.each else []),
        ]
        rules.key_close_listeners = consumer.key_close_listeners
        self._carries = rules.carries and issubclass(self.kind, Windows)
        # By window and key: the results that depend on stream time, as they were last emitted.
        self._emitted: ByWindow | None = None
        if self._carries and not rules.final:
            self._emitted = running.operator(
                f"{name}:emitted", partial(ByWindow, keep_ms=rules.window.revisable_ms)
            )
            rules.close_listeners.append(self._emitted.forget)
        operator = self.operator
        if self._carries and isinstance(operator, Windows) and operator.stream_time_ms < 0:
            operator.stream_time_ms = self.histories.newest_ms()  # Format 1 may not have stored it.
        # For each loop that keeps the current pane in variables: the code that forgets the pane.
        self._pane_resets: dict[Function, str] = {}
        self._write_hooks()
        if self.held:
            assert isinstance(operator, Windows)
            self.hold_rows(operator.window_at)
            rules.before_closing = self.held.release_before
        self.input = Consumer(
            write=self._write_row,
            paths=self.paths,
            needs_time=True,
            interleaves=consumer.interleaves,
        )

    def _forget_history(self, before_ms: int) -> None:
        self.histories.forget(before_ms - self.rules.window.revisable_ms)

    def _make_operator(self, store: StateStore) -> Timed | PerKey:
        graph, step, window = self.w.graph, self.step, self.step.window
        assert window is not None
        lineage = _Lineage(
            driven=graph.origin(step.input) is not None,
            replaces=step.input.is_table and not graph.is_settled(step.input),
            by_key=has_time_per_key(step, graph.origin),
        )
        store.keep("rollup", lineage, *lineage.__struct_fields__)
        if lineage.driven:
            window = replace(window, grace_ms=window.grace_ms or 0, time_per_key=lineage.by_key)
        if graph.bounded or lineage.driven:
            window = replace(window, idle_timeout_ms=None)
        grace = grace_ms(window, final=step.emit_final, bounded=graph.bounded)
        guard = delayed(graph.guard_of(step), graph.file_delay_ms(step.input), grace)
        rules = Rules(window, grace, self.final, guard)
        rules.driven, rules.replaces = lineage.driven, lineage.replaces
        if step.input.is_table and not lineage.driven:
            rules.child = window_of(step.input)
        rules.grows = any(call.function.grows for call in step.calls)
        rules.carries = bool(self.histories.each)
        rules.splits, rules.merges_exactly = self.splits, self.merges_exactly
        rules.keeps_time = self.accumulators.keeps_time
        if window.revise_ms:
            rules.revisable = store.series("revisable", in_place=True)
            rules.revisable.pack_when_idle()
        kind = self._kind(rules)
        return PerKey(rules, store, kind) if window.time_per_key else kind(rules, store)

    def _kind(self, rules: Rules) -> type[Timed]:
        if rules.window.kind == "SESSION":
            return Sessions
        if rules.window.kind == "SLIDING":
            return Sliding
        if rules.window.revise_ms and rules.grace_ms < FOREVER:
            return Revised
        if not rules.final or rules.replaces:
            return Overlapping
        if not rules.grid.overlaps:
            return Windows
        if any(call.function.ordered for call in self.step.calls):
            return Overlapping
        return ManyPanes if ManyPanes.suits(rules) else Panes

    def _write_hooks(self) -> None:
        w, rules = self.w, self.rules
        w.hook(rules, "new", []).write(f"return {self.accumulators.init}")
        self.accumulators.merge(w.hook(rules, "merge", ["acc", "other"]), "acc", "other")
        if self.kind in (Sliding, ManyPanes):
            self.accumulators.combine(
                w.hook(rules, "combine", ["first", "other"]), "first", "other"
            )
        fills = rules.window.fill_for_ms is not None
        with self.emitter(rules) as out:
            if rules.replaces:
                out.write(f"acc = acc and {self._merged('acc')}")
            with out.when("acc is not None" if rules.replaces and not fills else ""):
                now = f"{w.constant(rules, 'rules')}.stream_time_ms" if self._carries else ""
                result = self.row(out, "key", "acc", "start", "end", now=now, may_be_empty=fills)
                is_news = ""
                if self._emitted is not None:
                    emitted, carried = self._emitted_at("start"), self._carried(result)
                    is_news = f"acc is None or {emitted}.get(key) != {carried}"
                with out.when(is_news):
                    self._note_emitted(out, result, "key", "start")
                    w.send(out, self.consumer, result)
        if self.kind is Sessions and not rules.final:
            out = w.hook(rules, "retract", ["start", "end", "key"])
            w.call(
                out,
                self.consumer,
                CurrentRow(self.identity("key", "start", "end"), "end", deleted=True),
            )

    def _emitted_at(self, start: str) -> str:
        return f"{self.w.constant(self._emitted, 'emitted')}.at({start})"

    def _carried(self, result: CurrentRow) -> str:
        slots = [call.slot for call in self.step.calls if call.function.history]
        return f"[{', '.join(self.w.texts(slots, result))}]"

    def _note_emitted(self, out: Function, result: CurrentRow, key: str, start: str) -> None:
        if self._emitted is not None:
            out.write(f"{self._emitted_at(start)}[{key}] = {self._carried(result)}")

    def _update(
        self, out: Function, timed: str, key: str, acc: str, start: str, end: str
    ) -> CurrentRow:
        """Compute the row of a group that a record has changed, in a tumbling or hopping window."""
        result = self.row(out, key, acc, start, end, now=f"{timed}.stream_time_ms")
        self._note_emitted(out, result, key, start)
        return result

    def _follow_stream_time(self, out: Function, timed: str, time: str) -> None:
        if self._carries:
            self._raise(out, f"{timed}.stream_time_ms", time)

    def _raise(self, out: Function, highest: str, time: str, and_: str = "") -> None:
        """Write the code that raises a highest time to a row's time, capped at the clock."""
        context = self.w.constant(self.w.graph.context, "context")
        capped = f"{self.w.constant(self.rules.guard, 'guard')}.capped({time})"
        with out.block(f"if {highest} < {time}{and_}"):
            out.write(f"if {time} <= {context}.now_ms: {highest} = {time}")
            out.write(f"else: {highest} = max({highest}, {capped})")

    def _write_row(self, out: Function, row: CurrentRow) -> None:
        if row.deleted:
            return
        with self.keyed(out, row) as key:
            if self.accumulators.needs_time or not self._caches(row):
                row = self.w.timed(out, row)
            with self._timed(out, key, row.time) as timed:
                if self.kind is Sessions:
                    self._write_session(out, row, timed, key)
                elif self.kind is Sliding:
                    self._write_sliding(out, row, timed, key)
                else:
                    self._write_window(out, row, timed, key)

    def _instant(self, out: Function, row: CurrentRow) -> tuple[str, str, Instants | None]:
        """Return a row's time in the form that is quickest to compare, and time zero likewise."""
        if row.instant:
            return row.instant.name, row.instant.epoch, row.instant.kind
        return self.w.local(out, "time", row.time), "0", None

    def _caches(self, row: CurrentRow) -> bool:
        """Say whether the loop can keep the current pane in local variables."""
        return row.direct and issubclass(self.kind, Windows) and not self._follows_newest

    @property
    def _follows_newest(self) -> bool:
        return self.rules.window.time_per_key or self.rules.window.idle_timeout_ms is not None

    @contextmanager
    def _timed(self, out: Function, key: str, time: str, is_dropped: bool = False) -> Iterator[str]:
        """Yield the variable of the window operator for a row: under TIME PER KEY, its key's."""
        timed, condition = self.w.constant(self.operator, "windows"), ""
        if isinstance(self.operator, PerKey):
            keyed, timed = timed, self.w.name("windows")
            out.write(f"{timed} = {keyed}.timed.get({key})")
            with out.block(f"if {timed} is None or {time} >= {keyed}.due_ms"):
                out.write(f"{timed} = {keyed}.find({key}, {time}, {is_dropped})")
            condition = f"{timed} is not None"
        with out.when(condition):
            if self.rules.window.idle_timeout_ms is not None:
                if condition:
                    timeout = self.w.constant(self.rules.window.idle_timeout_ms, "timeout")
                    with out.block(f"if {keyed}.ticked_ms - {timed}.seen_at_ms >= {timeout}"):
                        out.write(f"{timed}.idle({keyed}.ticked_ms)")
                context = self.w.constant(self.w.graph.context, "context")
                out.write(f"{timed}.seen_at_ms = {context}.steady_ms")
            yield timed

    def _follow_newest(self, out: Function, timed: str, time: str, and_: str = "") -> None:
        if self._follows_newest:
            self._raise(out, f"{timed}.newest_ms", time, and_)

    @contextmanager
    def _located(self, out: Function, row: CurrentRow, timed: str) -> Iterator[str]:
        """Yield the groups that a row goes into. The code inside skips early and late rows."""
        time = row.time
        if not self._caches(row):
            with out.block(
                f"if {timed}.low_ms <= {time} < {timed}.high_ms or {timed}.locate({time})"
            ):
                self._follow_newest(out, timed, time)
                self._follow_stream_time(out, timed, time)
                yield f"{timed}.groups"
            return
        assert isinstance(self.operator, Windows)
        time, epoch, kind = self._instant(out, row)
        low, high, groups = self.w.name("low"), self.w.name("high"), self.w.name("groups")
        self._pane_resets[out] = f"{low} = {high} = {self.w.constant(EPOCHS[kind], 'never')}"
        out.set_up(self._pane_resets[out])
        locate = self.w.constant(InstantLocator(self.operator).locate, "locate")
        with out.block(f"if not {low} <= {time} < {high}"):
            out.write(f"{low}, {high}, {groups} = {locate}({epoch}, {time})")
        with out.block(f"if {groups} is not None"):
            self._follow_stream_time(out, timed, row.time)
            yield groups

    @contextmanager
    def _each_window(self, out: Function, located: str) -> Iterator[tuple[str, str, str]]:
        if not issubclass(self.kind, Overlapping):
            yield "", "", located
            return
        start, end, groups = self.w.name("start"), self.w.name("end"), self.w.name("groups")
        with out.block(f"for {start}, {end}, {groups} in {located}"):
            yield start, end, groups

    def _write_window(self, out: Function, row: CurrentRow, timed: str, key: str) -> None:
        with self._located(out, row, timed) as located:
            values = self.accumulators.arguments(out, row)
            with self._each_window(out, located) as (start, end, groups):
                acc = self.accumulators.group(out, groups, key)
                self.accumulators.add(out, acc, values, row.time, key)
                if self.held and self._emits_updates:
                    self.note_change(out, key, start)
                elif self._emits_updates:
                    with out.when(self._is_revision(timed, start)):
                        result = self._update(out, timed, key, acc, start, end)
                        self.w.send(out, self.consumer, result)

    @property
    def _emits_updates(self) -> bool:
        return not self.rules.final or self.kind is Revised

    def _is_revision(self, timed: str, start: str) -> str:
        """Return the condition, if there is one, under which a changed group is emitted at once."""
        return f"{start} < {timed}.first_open_ms" if self.rules.final else ""

    def _write_session(self, out: Function, row: CurrentRow, timed: str, key: str) -> None:
        time, session = row.time, self.w.name("session")
        place = f"{session} = {timed}.place({key}, {time})"
        if self.rules.final:
            out.write(f"{session} = {timed}.latest.get({key})")
            gap = self.w.constant(self.rules.window.size_ms, "gap")
            in_order = f"{timed}.time_ms <= {time} < {timed}.due_ms"
            near = f"0 <= {time} - {session}.end_ms <= {gap}"
            with out.when(f"{session} is not None and {in_order} and {near}", place):
                out.write(f"{timed}.time_ms = {session}.end_ms = {time}")
        else:
            out.write(place)
        with out.block(f"if {session} is not None"):
            self._follow_newest(out, timed, time)
            values = self.accumulators.arguments(out, row)
            acc = self.w.local(out, "acc", f"{session}.acc")
            self.accumulators.add(out, acc, values, time, key)
            if not self.rules.final:
                result = self.row(out, key, acc, f"{session}.start_ms", f"{session}.end_ms")
                self.w.send(out, self.consumer, result)

    def _write_sliding(self, out: Function, row: CurrentRow, timed: str, key: str) -> None:
        time, grace = row.time, self.w.constant(self.rules.grace_ms, "grace")
        acc = self.w.local(out, "acc", f"{timed}.take({key}, {time}, {self._alone(out, row, key)})")
        self._follow_newest(out, timed, time, f" and {timed}.time_ms <= {time} + {grace}")
        if not self.rules.final:
            with out.block(f"if {acc} is not None"):
                start = f"({time} - {self.w.constant(self.rules.window.size_ms, 'size')})"
                self.w.send(out, self.consumer, self.row(out, key, acc, start, time))

    def _alone(self, out: Function, row: CurrentRow, key: str) -> str:
        """Return the variable of a new accumulator that holds only the current row."""
        values = self.accumulators.arguments(out, row)
        acc = self.w.local(out, "acc", self.accumulators.init)
        self.accumulators.add(out, acc, values, row.time, key)
        return acc

    def _merged(self, children: str) -> str:
        rules = self.w.constant(self.rules, "rules")
        merge = self.w.constant(merge_children, "merge_children")
        return f"{merge}({children}, {rules}.new, {rules}.merge)"
