"""Has worker processes read the last files of a run in memory, if that can be done and pays."""

import os
from collections.abc import Callable
from contextlib import suppress

from tailrace.connectors.file.sink import FileSink
from tailrace.engine.driver.driver import Driver
from tailrace.parallel.setup import RunSetup
from tailrace.parallel.splitting import plan_split

Progress = Callable[[int, int], None]  # It is told how many bytes of how many have been read.


class _Stopped(Exception):
    pass


def read_with_workers(
    driver: Driver, setup: RunSetup, workers: int | None, progress: Progress | None
) -> bool:
    """Return False if the driver has to read on by itself. Else the run is over."""
    engine, files, shares = driver.engine, driver.bindings.files, 1
    sinks = [sink for _, sink in driver.outputs.direct]
    if files is None or len(driver.bindings.sources) > 1 or driver.outputs.pulls:
        return False
    if not all(isinstance(sink, FileSink) and sink.file.writer.splittable for sink in sinks):
        return False

    def on_round() -> None:
        if driver.is_stopping():
            raise _Stopped
        if progress:
            done, total = files.progress()
            progress(min(total, shares * done), total)

    try:
        files.read_up_to_last_group(on_round)
    except _Stopped:
        return False
    if engine.dataflow.regenerations:  # Some state is on disk, which processes cannot share.
        return False
    if (split := plan_split(engine.dataflow, files.groups[0], workers)) is None:
        return False
    # These are imported late, so that a small run starts faster.
    from tailrace.parallel.workers import WorkerPool

    shares, is_forked = len(split.shares) + 1, hasattr(os, "fork")
    pool = WorkerPool(driver, files.groups[0], split, is_forked=is_forked)
    if is_forked:
        from tailrace.parallel.forking import forked

        processes = forked(pool.serve, split.shares)
    else:
        from tailrace.parallel.spawning import spawned

        processes = spawned(setup, workers, split.shares, logs_all=engine.log.on_skip is not None)
    with suppress(_Stopped):
        pool.run(processes, on_round)
        files.has_ended = True
    return True
