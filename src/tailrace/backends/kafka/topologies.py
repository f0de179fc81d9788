"""A query as it runs on a cluster: its stages, its tasks, and the topics between them."""

from msgspec import Struct

from tailrace.backends.kafka.stages import Stage
from tailrace.model.sources import Source
from tailrace.plan.steps import scans


class Topology(Struct):
    """A query as it runs on a cluster. Its internal topics and consumer group have its name."""

    name: str
    stages: list[Stage]
    sink: Source
    starts: dict[str, list[int]]  # The first offsets, by the name of the source.
    properties: dict[str, str]

    @property
    def changelog(self) -> str:
        return f"{self.name}-changelog"

    @property
    def tasks(self) -> list[tuple[Stage, int]]:
        """The stage and partition of each task. Task n uses partition n of the changelog."""
        return [(stage, number) for stage in self.stages for number in range(stage.partitions)]

    @property
    def repartitions(self) -> dict[str, int]:
        return {self.topic_of(stage): stage.partitions for stage in self.stages if stage.inputs}

    def topic_of(self, stage: Stage) -> str:
        if stage.inputs:
            return f"{self.name}-repartition-{stage.number}"
        return scans(stage.query.root)[0].source.topic
