"""The start of a stage that reads a repartition topic: it decodes blocks, and runs the query."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, chain, compress, pairwise
from operator import attrgetter, gt, length_hint, sub
from typing import Any

from confluent_kafka import Message
from msgspec import msgpack

from tailrace.backends.kafka.blocks import Packer
from tailrace.backends.kafka.held_inputs import HeldInputs
from tailrace.backends.kafka.input_channels import WATERMARK, RepartitionReader
from tailrace.backends.kafka.join_memory import JoinMemory
from tailrace.backends.kafka.stages import Exchange, Stage
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.layouts import DELETED, ROWTIME
from tailrace.dataflow.merge import merged_order
from tailrace.dataflow.timed_rows import row_type
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.formats.json_values import to_json
from tailrace.model.memory import MemoryBudget
from tailrace.operators.reordering import Reordering
from tailrace.operators.state_store import StateStore
from tailrace.operators.stream_joins import StreamJoiner
from tailrace.operators.timed import Timed


class _Side:
    """Decodes one input's rows with the attribute names that the generated loop reads."""

    def __init__(self, dataflow: Dataflow, exchange: Exchange) -> None:
        source = exchange.source
        self.layout = dataflow.program.layout(source.topic, rowtime=True)
        known = {field.name: f"c{place}" for place, field in enumerate(self.layout.fields)}
        names = [column.name for column in source.columns]
        names += ["WINDOWSTART", "WINDOWEND"] if source.window else []
        values = [known[name] for name in names]
        last_routed = max(exchange.route or (), default=-1)
        values += [f"route{place}" for place in range(len(values), last_routed + 1)]
        row = row_type(known[ROWTIME.name], values, known.get(DELETED.name, "deleted"))
        self.time = attrgetter(known[ROWTIME.name])
        self._shown = list(zip(exchange.names, values, strict=False))
        self._packer = Packer(values, [column.type for column in source.columns])
        self._decode = msgpack.Decoder(list[row]).decode  # type: ignore[valid-type]

    def decode(self, data: memoryview) -> list[Any]:
        self._packer.unpack(rows := self._decode(data))
        return rows

    def text(self, row: Any) -> str:
        return to_json({name: getattr(row, own) for name, own in self._shown}).decode()


