"""`tailrace explain`."""

import os
from argparse import ArgumentParser, Namespace

from tailrace.cli.scripts import add_functions, add_variables, read_script, read_variables
from tailrace.dataflow.graph import TopicNode
from tailrace.driver.job import Job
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
    job = Job()
    for path in options.functions:
        job.engine.functions.load(path)
    for path in options.scripts:
        job.load(read_script(path), read_variables(options.define))
    job.bind([], [os.devnull] if job.last else [], "jsonl")
    graph, program = job.engine.graph, job.engine.dataflow.program
    for running in graph.queries.values():
        is_named = isinstance(running.sink, TopicNode)
        print(f"-- {running.id if is_named else 'Output'}\n{explain(running.query)}\n")
    for action, _ in job.pulls:
        print(f"-- Pull query, run at the end\n{explain(action.query)}\n")
    sources = job.engine.catalog.sources.values()
    for topic in dict.fromkeys(source.topic for source in sources if not source.derived):
        layout = program.layout(topic)
        loop = program.row_loop(
            (layout, "naive" if layout.has_instant or layout.time_text else None)
        )
        fields = ", ".join(f"c{place} is {each.name!r}" for place, each in enumerate(layout.fields))
        print(f"# {loop.__name__} reads topic {topic!r}: {fields}")
    print(f"\n{program.source}")
    return 0
