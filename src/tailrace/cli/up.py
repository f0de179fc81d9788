"""`tailrace factory up`: the pipeline and the engine's server in one process."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing

from msgspec.structs import replace

from tailrace.api.connection import connect
from tailrace.cli.reloading import reloading_risk
from tailrace.cli.reports import report_skips
from tailrace.cli.scripts import bind_targets, read_connectors, read_script, read_variables
from tailrace.cli.serve import server_driver, server_settings
from tailrace.engine.scripts.runner import ScriptRunner
from tailrace.factory.dashboard.api import routes as dashboard_routes
from tailrace.factory.edge.generators import fleet
from tailrace.factory.live.episodes import SharedEpisodes
from tailrace.factory.live.hub import Live
from tailrace.factory.live.routes import intake_routes
from tailrace.factory.live.simulation import Simulation
from tailrace.factory.live.streams import Streams
from tailrace.factory.pipeline import Pipeline
from tailrace.factory.settings import load_settings
from tailrace.factory.stores.embedded import EmbeddedTable, open_embedded
from tailrace.factory.stores.interfaces import Stores
from tailrace.server.app import create_app
from tailrace.server.credentials import Credentials
from tailrace.server.hosting import serve
from tailrace.server.roles import Role


def up(options: Namespace, open_stores: AbstractContextManager[Stores]) -> int:
    settings, server = load_settings(options.settings), server_settings(options)
    if token := (settings.presign_shared_token or "").strip():
        server = replace(server, roles={Role.UPLOAD: Credentials(tokens=[token])})
    scripts, variables = list(map(read_script, options.scripts)), read_variables(options.define)
    connectors = read_connectors(options.connectors)
    with ExitStack() as stack:
        stores = local = stack.enter_context(open_stores)
        if not isinstance(stores.table, EmbeddedTable):
            local = stack.enter_context(closing(open_embedded(options.data)))
        db = stack.enter_context(connect(options.data, max_memory=options.max_memory))
        engine = db.engine
        report_skips(engine.log)
        for path in options.functions:
            engine.functions.load(path)
        bind_targets(engine, options.notify)
        streams = Streams(db, local)
        pipeline = Pipeline(stores, settings, tells_repeats=True, shares_fleet=bool(options.kafka))
        live = Live(pipeline, streams.record, health=db.health, is_awaited=streams.is_awaited)
        episodes = SharedEpisodes(db, live)
        routes = [*intake_routes(live), *dashboard_routes(live)]
        app = create_app(db, server, routes)
        runner = ScriptRunner(engine)
        runner.define(scripts, variables)
        # The driver is the last to stop, so that its outputs get the pipeline's last rows.
        driver = server_driver(db, runner, options, connectors)
        running: list[AbstractContextManager[object]] = [driver, streams.running()]
        running += [episodes.running(), live]
        if options.config or options.settings:
            running.append(reloading_risk(options, live))
        serve(app, alongside=[*running, *_inputs(options, live, local)])
    return 1 if driver.failures else 0


def _inputs(
    options: Namespace, live: Live, local: Stores
) -> Iterator[AbstractContextManager[object]]:
    if options.mqtt:
        from tailrace.factory.live.mqtt_input import mqtt_input
        from tailrace.mqtt import MqttAddress

        yield mqtt_input(live, MqttAddress.parse(options.mqtt), local, options.data)
    if options.kafka:
        from tailrace.factory.live.kafka_input import kafka_input
        from tailrace.kafka import KafkaAddress

        url = options.kafka if "://" in options.kafka else f"kafka://{options.kafka}"
        yield kafka_input(live, KafkaAddress.parse(url))
    if options.simulate:
        print("Simulating factory-a, factory-b and factory-c.", file=sys.stderr)
        simulation = Simulation(live, fleet())
        simulation.make_history()
        yield simulation.running()
