"""`tailrace shell`."""

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing

from tailrace.cli.prompt.backend import Backend
from tailrace.cli.prompt.session import Session
from tailrace.cli.reports import remark
from tailrace.cli.scripts import (
    add_functions,
    add_max_memory,
    add_variables,
    read_script,
    read_variables,
)
from tailrace.model.errors import UsageError

EXAMPLES = """
tailrace shell
tailrace shell setup.sql --data plant/ --functions sensors.py
tailrace shell https://plant.example:8088 --credentials login.txt --ca-file ca.pem
echo 'SHOW STREAMS;' | tailrace shell http://localhost:8088
"""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="*", metavar="URL|SCRIPT.sql", help="a server, and scripts to run first")
    add("--data", metavar="DIR", help="without a server, keep everything here; default: in memory")
    add_max_memory(parser)
    add_functions(parser)
    add_variables(parser)
    add("--format", choices=["table", "jsonl"], help="default: a table on a terminal")
    add("--history", metavar="FILE", help="default: ~/.local/state/tailrace/history")
    add("--credentials", metavar="FILE", help="a user:password or a token for the server")
    add("--ca-file", metavar="FILE", help="PEM certificates to trust for HTTPS")


def main(options: Namespace) -> int:
    urls = list(filter(_is_url, options.sources))
    scripts = [read_script(path) for path in options.sources if path not in urls]
    variables = {name.upper(): value for name, value in read_variables(options.define).items()}
    backend = _remote(urls, options, variables) if urls else _embedded(options, variables)
    as_table = options.format == "table" if options.format else sys.stdout.isatty()
    with closing(backend), closing(Session(backend, as_table=as_table)) as session:
        is_typed = sys.stdin.isatty()
        if is_typed:
            remark(f"tailrace, {backend.place}. End a statement with ; or type HELP.")
        for script in backend.prepare(scripts, session.view):
            session.run(script)
        if is_typed:
            from tailrace.cli.prompt.editor import converse

            converse(session, options.history)
        else:
            session.run_pipe()
    return 0


def _is_url(text: str) -> bool:
    return not os.path.exists(text) and bool(re.search(r"://|:\d+/?$", text))


def _embedded(options: Namespace, variables: dict[str, str]) -> Backend:
    from tailrace.cli.prompt.embedded import Embedded

    if options.credentials or options.ca_file:
        raise UsageError("--credentials and --ca-file are for a server.", fix="Give its URL.")
    return Embedded(options.data, options.functions, variables, options.max_memory)


def _remote(urls: list[str], options: Namespace, variables: dict[str, str]) -> Backend:
    from tailrace.cli.prompt.endpoint import Endpoint
    from tailrace.cli.prompt.remote import Remote

    if len(urls) > 1:
        raise UsageError("A shell talks to one server.", fix="Give one URL.")
    if options.data or options.functions:
        fix = "Give them to `tailrace serve`, or leave out the URL."
        raise UsageError("A server has its own --data and --functions.", fix=fix)
    return Remote(Endpoint(urls[0], options.credentials, options.ca_file), variables)
