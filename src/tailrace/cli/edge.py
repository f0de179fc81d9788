"""`tailrace edge`. The device may be small, so MQTT and TLS are imported only when used."""

import logging
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from math import inf
from threading import Event, Thread

import msgspec

from tailrace.cli.signals import on_stop_signals
from tailrace.factory.contract.times import system_clock
from tailrace.factory.edge.envelopes import Json
from tailrace.factory.edge.generators import SimulatedFactory, timeline
from tailrace.factory.edge.outbox import DEFAULT_ROOT, Outbox
from tailrace.factory.edge.producer import Producer
from tailrace.factory.edge.profiles import PROFILES, adjusted
from tailrace.factory.edge.settings import Settings
from tailrace.factory.edge.states import STATE_TYPES, Rhythm, StateSource
from tailrace.factory.edge.uploader import Uploader

log = logging.getLogger(__name__)

Action = Callable[[Namespace, Settings, Event], int]

EXAMPLES = """
tailrace edge simulate --hours 2 --print > messages.jsonl
tailrace edge simulate --factory factory-b --outbox outbox/
tailrace edge adapt --once --print
tailrace edge publish --outbox outbox/ --mqtt mqtt://localhost:1883
tailrace edge upload --snapshots snapshots/ --once
"""


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(name: str, run: Action, summary: str) -> ArgumentParser:
        more = "Further settings are AEGIS_ variables: see docs/edge.md."
        own = actions.add_parser(name, help=summary, description=summary, epilog=more)
        own.set_defaults(action=run)
        own.add_argument(
            "--outbox", metavar="DIR", help=f"default: AEGIS_OUTBOX_DIR, else {DEFAULT_ROOT}"
        )
        own.add_argument("--loop", dest="once", action="store_false", help="go on (the default)")
        own.set_defaults(once=False)
        return own

    add = action("publish", _publish, "Send the outbox's messages to a broker.").add_argument
    add("--mqtt", metavar="URL", help="mqtt[s]://HOST:PORT; default: the AEGIS_IOT_ settings")
    add("--once", action="store_true", help="try each waiting file once, then exit")

    simulate = action("simulate", _simulate, "Write a simulated factory's messages.")
    _add_state_options(simulate)
    add = simulate.add_argument
    add("--factory", metavar="ID", help="default: AEGIS_FACTORY_ID, else the profile's name")
    add("--profile", choices=list(PROFILES), help="default: the factory's own, else factory-b")
    add("--seed", type=int, default=0, help="default: %(default)s")
    add("--hours", type=hours, help="write this many past hours, then exit")

    summary = "Write a factory's messages from its InfluxDB, Prometheus and Kubernetes."
    _add_state_options(action("adapt", _adapt, summary))

    add = action("upload", _upload, "Upload images, and write a message for each.").add_argument
    add("--snapshots", metavar="DIR", help="default: AEGIS_SNAPSHOT_DIR")
    add("--once", action="store_true", help="scan once, then exit")


def _add_state_options(parser: ArgumentParser) -> None:
    add, types = parser.add_argument, [*STATE_TYPES, "both"]
    add("--once", nargs="?", const="both", choices=types, help="write one of a type, or of both")
    add("--print", action="store_true", help="write JSON Lines to standard output instead")


def hours(text: str) -> float:
    if not 0 < float(text) < inf:
        raise ValueError(text)
    return float(text)


def main(options: Namespace) -> int:
    logging.Formatter.converter = time.gmtime
    logging.basicConfig(
        level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%SZ"
    )
    with _stop_on_signals() as stop:
        return int(options.action(options, Settings(), stop))


@contextmanager
def _stop_on_signals() -> Iterator[Event]:
    stop = Event()

    def ask_to_stop(*_: object) -> None:
        Thread(target=stop.set).start()  # The interrupted code may hold the event's lock.

    with on_stop_signals(ask_to_stop):
        yield stop


def _publish(options: Namespace, settings: Settings, stop: Event) -> int:
    from tailrace.factory.edge.destination import Destination
    from tailrace.factory.edge.publisher import OutboxPublisher

    destination = Destination.from_settings(settings, options.mqtt)
    outbox = Outbox.from_settings(settings, options.outbox)
    log.info("Publishing %s to %s.", outbox.root, destination.address)
    with closing(OutboxPublisher(outbox, destination, stop)) as publisher:
        (publisher.drain if options.once else publisher.run)()
    counts = publisher.published, publisher.quarantined, len(publisher.kept)
    log.info("Published %d, quarantined %d, kept %d.", *counts)
    return 1 if options.once and publisher.kept else 0


def _simulate(options: Namespace, settings: Settings, stop: Event) -> int:
    factory_id = options.factory or settings.text("FACTORY_ID", options.profile or "factory-b")
    profile = PROFILES.get(options.profile or factory_id, PROFILES["factory-b"])
    if options.once:  # Whoever asks for one message gets one.
        profile = msgspec.structs.replace(profile, silences=None)
    factory = SimulatedFactory(
        factory_id,
        adjusted(profile, settings),
        options.seed,
        rhythm=Rhythm.from_settings(settings),
        input_module_type=settings.text("INPUT_MODULE_TYPE", "dummy"),
        instance_id=settings.instance_id("dummy-data-generator"),
    )
    if options.hours is None:
        return _produce(factory, options, settings, stop)
    write, end_ms = _writer(options, settings), system_clock()
    for _, message in timeline([factory], max(0, end_ms - int(options.hours * 3_600_000)), end_ms):
        if stop.is_set():
            break
        write(message)
    return 0


def _adapt(options: Namespace, settings: Settings, stop: Event) -> int:
    from tailrace.factory.edge.adapter import LAG_MS, Adapter

    return _produce(Adapter(settings), options, settings, stop, LAG_MS)


def _produce(
    source: StateSource, options: Namespace, settings: Settings, stop: Event, lag_ms: int = 0
) -> int:
    producer = Producer(source, _writer(options, settings))
    if not options.once:
        producer.run(stop, lag_ms)
        return 0
    for source_type in STATE_TYPES if options.once == "both" else [options.once]:
        producer.produce(source_type, system_clock() // 1000 * 1000)
    return 1 if producer.lost else 0


def _writer(options: Namespace, settings: Settings) -> Callable[[Json], object]:
    return _print if options.print else Outbox.from_settings(settings, options.outbox).write


def _print(message: Json) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
    sys.stdout.buffer.flush()


def _upload(options: Namespace, settings: Settings, stop: Event) -> int:
    outbox = Outbox.from_settings(settings, options.outbox)
    uploader = Uploader(outbox, settings, stop, options.snapshots)
    (uploader.scan if options.once else uploader.run)()
    log.info("Uploaded %d image(s), with %d failure(s).", uploader.uploaded, uploader.failed)
    return 1 if options.once and uploader.failed else 0
