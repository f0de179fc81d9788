"""A run: scripts, over files and pipes, from start to end.

All queries start first; then come the scripts' INSERTs, then the inputs. The end of all input
closes every window, and a pull query runs after that.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct

from tailrace.backends.memory import MemoryBackend
from tailrace.connectors.file.paths import Output, OutputFormat, open_input
from tailrace.connectors.locations import is_kafka, is_mqtt
from tailrace.dataflow.graph import Collector, RunningQuery
from tailrace.dataflow.layouts import Layout
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.driver.bindings import input_bindings
from tailrace.driver.coalescing import coalesce
from tailrace.driver.feeds import Feed, rounds
from tailrace.driver.sinks import open_sink, output_binding
from tailrace.engine.engine import Engine
from tailrace.engine.pull import pull_from
from tailrace.engine.scripts.runner import LastQuery, ScriptRunner
from tailrace.engine.tables import keep_table, stored_records
from tailrace.model.errors import DataError, Script
from tailrace.parallel.splitting import Split, plan_split
from tailrace.plan.actions import PullQuery
from tailrace.plan.steps import Query, scans

if TYPE_CHECKING:
    from tailrace.connectors.mqtt.source import MqttInput
    from tailrace.driver.kafka_links import KafkaInputs

# Is told how many bytes of how many have been read.
Progress = Callable[[int, int], None]


class _Stopped(Exception):
    pass


class Recipe(Struct):
    """What a run was told, from which another process can build the same."""

    functions: list[str] = []
    scripts: list[tuple[Script, dict[str, str]]] = []
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    format: OutputFormat | None = None


class Job:
    def __init__(self) -> None:
        self.engine = Engine(MemoryBackend(keeps_tables=False))
        self.scripts = ScriptRunner(self.engine)
        self.recipe = Recipe()
        self.locations: list[str] = []  # Of the outputs.
        self.feeds: list[Feed] = []
        self.outputs: list[tuple[Collector, Output]] = []
        self.pulls: list[tuple[PullQuery, Collector]] = []
        self._subscriptions: list[tuple[str, MqttInput]] = []
        self._kafka: KafkaInputs | None = None
        self._is_stopped = False

    @property
    def last(self) -> LastQuery:
        return self.scripts.last

    @property
    def is_live(self) -> bool:
        return not self.engine.graph.bounded

    def load_functions(self, path: str) -> None:
        self.recipe.functions.append(path)
        self.engine.functions.load(path)

    def load(self, script: Script, variables: Mapping[str, str]) -> None:
        self.recipe.scripts.append((script, dict(variables)))
        self.scripts.define([script], variables)

    def bind(
        self, inputs: Sequence[str], outputs: Sequence[str], format_: OutputFormat | None
    ) -> None:
        self.recipe.inputs, self.recipe.outputs, self.recipe.format = inputs, outputs, format_
        engine, sources, topics = self.engine, list[tuple[str, str]](), list[tuple[str, str]]()
        for topic, location in input_bindings(engine.catalog, inputs):
            if is_mqtt(location):
                from tailrace.connectors.mqtt.source import MqttInput

                self._subscriptions.append((topic, MqttInput(location)))
            else:
                (topics if is_kafka(location) else sources).append((topic, location))
        files = [each for _, location in sources for each in open_input(location, (), ())]
        engine.graph.bounded = not (self._subscriptions or any(each.live for each in files))
        if topics:
            from tailrace.driver.kafka_links import KafkaInputs

            self._kafka = KafkaInputs(engine.dataflow, topics)
            engine.graph.bounded &= not self._kafka.is_live
        for binding in outputs or (["-"] if self.last else []):
            self._open_output(*output_binding(engine.catalog, binding, self.last), format_)
        self._prepare_pulls()
        layouts: dict[str, Layout] = {}
        for topic, location in sources:
            layout = layouts[topic] = layouts.get(topic) or engine.dataflow.program.layout(topic)
            opened = open_input(location, layout.fields, layout.column_names)
            self.feeds += [Feed(engine.dataflow, topic, each, layout) for each in opened]

    def stop(self) -> None:
        """End the run after the batch in hand, closing no window. A signal handler may call it."""
        self._is_stopped = True

    def run(self, workers: int | None = None, progress: Progress | None = None) -> None:
        with ExitStack() as brokers, suppress(_Stopped):
            for _, output in self.outputs:
                output.connect()
            for _, subscription in self._subscriptions:
                subscription.connect()
                brokers.callback(subscription.close)
            if self._kafka:
                self._kafka.check_apart([output for _, output in self.outputs])
                self._kafka.connect()
                brokers.callback(self._kafka.close)
            self.scripts.insert()
            if not self._read_files(workers, progress):
                self._read_live()
            self._pull()
        self.close()

    def close(self) -> None:
        with ExitStack() as stack:
            for _, output in reversed(self.outputs):
                stack.callback(output.close)

    def _read_live(self) -> None:
        if self.is_live or self._kafka:
            from tailrace.driver.live import follow

            pipes = [feed for feed in self.feeds if feed.input.live]
            follow(self.engine.dataflow, pipes, self._subscriptions, self._is_done, self._kafka)
        if not self._is_stopped:
            self.engine.dataflow.finish()
        elif not self.is_live:
            raise _Stopped

    def _pull(self) -> None:
        for action, collector in self.pulls:
            node = self.engine.graph.nodes[scans(action.query.root)[0].source.name]
            for _ in pull_from(
                self.engine.dataflow,
                action,
                collector,
                stored_records(node, action.keys, action.windows),
            ):
                pass

    def _open_output(
        self, what: Query | PullQuery, location: str, format_: OutputFormat | None
    ) -> None:
        query = what.query if isinstance(what, PullQuery) else what
        output = open_sink(self.engine.graph, what, location, format_)
        output.is_ending = lambda: self._is_stopped or not self.is_live
        collector = Collector(query, output.row, output.deletion, output.write_rows)
        collector.is_timed = output.is_timed
        self.outputs.append((collector, output))
        self.locations.append(location)
        if isinstance(what, PullQuery):
            self.pulls.append((what, collector))
        else:
            self.engine.transients.subscribe(query, collector, None)

    def _prepare_pulls(self) -> None:
        """A pull query reads rows as they come if each comes just once, and else kept ones."""
        engine, graph = self.engine, self.engine.graph
        readers: list[RunningQuery] = [
            engine.transients.subscribe(action.query, collector, None).running
            for action, collector in self.pulls
        ]
        if graph.bounded:
            coalesce(graph, readers)
        pulls, self.pulls = self.pulls, []
        for running, (action, collector) in zip(readers, pulls, strict=True):
            scan = scans(action.query.root)[0]
            expires = scan.source.window is not None and scan.source.window.retention_ms is not None
            if scan.is_table and (expires or not graph.bounded or not graph.is_settled(scan)):
                engine.transients.stop(running.id)
                keep_table(graph.nodes[scan.source.name], bounded=graph.bounded)
                self.pulls.append((action, collector))
        engine.dataflow.changed()

    def _read_files(self, workers: int | None, progress: Progress | None) -> bool:
        """Return True if workers have read all input, and so have also finished the engine."""
        engine = self.engine
        files = [feed for feed in self.feeds if not feed.input.live]
        groups = in_order(files)
        total = sum(feed.input.size or 0 for feed in files)

        def report(shares: int = 1) -> None:
            if self._is_stopped:
                raise _Stopped
            if progress:
                progress(min(total, shares * sum(feed.input.done for feed in files)), total)

        is_all = not (self.is_live or self._kafka)
        may_split = is_all and all(out.splittable for _, out in self.outputs)
        for group in groups:
            is_last = may_split and group is groups[-1] and not self.pulls
            if split := is_last and plan_split(engine.graph, group, workers):
                self._share_out(group, workers, split, partial(report, len(split.shares) + 1))
                return True
            for _ in rounds(engine.dataflow, group):
                report()
                if self._is_done():
                    return False
        return False

    def _share_out(
        self, feeds: list[Feed], workers: int | None, split: Split, on_round: Callable[[], None]
    ) -> None:
        from tailrace.parallel.workers import WorkerPool

        pool = WorkerPool(self.engine.dataflow, feeds, self.outputs, split)
        if hasattr(os, "fork"):
            from tailrace.parallel.forking import forked

            pool.run(forked(pool, split.shares), on_round)
        else:
            from tailrace.parallel.spawning import spawned

            pool.run(spawned(self, workers, split.shares), on_round)

    def _is_done(self) -> bool:
        is_full = bool(self.outputs) and all(
            collector.remaining == 0 for collector, _ in self.outputs
        )
        return is_full or self._is_stopped


def in_order(files: Sequence[Feed]) -> list[list[Feed]]:
    """Return groups of files to merge: tables with no time, all that have a time, then the rest."""
    files = sorted(files, key=lambda feed: not feed.is_table)
    groups = [[feed] for feed in files if feed.is_table and not feed.is_timed]
    groups += filter(None, [[feed for feed in files if feed.is_timed]])
    return groups + [[feed] for feed in files if not feed.is_table and not feed.is_timed]


def check_used(log: ProcessingLog, names: Iterable[str]) -> None:
    for name in names:
        if log.tally["dropped", name] >= log.tally["read", name] > 0:
            raise DataError(f"No record of {name} could be used.")