class Receiver(RepartitionReader):
    """Feeds released rows to the stage's query, and moves its stream time by their watermarks.

    It is also the processing log's cursor: `where` and `origin` describe the row being processed.
    """

    def __init__(
        self,
        dataflow: Dataflow,
        stage: Stage,
        place: tuple[str, int],
        store: StateStore,
        budget: MemoryBudget,
    ) -> None:
        self._dataflow, self._place = dataflow, place
        self._sides = [_Side(dataflow, exchange) for exchange in stage.inputs]
        super().__init__(stage, [side.decode for side in self._sides], store)
        self._held = HeldInputs(stage, self.gate, dataflow.context, store)
        operators = [op for each in dataflow.graph.queries.values() for op in each.all_operators()]
        self._windows = [each for each in operators if isinstance(each, Timed)]
        timed = [each for each in operators if isinstance(each, Timed | Reordering)]
        # Steps after an OVER take their time from the rows that it lets go.
        self._reorderings = [each for each in timed[:1] if isinstance(each, Reordering)]
        self._windows = [] if self._reorderings else self._windows
        self._minding_dropped = [
            each for each in self._windows if each.rules.final and each.rules.window.idle_timeout_ms
        ]
        self._joins = [each for each in operators if isinstance(each, StreamJoiner)]
        self._join_memory = JoinMemory(dataflow, self._joins, budget)
        self._rows: list[Any] = []
        self._order: list[int] | None = None
        self._first_end = 0
        self._left: Iterator[Any] = iter(())

    @staticmethod
    def open_nodes(dataflow: Dataflow, stage: Stage) -> None:
        for exchange in stage.inputs:
            node = TopicNode(exchange.source, dataflow.context)
            dataflow.graph.nodes[exchange.source.name], node.is_whole = node, True
            node.guard.may_warn = False  # The first stage does that, with the source's name.

    @property
    def time_ms(self) -> int:
        return self._held.capped(self.gate.time_ms)

    def take(self, messages: list[Message]) -> bool:
        rewinds = super().take(messages)
        self._rows = []
        self._held.update()
        self._advance(self.time_ms)
        return rewinds

    def where(self) -> tuple[str, str, Any]:
        return self._place[0], str(self._place[1]), (self._left, length_hint(self._left))

    def origin(self) -> tuple[int, str | None]:
        index = len(self._order or self._rows) - length_hint(self._left) - 1
        index = self._order[index] if self._order else index
        return self.offset - 1, self._sides[index >= self._first_end].text(self._rows[index])

    def _feed(self, released: list[list[Any]]) -> None:
        self._held.update()
        (self._feed_alone if len(released) == 1 else self._feed_together)(*released)
        self._join_memory.check()

    def _feed_alone(self, rows: list[Any]) -> None:
        rows.sort(key=WATERMARK)
        cuts = {0, *self._maybe_late(rows), *_after_ahead(rows, rows, self._sides[0]), len(rows)}
        for start, stop in pairwise(sorted(cuts)):
            self._cap(rows[stop - 1].watermark)
            self._advance(self._held.capped(rows[start].watermark))
            self._rows, self._first_end = rows[start:stop], stop
            self._left = iter(self._rows)
            with self._dataflow.turn(self) as program:
                program.row_loop((self._sides[0].layout, None))(self._left)

    def _maybe_late(self, rows: list[Any]) -> list[int]:
        """Return the indexes of rows that are more than the grace period behind their watermark.

        Stream time is moved to the watermark just before each of them. So whether a row is late
        depends on its sender's order, and not on where batches happen to end.
        """
        if not self._windows:
            return []
        grace_ms = self._windows[0].rules.grace_ms
        delays = list(map(sub, map(WATERMARK, rows), map(self._sides[0].time, rows)))
        if max(delays) <= grace_ms:
            return []
        return [index for index, delay_ms in enumerate(delays) if delay_ms > grace_ms]

    def _feed_together(self, *released: list[Any]) -> None:
        self._rows = rows = list(chain(*released))
        order = merged_order(list(map(WATERMARK, rows)))
        merged, cuts = list(map(rows.__getitem__, order)), {0, len(rows)}
        for own, side in zip(released, self._sides, strict=True):
            cuts |= _after_ahead(merged, own, side)
        for start, stop in pairwise(sorted(cuts)):
            self._cap(merged[stop - 1].watermark)
            self._order = order[start:stop]
            self._left, self._first_end = iter(self._order), len(released[0])
            with self._dataflow.turn(self) as program:
                loop = program.merged_loop([(side.layout, None) for side in self._sides])
                loop(self._left, rows, (), *accumulate(map(len, released)))

    def _cap(self, watermark_ms: int) -> None:
        """A row moves stream time only as far as the clock of the stage that first read it."""
        for node in self._dataflow.graph.nodes.values():
            node.guard.ceiling_ms = max(self._held.capped(watermark_ms), 0)

    def _advance(self, time_ms: int) -> None:
        """Move stream time to a watermark, even if this partition has no row that recent."""
        with self._dataflow.turn():
            for join in self._joins:
                if self._held.are_idle:  # Its own IDLE TIMEOUT counts from its newest rows.
                    join.catch_up(time_ms, time_ms)
                join.advance(max(time_ms, join.time_ms))
            for reordering in () if self._joins else self._reorderings:
                (reordering.catch_up if self._held.are_idle else reordering.advance)(time_ms)
            # An outer join writes its unmatched rows well behind the watermark. So that they are
            # not late, windows after a join take their time only from the rows that reach them.
            for windows in () if self._joins else self._windows:
                windows.advance(time_ms)
                # Rows that an earlier stage's WHERE dropped show only in the watermark.
                if windows in self._minding_dropped and time_ms > windows.newest_ms:
                    windows.newest_ms = time_ms
                    windows.seen_at_ms = self._dataflow.context.steady_ms


def _after_ahead(merged: list[Any], rows: list[Any], side: _Side) -> set[int]:
    """Return where to cut `merged`, so that each row ahead of its watermark has the last one."""
    watermarks = list(map(WATERMARK, rows))
    ahead = set(compress(watermarks, map(gt, map(side.time, rows), watermarks)))
    return {bisect_right(merged, watermark_ms, key=WATERMARK) for watermark_ms in ahead}
