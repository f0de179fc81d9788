"""Makes the sources and sinks of a run, each by the connector that its address calls for."""

from collections.abc import Callable

from tailrace.connectors import protocols
from tailrace.connectors.file.source import FileSource
from tailrace.connectors.protocols import Connector, Input, Output, Sink
from tailrace.dataflow.outputs import deletion_outputs
from tailrace.engine.driver.arguments import Arguments, input_of, output_of
from tailrace.engine.driver.refusals import Refusals
from tailrace.engine.engine import Engine
from tailrace.engine.scripts.hidden import behind
from tailrace.engine.scripts.runner import LastQuery
from tailrace.engine.tables import keep_table
from tailrace.model.errors import UsageError
from tailrace.plan.actions import PullQuery
from tailrace.plan.analysis import shown_columns
from tailrace.plan.steps import Query, scans


class Bindings:
    """The sources and sinks that the arguments name. None of them has been opened."""

    def __init__(
        self, engine: Engine, last: LastQuery, arguments: Arguments, is_ending: Callable[[], bool]
    ) -> None:
        self.sources = _sources(engine, arguments)
        self.is_live = any(source.is_live for source in self.sources)
        self.files = next((each for each in self.sources if isinstance(each, FileSource)), None)
        self.read = [*arguments.protected, *(name for each in self.sources for name in each.names)]
        self.read += (each.location for each in (self.files.files if self.files else ()))
        self.written: list[str] = []
        self.sinks: list[tuple[Query | PullQuery, Sink]] = []
        self.refusals: dict[Sink, Refusals] = {}
        self._engine, self._format, self._is_ending = engine, arguments.format, is_ending
        for binding in arguments.outputs:
            what, location = output_of(engine.catalog, binding, last)
            self.check_apart(location)
            connector = arguments.connectors.find(location, is_output=True)
            running = what.query if isinstance(what, PullQuery) else what
            refusals = Refusals(engine, scans(running.root)[0].source.name)
            sink = connector.sink(self._output(what, location, refusals))
            self.refusals[sink] = refusals
            self.sinks.append((what, sink))
            self.written.append(location)

    def check_apart(self, location: str) -> None:
        for source in self.sources:
            source.check_apart(location)

    def _output(self, what: Query | PullQuery, location: str, refusals: Refusals) -> Output:
        engine, is_pull = self._engine, isinstance(what, PullQuery)
        running = what.query if isinstance(what, PullQuery) else what
        query = running if is_pull else behind(engine, running)
        deletes = not is_pull and engine.graph.may_delete(query)
        return Output(
            location=location,
            format=self._format,
            query=query,
            is_pull=is_pull,
            source_name=refusals.source_name,
            columns=shown_columns(query),
            deletes=deletes,
            deletion=[each.name for each in deletion_outputs(query)] if deletes else [],
            context=engine.dataflow.context,
            on_written=refusals.note,
            is_resumed=engine.backend.is_durable and not is_pull,
            is_ending=self._is_ending,
            read=self.read,
            written=self.written.copy(),
        )


def _sources(engine: Engine, arguments: Arguments) -> list[protocols.Source]:
    inputs = [input_of(engine.catalog, binding) for binding in arguments.inputs]
    if [each.location for each in inputs].count("-") > 1:
        raise UsageError("Standard input can be read only once.")
    for each in inputs if arguments.follows else ():
        for node in engine.graph.on_topic(each.topic):
            if node.source.is_table and not node.source.window and node.table is None:
                keep_table(node, bounded=False)  # Its file is compared with it.
                engine.dataflow.changed()
    groups: dict[Connector, list[Input]] = {}
    for each in sorted(inputs, key=lambda each: "://" in each.location):  # Files are read first.
        bound = Input(each.topic, each.location, engine.backend.folder, arguments.follows)
        groups.setdefault(arguments.connectors.find(each.location), []).append(bound)
    sources = [
        source
        for connector, own in groups.items()
        for source in connector.sources(own, engine.dataflow, is_durable=engine.backend.is_durable)
    ]
    others = [each for each in sources if not each.is_lookup]
    if others and not (arguments.follows or any(each.is_live for each in others)):
        for source in sources:
            source.is_live = False
    return sources
