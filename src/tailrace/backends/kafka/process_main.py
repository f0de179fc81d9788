"""The program of a worker process: see `processes.py`."""

import gc
import os
import signal
import sys
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread

from msgspec import json

from tailrace.backends.kafka.catalog import SharedCatalog
from tailrace.backends.kafka.processes import Report, Setup
from tailrace.backends.kafka.task_manager import Errors, TaskManager
from tailrace.backends.kafka.worker_context import WorkerContext
from tailrace.connectors.kafka.broker import Broker
from tailrace.dataflow.dataflow import Dataflow
from tailrace.engine.clock import clock_of
from tailrace.functions.registry import Functions
from tailrace.model.errors import TailraceError
from tailrace.model.memory import MemoryBudget
from tailrace.model.records import Skip
from tailrace.plan.catalog import Catalog

_POLL_SECONDS = 0.05
_GC_THRESHOLD = 100_000  # As in a server.


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # The server gets them too, and then ends this.
        signal.signal(number, signal.SIG_IGN)
    setup, stopping = json.decode(sys.stdin.buffer.readline(), type=Setup), Event()

    def await_end_of_input() -> None:
        os.read(sys.stdin.fileno(), 1)
        stopping.set()

    Thread(target=await_end_of_input, daemon=True).start()
    # The pipe breaks if the server is killed. Then nobody is left to report to.
    with suppress(BrokenPipeError), open(os.dup(sys.stdout.fileno()), "wb") as reports:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A user's function may print.

        def send(report: Report) -> None:
            reports.write(json.encode(report) + b"\n")
            reports.flush()

        try:
            _work(setup, stopping, send)
        except TailraceError as error:
            send(Report(warnings=[f"A worker cannot run. {error}"]))
            raise SystemExit(1) from None


def _work(setup: Setup, stopping: Event, send: Callable[[Report], None]) -> None:
    news: deque[Report] = deque()  # From the workers' threads.
    told: Errors = {}

    def on_log(name: str, tally: Counter[tuple[str, str]], skips: list[Skip]) -> None:
        counts = [(*key, count) for key, count in tally.items()]
        news.append(Report(query=name, tally=counts, skips=skips))

    def on_warning(warning: str) -> None:
        news.append(Report(warnings=[warning]))

    def follow_catalog() -> None:
        tasks.match(catalog.commands.queries, catalog.topology)

    def report() -> None:
        nonlocal told
        errors = tasks.errors()
        while news or errors != told:
            each = news.popleft() if news else Report()
            each.errors = told = errors
            send(each)

    functions = Functions()
    for path in setup.functions:
        functions.load(path)
    os.makedirs(setup.folder, exist_ok=True)
    broker, clock, budget = Broker(setup.settings), clock_of(None), MemoryBudget(setup.max_memory)
    context = WorkerContext(
        broker, setup.folder, setup.server_id, clock, on_log, on_warning, budget
    )
    tasks = TaskManager(context)
    catalog = SharedCatalog(
        broker, setup.service_id, Dataflow(clock), Catalog(), tasks.await_change, follow_catalog
    )
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD)
    try:
        while not stopping.wait(_POLL_SECONDS):
            try:
                catalog.poll(functions)
                tasks.tend(catalog.follow_topics)
            except TailraceError as error:
                on_warning(str(error))
            report()
    finally:
        tasks.close()
        catalog.commands.close()
    report()


if __name__ == "__main__":
    main()
