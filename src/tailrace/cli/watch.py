"""`tailrace watch`: `serve`, with the script and the pages of `tailrace.watch`."""

from argparse import ArgumentParser, Namespace

from tailrace.cli import serve
from tailrace.cli.scripts import positive
from tailrace.model.errors import Script, UsageError
from tailrace.watch.script import DEFAULT_MAX_SIGNALS, SCRIPT_NAME, watch_sql

EXAMPLES = """
tailrace watch 'mqtt://localhost/plant/#'
tailrace watch export.csv
tailrace watch 'mqtt://localhost/plant/#' alerts.sql --notify oncall=https://example.com/hook
tailrace watch --print-sql
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "scripts",
        nargs="*",
        metavar="SOURCE",
        help="mqtt://HOST/TOPIC, a file or a glob; one that ends in .sql is a script of your own",
    )
    add = parser.add_argument
    add("--print-sql", action="store_true", help="show the script that it runs, and exit")
    add("--device", metavar="PATTERN", help="how a device is named, as in '{2}/{serial}'")
    add(
        "--max-signals",
        type=positive,
        default=DEFAULT_MAX_SIGNALS,
        metavar="N",
        help="new signals past this are refused; default: %(default)s",
    )
    serve.add_options(parser)


def main(options: Namespace) -> int:
    sql = watch_sql(options.device, options.max_signals)
    if options.print_sql:
        print(sql, end="")
        return 0
    if options.kafka:
        fix = "Leave out --kafka, and name the topic as a source: kafka://HOST:PORT/TOPIC."
        raise UsageError("`tailrace watch` keeps its history in a data folder.", fix=fix)
    named = options.scripts
    options.scripts = [each for each in named if _is_script(each)]
    options.input += [f"signals={each}" for each in named if not _is_script(each)]
    from tailrace.watch.pages import routes  # It is slow to import, and --help does not need it.

    return serve.run(options, [Script(SCRIPT_NAME, sql)], routes())


def _is_script(argument: str) -> bool:
    return argument.lower().endswith(".sql") and "://" not in argument
