"""SIGHUP makes `factory up` read its risk thresholds again."""

import signal
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from threading import Thread

from tailrace.factory.live.hub import Live
from tailrace.factory.settings import load_settings
from tailrace.model.errors import TailraceError


@contextmanager
def reloading_risk(options: Namespace, live: Live) -> Iterator[None]:
    requests = SimpleQueue[bool]()  # Its `put` is safe in a signal handler.

    def follow() -> None:
        while requests.get():
            _reload(options, live)

    before = signal.signal(signal.SIGHUP, lambda *_: requests.put(True))
    thread = Thread(target=follow, name="reload", daemon=True)
    thread.start()
    try:
        yield
    finally:
        signal.signal(signal.SIGHUP, before)
        requests.put(False)
        thread.join()


def _reload(options: Namespace, live: Live) -> None:
    try:
        settings = load_settings(options.parse_again()[1].settings)
        live.in_turn(lambda: live.pipeline.change_risk(settings))
    except TailraceError as error:
        message = f"The risk thresholds stay as they were. {error}"
    else:
        message = "The risk thresholds have been read again."
        names = settings.__struct_fields__
        if others := [it for it in names if getattr(settings, it) != getattr(live.settings, it)]:
            message += f" A change of {', '.join(others)} needs a restart."
    print(message, file=sys.stderr, flush=True)
