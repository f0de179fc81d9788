"""What the compiler may ask about the running queries. `dataflow` answers."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from tailrace.operators.base import Context, Operator
from tailrace.operators.guard import TimestampGuard
from tailrace.operators.progress import HoldingStep
from tailrace.operators.state_store import StateStore
from tailrace.plan.steps import Aggregate, Step

Op = TypeVar("Op", bound=Operator)


class Environment(Protocol):
    """The graph of queries that the compiled query belongs to."""

    context: Context
    bounded: bool  # The input ends, and no window needs to close before it does.
    reads_rows_once: bool  # It is the graph of one pull query.
    keeps_order: bool  # Records have positions.

    def guard_of(self, step: Step) -> TimestampGuard:
        """Return the guard of the step's source that has the largest MAX_FUTURE."""

    def is_in_time_order(self, step: Step) -> bool:
        """Say whether a stream's rows come from files, and are sure to be in time order."""

    def file_delay_ms(self, step: Step) -> int:
        """Return how long outer joins with no GRACE PERIOD can hold back a file's rows."""

    def is_holding(self, running: "QueryState", step: Step) -> bool:
        """Say whether a step holds rows until its stream time has moved on."""

    def awaited_steps(self, running: "QueryState", step: Step) -> list[HoldingStep]:
        """Return the holding steps whose stream time a step's own must not pass."""

    def origin(self, step: Step) -> Aggregate | None:
        """Return the aggregate whose groups are the step's rows. It may be in an earlier query."""

    def is_final(self, step: Step) -> bool:
        """Say whether a table's rows never change once they have been emitted."""

    def is_settled(self, step: Step) -> bool:
        """Say whether a table's rows are final, and each is also emitted only once."""


class QueryState(Protocol):
    """The operators of the compiled query. They outlive the generated code that calls them."""

    id: str
    operators: dict[str, Operator]
    step_ids: dict[int, str]  # Each step's stored name, by the step's `id()`.
    stores: Callable[[str], StateStore]

    @property
    def is_on_disk(self) -> bool: ...

    @property
    def is_durable(self) -> bool: ...

    def operator(self, operator_id: str, make: Callable[[StateStore], Op]) -> Op:
        """Return an operator, and make it from its state store if it does not exist yet."""
