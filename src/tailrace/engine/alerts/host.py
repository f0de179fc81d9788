"""What alerts need of the engine that they belong to."""

from contextlib import AbstractContextManager
from typing import Protocol

from tailrace.dataflow.clock import Clock
from tailrace.dataflow.graph import Graph
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.engine.backend import Backend
from tailrace.engine.push import TransientQueries
from tailrace.functions.registry import Functions
from tailrace.model.health import Health
from tailrace.plan.catalog import Catalog


class Host(Protocol):
    backend: Backend
    catalog: Catalog
    clock: Clock
    functions: Functions
    health: Health
    log: ProcessingLog
    transients: TransientQueries

    @property
    def graph(self) -> Graph: ...

    def transaction(self, *, is_routine: bool = False) -> AbstractContextManager[object]: ...
