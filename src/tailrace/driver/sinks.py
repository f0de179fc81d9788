"""What an `--output` shows, and the file or topic that takes it."""

from tailrace.connectors.file.paths import Output, OutputFormat, open_output
from tailrace.connectors.locations import is_kafka, is_mqtt, shown
from tailrace.dataflow.graph import Graph
from tailrace.dataflow.outputs import deletion_outputs
from tailrace.driver.bindings import split_binding
from tailrace.engine.scripts.runner import LastQuery
from tailrace.model.errors import AnalysisError, UsageError
from tailrace.plan.actions import PullQuery
from tailrace.plan.analysis import result_columns
from tailrace.plan.builders import select_all
from tailrace.plan.catalog import Catalog
from tailrace.plan.steps import Query, scans


def output_binding(
    catalog: Catalog, binding: str, last: LastQuery
) -> tuple[Query | PullQuery, str]:
    source, location = split_binding(catalog, binding)
    what = source.name if source else last
    if isinstance(what, str):
        what = select_all(catalog.sources[what]) if what in catalog.sources else None
    if what is None:
        raise UsageError(f"The script has no query to write to {shown(location)}.")
    query = what.query if isinstance(what, PullQuery) else what
    for scan in scans(query.root):
        if scan.source.name not in catalog.sources:
            cause = f"{scan.source.name} is dropped before this query runs."
            raise AnalysisError(cause, span=query.span)
    return what, location


def open_sink(
    graph: Graph, what: Query | PullQuery, location: str, format_: OutputFormat | None
) -> Output:
    query = what.query if isinstance(what, PullQuery) else what
    deletes = not isinstance(what, PullQuery) and graph.may_delete(query)
    deletion = [each.name for each in deletion_outputs(query)] if deletes else []
    if is_kafka(location):
        from tailrace.driver.kafka_links import KafkaOutput

        return KafkaOutput(location, what, deletion, graph.context)
    if is_mqtt(location):
        from tailrace.connectors.mqtt.sink import MqttOutput

        return MqttOutput(location, result_columns(query), deletion, deletes=deletes)
    return open_output(location, format_, result_columns(query), deletion, deletes=deletes)
