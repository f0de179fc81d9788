"""`tailrace serve`."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tailrace.api.connection import Connection, connect
from tailrace.cli.config import add_config
from tailrace.cli.reports import report_skips
from tailrace.cli.scripts import (
    add_bindings,
    add_functions,
    add_max_memory,
    add_notify,
    add_variables,
    bind_targets,
    positive,
    read_connectors,
    read_script,
    read_variables,
)
from tailrace.connectors.registry import Registry
from tailrace.engine.driver.arguments import Arguments
from tailrace.engine.driver.driver import Driver
from tailrace.engine.scripts.runner import ScriptRunner
from tailrace.model.errors import Script, UsageError
from tailrace.server.credentials import read_credentials
from tailrace.server.settings import Limits, Settings

if TYPE_CHECKING:
    from starlette.routing import BaseRoute

_LIMITS = {
    "request_bytes": "a JSON request, and so its SQL",
    "record_bytes": "a line of an insert",
    "bulk_bytes": "the body of POST /topics/NAME",
    "queries": "queries open at once",
    "query_seconds": "the time that a pull query may take",
    "uploads": "inserts open at once",
}

EXAMPLES = """
tailrace serve
tailrace serve setup.sql --data plant/ --input 'readings=mqtt://localhost/plant/#'
tailrace serve --host 0.0.0.0 --credentials logins.txt --tls-cert cert.pem --tls-key key.pem
tailrace serve --kafka localhost:9092
tailrace serve --config tailrace.toml
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("scripts", nargs="*", metavar="SCRIPT.sql", help="run at every start")
    add_options(parser)


def add_options(parser: ArgumentParser) -> None:
    """Add all the options of `serve`, which `run` reads."""
    parser.add_argument(
        "--data", default="tailrace-data", metavar="DIR", help="default: ./%(default)s"
    )
    add_bindings(parser)
    add_functions(parser)
    add_variables(parser)
    add_server_options(parser)
    add = parser.add_argument_group("Kafka").add_argument
    add("--kafka", metavar="HOST:PORT", help="run on this cluster's topics")
    add("--kafka-properties", metavar="FILE", help="SASL, TLS and other settings of the clients")
    add("--schema-registry", metavar="URL", help="for AVRO, PROTOBUF and JSON_SR")
    add("--service-id", metavar="ID", help="servers with one id share the work; default: default")
    add("--workers", type=positive, default=1, metavar="N", help="cores for queries; default: 1")


def add_server_options(parser: ArgumentParser) -> None:
    """Add the options that `server_settings` reads, and the engine's memory limit and targets."""
    add_config(parser)
    add_max_memory(parser)
    add_notify(parser)
    defaults, add = Settings(), parser.add_argument_group("server").add_argument
    add("--host", default=defaults.host, help="default: %(default)s; others need credentials")
    add("--port", type=int, default=defaults.port, help="default: %(default)s; 0 picks a free one")
    add("--allow-host", action="append", default=[], metavar="NAME", help="a name of this server")
    add("--credentials", metavar="FILE", help="a user:password or a token on each line")
    add("--tls-cert", metavar="FILE", help="a PEM certificate, to serve HTTPS")
    add("--tls-key", metavar="FILE", help="its key")
    for name, what in _LIMITS.items():
        add(
            f"--max-{name.replace('_', '-')}",
            type=positive,
            default=getattr(defaults.limits, name),
            metavar="N",
            help=f"{what}; default: %(default)s",
        )


def server_settings(options: Namespace) -> Settings:
    return Settings(
        host=options.host,
        port=options.port,
        allowed_hosts=tuple(options.allow_host),
        credentials=read_credentials(options.credentials, os.environ),
        tls_cert=options.tls_cert,
        tls_key=options.tls_key,
        limits=Limits(**{name: getattr(options, f"max_{name}") for name in _LIMITS}),
    )


def main(options: Namespace) -> int:
    return run(options)


def run(
    options: Namespace, own_scripts: Sequence[Script] = (), routes: Sequence["BaseRoute"] = ()
) -> int:
    """Serve until a signal comes. An application's `own_scripts` run before the user's."""
    from tailrace.server.app import create_app  # These are slow to import, and --help needs none.
    from tailrace.server.hosting import serve

    settings, variables = server_settings(options), read_variables(options.define)
    scripts = [*own_scripts, *map(read_script, options.scripts)]
    connectors = read_connectors(options.connectors)
    with _on_kafka(options) if options.kafka else _on_folder(options) as db:
        report_skips(db.engine.log)
        for path in options.functions:
            db.engine.functions.load(path)
        bind_targets(db.engine, options.notify)
        # This comes first, so that scripts can read the processing log.
        app = create_app(db, settings, routes)
        runner = ScriptRunner(db.engine)
        runner.define(scripts, variables)
        if options.kafka:
            from tailrace.cli.serve_kafka import background_work

            arguments = _arguments(options, connectors)
            serve(app, alongside=background_work(db.engine, runner, options, arguments))
            return 0
        driver = server_driver(db, runner, options, connectors)
        serve(app, alongside=[driver])
    return 1 if driver.failures else 0


def server_driver(
    db: Connection, runner: ScriptRunner, options: Namespace, connectors: Registry
) -> Driver:
    """Return what runs a server's `--input` and `--output` while it is entered."""
    return Driver(db.engine, runner, _arguments(options, connectors), on_failure=_report)


def _arguments(options: Namespace, connectors: Registry) -> Arguments:
    named = ("config", "settings", "credentials", "tls_cert", "tls_key")
    files = [each for each in map(vars(options).get, named) if isinstance(each, str)]
    protected = [*options.scripts, *options.functions, *options.connectors, *files]
    return Arguments(options.input, options.output, None, protected, connectors)


def _on_folder(options: Namespace) -> Connection:
    if options.kafka_properties or options.schema_registry:
        raise UsageError("--kafka-properties and --schema-registry need --kafka HOST:PORT.")
    if options.workers > 1:
        raise UsageError("--workers needs --kafka HOST:PORT, as a data folder has one writer.")
    return connect(options.data, max_memory=options.max_memory)


def _on_kafka(options: Namespace) -> Connection:
    from tailrace.cli.serve_kafka import open_backend  # It needs the `kafka` extra.

    return Connection(open_backend(options))


def _report(error: Exception) -> None:
    print(f"An input or output has stopped. {error}", file=sys.stderr)
