"""`tailrace explain`."""

import os
from argparse import ArgumentParser, Namespace

from tailrace.backends.memory import MemoryBackend
from tailrace.cli.scripts import add_functions, add_variables, read_script, read_variables
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.driver.arguments import Arguments
from tailrace.engine.driver.driver import Driver
from tailrace.engine.engine import Engine
from tailrace.engine.scripts.runner import ScriptRunner
from tailrace.plan.explain import explain

EXAMPLES = """
tailrace explain peaks.sql
tailrace explain alerts.sql --define limit=75 --functions sensors.py
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("scripts", nargs="+", metavar="SCRIPT.sql")
    add_functions(parser)
    add_variables(parser)


def main(options: Namespace) -> int:
    engine = Engine(MemoryBackend(keeps_tables=False))
    for path in options.functions:
        engine.functions.load(path)
    runner = ScriptRunner(engine)
    runner.define(list(map(read_script, options.scripts)), read_variables(options.define))
    driver = Driver(engine, runner, Arguments([], [os.devnull] if runner.last else [], "jsonl"))
    graph, program = engine.graph, engine.dataflow.program
    for running in graph.queries.values():
        is_named = isinstance(running.sink, TopicNode)
        print(f"-- {running.id if is_named else 'Output'}\n{explain(running.query)}\n")
    for action, _ in driver.outputs.pulls:
        print(f"-- Pull query, run at the end\n{explain(action.query)}\n")
    sources = engine.catalog.sources.values()
    for topic in dict.fromkeys(source.topic for source in sources if not source.derived):
        layout = program.layout(topic)
        loop = program.row_loop(
            (layout, "naive" if layout.has_instant or layout.time_text else None)
        )
        fields = ", ".join(f"c{place} is {each.name!r}" for place, each in enumerate(layout.fields))
        print(f"# {loop.__name__} reads topic {topic!r}: {fields}")
    print(f"\n{program.source}")
    return 0
