"""What a query does when a topic that it reads gets more partitions, or is made again.

An added partition gets a task of its own, and the next stage gets one more sender. That is only
right if the stage which reads the topic keeps nothing by key, because keys now go to other
partitions than their state is in. Any other query stops, and says so.

A worker looks at its topics before each commit. So nothing is committed that was read from a new
topic at an old topic's offset, or after time has moved on without an added partition.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from tailrace.backends.kafka.commands import QueryEntry
from tailrace.backends.kafka.stages import Stage
from tailrace.backends.kafka.topologies import Topology
from tailrace.backends.kafka.worker_context import WorkerContext
from tailrace.connectors.kafka.broker import Topic
from tailrace.connectors.kafka.failures import KafkaFailure, Rebalanced
from tailrace.model.errors import DataError
from tailrace.plan.steps import Explode, Filter, Project, Rekey, Scan, all_steps

_START_AGAIN = "DROP or TERMINATE the query, and create it again."


class SourceTopics:
    """The source topics of one worker, as they were when its tasks were opened."""

    def __init__(self, context: WorkerContext, topology: Topology) -> None:
        self.opened: dict[str, Topic] = {}
        self._context = context
        self._stages = [stage for stage in topology.stages if not stage.inputs]

    def check(self) -> None:
        """Raise unless the tasks still fit the topics."""
        topics = self._context.broker.describe({stage.source.topic for stage in self._stages})
        for stage in self._stages:
            name, count = stage.source.topic, topics[stage.source.topic].partitions
            change = f"Topic {name} had {stage.partitions} partitions, and now has {count}."
            if count < stage.partitions:
                raise DataError(f"{change} It was deleted and made again.", fix=_START_AGAIN)
            if count > stage.partitions and _keeps_by_key(stage):
                cause = f"{change} Keys now go to other partitions than this query keeps them in."
                raise DataError(cause, fix=_START_AGAIN)
            if count > stage.partitions:
                self._context.topics_changed.set()
                raise KafkaFailure(f"{change} The query is getting tasks for them.")
            if self.opened.setdefault(name, topics[name]).id != topics[name].id:
                raise Rebalanced(f"Topic {name} was made again.")


def with_added_tasks(
    entry: QueryEntry, topology: Topology, counts: Mapping[str, int]
) -> QueryEntry:
    """Return an entry that reads the partitions which its topics have gained, from their start."""
    added, starts = list(entry.added_tasks), dict(entry.starts)
    for stage in topology.stages:
        if not (stage.inputs or _keeps_by_key(stage)):
            name, count = stage.source.name, counts.get(stage.source.topic, 0)
            added += [(stage.number, partition) for partition in range(stage.partitions, count)]
            starts[name] = starts[name] + [0] * (count - len(starts[name]))
    return replace(entry, added_tasks=added, starts=starts)


def made_again(topic: str) -> DataError:
    """Return the error of a query that has rows of a table whose topic is now another."""
    cause = f"Topic {topic} was deleted and made again, and this query has rows of the old table."
    return DataError(cause, fix=_START_AGAIN)


def _keeps_by_key(stage: Stage) -> bool:
    """The changes of a table's row also count: they have an order only within a partition."""
    stateless = Scan | Filter | Project | Rekey | Explode
    return (
        stage.source.is_table
        or stage.source.deduplication is not None
        or stage.source.value_format.name == "SIGNALS"  # It remembers Sparkplug's aliases.
        or not all(isinstance(step, stateless) for step in all_steps(stage.query.root))
    )
