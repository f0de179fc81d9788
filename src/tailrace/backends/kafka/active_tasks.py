"""The tasks of one query that this server runs now: their state, and the reading of their input."""

import os
from collections.abc import Iterator
from functools import partial

from tailrace.backends.kafka.changelogs import Changelog
from tailrace.backends.kafka.input_channels import RepartitionReader
from tailrace.backends.kafka.source_topics import SourceTopics
from tailrace.backends.kafka.sources import SourceReader
from tailrace.backends.kafka.tasks import Task
from tailrace.backends.kafka.topologies import Topology
from tailrace.backends.kafka.transactions import Transactions
from tailrace.backends.kafka.worker_context import WorkerContext
from tailrace.connectors.kafka.broker import Place
from tailrace.connectors.kafka.reader import Reader
from tailrace.dataflow.dataflow import Dataflow


class ActiveTasks:
    """Restores tasks from their changelogs, and gives each the messages of its partition."""

    def __init__(self, context: WorkerContext, topology: Topology, writes: Transactions) -> None:
        self.by_number: dict[int, tuple[Task, Changelog]] = {}
        self.topics = SourceTopics(context, topology)
        self._context, self._broker = context, context.broker
        self._topology, self._writes = topology, writes
        self._expected = context.topologies  # Those whose writers the tasks know of.
        # A reader for each stage, because two stages can read one topic at different offsets.
        self._readers: dict[int, tuple[Reader, dict[Place, Task]]] = {}

    def __iter__(self) -> Iterator[Task]:
        return (task for task, _ in self.by_number.values())

    @property
    def is_behind(self) -> bool:
        """Say whether some partition has not been read to its end."""
        return any(len(each.at_end) < len(each.offsets) for each, _ in self._readers.values())

    @property
    def is_current(self) -> bool:
        return bool(self._readers) and not self.is_behind

    def with_readers(self) -> Iterator[tuple[Task, Reader]]:
        for reader, tasks in self._readers.values():
            for task in tasks.values():
                yield task, reader

    def open(self, numbers: list[int]) -> None:
        """Bring the local state of these tasks up to date, and start reading for them."""
        topology = self._topology
        self.topics.check()
        ends = self._broker.ends((topology.changelog, number) for number in numbers)
        changelogs: dict[Place, Changelog] = {}
        try:
            for place, end in ends.items():
                folder = os.path.join(self._context.folder, topology.name, str(place[1]))
                changelogs[place] = Changelog(folder, place, end)
            self._restore(changelogs, ends)
            for place in sorted(changelogs):
                self._add(place[1], changelogs[place])
                del changelogs[place]
        finally:
            for changelog in changelogs.values():
                changelog.close()
        self._start_reading([self.by_number[number][0] for number in numbers])
        self.expect_writers()

    def poll(self) -> bool:
        """Process the messages that have arrived. Return False if there were none."""
        if self._expected is not self._context.topologies:
            self.expect_writers()
        has_read = [self._poll(*each) for each in self._readers.values()]
        return any(has_read)

    def expect_writers(self) -> None:
        self._expected = self._context.topologies
        for task in self:
            if isinstance(task.input, SourceReader):
                task.input.expect(self._expected)

    def apply_backpressure(self) -> None:
        """Pause a task's input while its blocks pile up in a later task on this server."""
        ahead = {
            (task.stage.number, *sender)
            for task in self
            if isinstance(task.input, RepartitionReader)
            for sender in task.input.gate.ahead()
        }
        for task, reader in self.with_readers():
            place, target = task.place, task.stage.target
            waits = target is not None and (target.number, task.stage.side, place[1]) in ahead
            if waits and place in reader.offsets:
                reader.remove(place)
            elif not waits and place not in reader.offsets:
                reader.add({place: task.input.offset})

    def offsets_to_commit(self) -> dict[Place, int]:
        """Return the group's new offsets. Where two tasks read a partition, the lower counts."""
        offsets: dict[Place, int] = {}
        for task, reader in self.with_readers():
            task.committed = task.progress(reader.offsets.get(task.place, 0))
            offsets[task.place] = min(task.committed, offsets.get(task.place, task.committed))
        return offsets

    def close(self) -> None:
        """Drop all tasks, with whatever they have not committed. `open` can be used again."""
        for _, changelog in self.by_number.values():
            changelog.close()
        for reader, _ in self._readers.values():
            reader.close()
        self.by_number, self._readers = {}, {}
        self.topics.opened.clear()

    def _poll(self, reader: Reader, tasks: dict[Place, Task]) -> bool:
        rewound = set()
        for place, messages in (runs := reader.poll()):
            if place not in rewound and tasks[place].take(messages):
                rewound.add(place)
        for place, offset in reader.offsets.items():
            if tasks[place].reach(offset, is_at_end=place in reader.at_end):
                rewound.add(place)
        for place in rewound:
            reader.remove(place)
            reader.add({place: tasks[place].input.offset})
        return bool(runs or rewound)

    def _restore(self, changelogs: dict[Place, Changelog], ends: dict[Place, int]) -> None:
        if any(ends.values()):
            reader = Reader(self._broker)
            try:
                reader.add({place: each.offset for place, each in changelogs.items()})
                for place, messages in reader.until(ends):
                    changelogs[place].restore(messages)
            finally:
                reader.close()

    def _add(self, number: int, changelog: Changelog) -> None:
        dataflow = Dataflow(self._context.clock, log=self._writes.log)
        task = Task(
            self._topology,
            number,
            dataflow,
            changelog.open(self._context.budget),
            self._writes,
            self._broker.schemas,
            self._context.idle_seconds / 2,
        )
        if task.stage.number not in self._readers:
            on_gap = partial(self._writes.log.lost, self._topology.sink.name)
            reader = Reader(self._broker, None if task.stage.inputs else on_gap)
            self._readers[task.stage.number] = reader, {}
        tasks = self._readers[task.stage.number][1]
        tasks[task.place], self.by_number[number] = task, (task, changelog)

    def _start_reading(self, tasks: list[Task]) -> None:
        places, warn = {t.place for t in tasks if not t.stage.inputs}, self._context.on_warning
        ends = self._broker.ends(places)
        for task in tasks:
            topic, source = task.place[0], task.input
            if isinstance(source, SourceReader) and source.follow(
                self.topics.opened[topic].id, ends[task.place]
            ):
                warn(f"Topic {topic} was deleted and made again. It is read from its start.")
            task.opened_at = source.first_needed
            self._readers[task.stage.number][0].add({task.place: source.offset})
