"""The parts of `tailrace serve` that are for `--kafka`. They need the `kafka` extra."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from msgspec.structs import replace

from tailrace.backends.kafka.backend import KafkaBackend
from tailrace.backends.kafka.output_leaders import OutputLeader
from tailrace.connectors.kafka.schema_registry import URL_PROPERTY
from tailrace.connectors.kafka.settings import KafkaSettings
from tailrace.engine.driver.arguments import Arguments
from tailrace.engine.driver.bindings import Bindings
from tailrace.engine.driver.driver import Driver
from tailrace.engine.engine import Engine
from tailrace.engine.scripts.runner import ScriptRunner
from tailrace.model.errors import UsageError
from tailrace.model.memory import LEAST_BYTES, MemoryBudget


def open_backend(options: Namespace) -> KafkaBackend:
    if options.input:
        fix = f"Copy rows with `tailrace run`, which writes kafka://{options.kafka}."
        raise UsageError("With --kafka, topics take the place of --input.", fix=fix)
    if (share := options.max_memory // options.workers) < LEAST_BYTES:
        cause = f"--max-memory is for all {options.workers} workers together, and is too little."
        raise UsageError(cause, fix=f"Give at least {options.workers * LEAST_BYTES >> 20}MB.")
    cluster = KafkaSettings.read(options.kafka, options.kafka_properties)
    if options.schema_registry:
        cluster.own[URL_PROPERTY] = options.schema_registry
    service_id = options.service_id or cluster.own.get("ksql.service.id", "default")
    backend = KafkaBackend(cluster, options.data, service_id, budget=MemoryBudget(share))
    if options.output:
        backend.keep_output_offsets()
    return backend


def background_work(
    engine: Engine, runner: ScriptRunner, options: Namespace, arguments: Arguments
) -> list[AbstractContextManager[object]]:
    """Insert the scripts' rows. Return the worker processes, and what writes each `--output`."""
    backend = engine.backend
    assert isinstance(backend, KafkaBackend)
    work: list[AbstractContextManager[object]] = []
    work += backend.add_processes(options.workers - 1, options.functions)
    if offsets := backend.output_offsets:
        with engine.transaction():
            sinks = Bindings(engine, runner.last, arguments, lambda: False).sinks
            offsets.mark_start()
        if len({sink.key for _, sink in sinks}) < len(sinks):
            raise UsageError("The same --output is given twice.")
        no_inserts = ScriptRunner(engine)
        no_inserts.last = runner.last
        for binding, (_, sink) in zip(arguments.outputs, sinks, strict=True):
            new_driver = partial(_driver, engine, no_inserts, replace(arguments, outputs=[binding]))
            work.append(OutputLeader(engine, offsets, sink, new_driver))
    runner.insert()
    return work


def _driver(
    engine: Engine,
    runner: ScriptRunner,
    arguments: Arguments,
    on_failure: Callable[[Exception], None],
) -> Driver:
    return Driver(engine, runner, arguments, on_failure=on_failure)
