"""Has a run's files wait at the start, to be merged by event time with its brokers' backlogs.

Otherwise the files would move stream time past what the brokers hold, which would then be late.
"""

from collections.abc import Callable, Sequence
from time import monotonic, sleep

from tailrace.connectors.backlogs import PATIENCE_SECONDS
from tailrace.connectors.protocols import POLL_SECONDS
from tailrace.engine.driver.readers import SourceReader
from tailrace.engine.driver.retries import Retries
from tailrace.engine.engine import Engine


def merge_with_backlogs(
    engine: Engine,
    reader: SourceReader,
    others: Sequence[SourceReader],
    is_stopping: Callable[[], bool],
    retries: Retries,
) -> None:
    """Return once the brokers have caught up. `reader` then reads what is left of its files."""
    files = reader.source.as_waiting()
    brokers = {it: at for it in others if (at := it.source.backlog) and at.may_be_old}
    for merge in filter(None, [it.find_merge() for it in brokers]):  # These wait for each other.
        brokers |= {it: at for it in merge.members if (at := it.source.backlog)}
    if files is None or not brokers:
        return
    try:
        with engine.lock:
            files.wait(waits=True)
        reader.read(is_stopping, retries, until=lambda: files.is_waiting)
        with engine.lock:
            for backlog in brokers.values():
                backlog.files = files  # This lets its reader start.
        started_ms, moved_at, reached = engine.clock(), monotonic(), [-1] * len(brokers)
        while not is_stopping() and monotonic() < moved_at + PATIENCE_SECONDS:
            if all(
                it.has_ended or at.has_caught_up or at.watermark_ms >= started_ms
                for it, at in brokers.items()
            ):
                return
            sleep(POLL_SECONDS)
            with engine.lock:  # A long merge inside one commit is not silence.
                if reached != (reached := [at.watermark_ms for at in brokers.values()]):
                    moved_at = monotonic()
    finally:
        with engine.lock:
            files.wait(waits=False)
            for backlog in brokers.values():
                backlog.files = None
