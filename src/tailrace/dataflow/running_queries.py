"""A query in the graph, with the operators that hold its state."""

from collections.abc import Callable, Collection
from functools import cached_property

from tailrace.compile.environment import Op
from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.topic_nodes import StoreFactory, TopicNode, in_memory
from tailrace.model.positions import LAST, ReadOffset
from tailrace.operators.base import Operator
from tailrace.operators.memory_store import MemoryStores
from tailrace.operators.state_store import StateStore
from tailrace.plan import analysis
from tailrace.plan.steps import (
    Aggregate,
    Query,
    Step,
    all_steps,
    scans,
)


class RunningQuery:
    """A query that has been started: its plan, its sink and its operators."""

    def __init__(
        self,
        query_id: str,
        query: Query,
        sink: TopicNode | Collector,
        *,
        fills_own_source: bool = False,
    ) -> None:
        self.id = query_id
        self.query = query
        self.sink = sink
        self.fills_own_source = fills_own_source  # True for CREATE ... AS, false for INSERT INTO.
        self.step_ids = analysis.step_ids(query.root)
        # By step id, such as `aggregate-1`. A step's further operators add a suffix, as in
        # `aggregate-1:history`.
        self.operators: dict[str, Operator] = {}
        self.idle_timeouts_ms = analysis.idle_timeouts_ms(query)
        steps = all_steps(query.root)
        self.holds_updates = any(isinstance(step, Aggregate) and step.every_ms for step in steps)
        self.stores: StoreFactory = MemoryStores()
        self.gaps: list[int] = []  # The places of the aggregates that `plan.gaps` is about.
        self.text = ""  # The statement that started it.
        self.is_hidden = False  # The engine runs it for itself, and does not list it.
        self.paused = False
        self.error: str | None = None  # The error that stopped it.
        self.number = LAST - 1  # A record goes to the queries that read it in this order.
        self.offset: ReadOffset | None = None  # Set while it is behind, and so reads the logs.

    @cached_property
    def source_names(self) -> list[str]:
        """The sources that it reads, each once."""
        return list(dict.fromkeys(scan.source.name for scan in scans(self.query.root)))

    @property
    def is_durable(self) -> bool:
        return self.stores is not in_memory and not isinstance(self.stores, MemoryStores)

    @property
    def is_on_disk(self) -> bool:
        return self.is_durable or (
            isinstance(self.stores, MemoryStores) and bool(self.stores.on_disk)
        )

    @property
    def status(self) -> str:
        return "ERROR" if self.error else "PAUSED" if self.paused else "RUNNING"

    def all_operators(self) -> list[Operator]:
        """Return the operators, upstream first."""
        return [op for step in all_steps(self.query.root) for op in self.operators_of(step)]

    def operators_of(self, step: Step) -> list[Operator]:
        step_id = self.step_ids[id(step)]
        return [op for name, op in self.operators.items() if name.partition(":")[0] == step_id]

    def has_store(self, name: str) -> bool:
        return name.partition(":")[0] in self.operators

    def reopen(self, names: Collection[str]) -> None:
        """Have the operators of these state stores made again when the query is next compiled."""
        steps = {name.partition(":")[0] for name in names}
        self.operators = {
            name: op for name, op in self.operators.items() if name.partition(":")[0] not in steps
        }

    def operator(self, operator_id: str, make: Callable[[StateStore], Op]) -> Op:
        if operator_id not in self.operators:
            self.operators[operator_id] = make(self.stores(operator_id))
        return self.operators[operator_id]  # type: ignore[return-value]
