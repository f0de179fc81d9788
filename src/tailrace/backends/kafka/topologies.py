"""A query as it runs on a cluster: its stages, its tasks, and the topics between them."""

from msgspec import Struct

from tailrace.backends.kafka.stages import Stage
from tailrace.model.sources import Source


class Topology(Struct):
    """A query as it runs on a cluster. Its internal topics and consumer group have its name."""

    name: str
    stages: list[Stage]
    sink: Source
    starts: dict[str, list[int]]  # The first offsets, by the name of the source.
    topic_ids: dict[str, str]  # Of the topics that those offsets are in, as far as is known.
    added_tasks: list[tuple[int, int]]  # The stage and partition of those for added partitions.
    properties: dict[str, str]
    rebuilds: bool  # It holds its results back until it has caught up: see rebuilds.py.
    is_insert: bool  # INSERT INTO, so other queries may write its sink too.

    @property
    def changelog(self) -> str:
        return f"{self.name}-changelog"

    @property
    def tasks(self) -> list[tuple[Stage, int]]:
        """The stage and partition of each task. Task n uses partition n of the changelog."""
        every = [(s.number, partition) for s in self.stages for partition in range(s.partitions)]
        first = [each for each in every if each not in self.added_tasks]
        return [(self.stages[number], partition) for number, partition in first + self.added_tasks]

    @property
    def repartitions(self) -> dict[str, int]:
        return {self.topic_of(stage): stage.partitions for stage in self.stages if stage.inputs}

    @property
    def labels(self) -> list[bytes]:
        """What its messages in the sink are labelled with, for a reader to tell writers apart."""
        return list(filter(None, dict.fromkeys(map(self.label, range(self.stages[-1].partitions)))))

    def label(self, partition: int) -> bytes:
        """With added partitions, several tasks of a lone stage can write to one partition."""
        token = self.name.rpartition("-")[2]
        if self.added_tasks and len(self.stages) == 1:
            return f"{token}:{partition}".encode()
        return token.encode() if self.is_insert else b""

    def topic_of(self, stage: Stage) -> str:
        if stage.inputs:
            return f"{self.name}-repartition-{stage.number}"
        return stage.source.topic
