"""What a run says on standard error, and the file that `--log` names."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING, NoReturn, Self

from msgspec import json

from tailrace.connectors.file.overwriting import check_content, check_suffix, is_file
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.model.errors import DataError, UsageError
from tailrace.model.records import Skip

if TYPE_CHECKING:
    from tqdm import tqdm

_EXAMPLE_WIDTH = 200
_PROGRESS_AFTER_SECONDS = 1.0
_PROGRESS_EVERY_SECONDS = 0.1


def report_skips(log: ProcessingLog) -> None:
    """Have the first few entries, and all warnings, shown as they happen."""
    log.on_example = show_skip
    log.on_warning = lambda message: remark(f"warning: {message}")


def report_counts(log: ProcessingLog, path: str | None) -> None:
    skipped = {reason: count for (what, reason), count in log.tally.items() if what == "skipped"}
    parts = []
    if skipped:
        total = sum(skipped.values()) - log.tally["again", ""]
        reasons = ", ".join(f"{count} {reason}" for reason, count in sorted(skipped.items()))
        parts.append(f"Skipped {total} record{'s' * (total > 1)}: {reasons}.")
    if nulled := log.tally["nulled", "bad"]:
        parts.append(
            f"A missing value, NaN or infinity was read as NULL {nulled} time{'s' * (nulled > 1)}."
        )
    if failed := log.tally["failed", "bad"] - nulled:
        parts.append(f"An expression failed {failed} time{'s' * (failed > 1)}.")
    if old := log.tally["failed", "old"]:
        times = f"{old} time{'s' * (old > 1)}"
        parts.append(f"A record was kept, but too old for a LAG or a table's versions, {times}.")
    if ahead := log.tally["failed", "ahead"]:
        times = f"{ahead} time{'s' * (ahead > 1)}"
        parts.append(f"A record was kept, but ahead of the clock for a LAG or an OVER, {times}.")
    if parts:
        where = f"All are in {path}." if path else "--log FILE would list them all."
        print(*parts, where, file=sys.stderr)


@contextmanager
def write_log(
    log: ProcessingLog, path: str, early: Sequence[Skip] = (), *, appends: bool = False
) -> Iterator[None]:
    def write(entry: Skip) -> None:
        file.write(json.encode(entry) + b"\n")

    try:
        _check_log(path)
        file = open(path, "ab" if appends else "wb", buffering=0)  # noqa: SIM115
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror}.") from None
    with file:
        for entry in early:
            write(entry)
        log.on_skip = write
        yield


def _check_log(path: str) -> None:
    if not is_file(path):
        return
    if path.lower().endswith((".csv", ".tsv", ".gz")):
        cause = f"{path} is named as another format than the log's, which is plain JSON Lines."
        raise UsageError(cause, fix="End its name in .jsonl.")
    check_suffix(path, "JSON Lines")
    check_content(path, "a log of skipped records")


def show_skip(entry: Skip) -> None:
    place = f"{entry.position}: " if entry.position else ""
    print(printable(f"{place}{entry.reason}: {entry.message}"), file=sys.stderr)
    if entry.record:
        cut = "..." * (len(entry.record) > _EXAMPLE_WIDTH)
        print(f"  {printable(entry.record[:_EXAMPLE_WIDTH])}{cut}", file=sys.stderr)


def remark(text: object) -> None:
    """Say something on standard error, which leaves standard output to rows."""
    sys.stderr.write("".join(f"{printable(line)}\n" for line in str(text).split("\n")))
    sys.stderr.flush()


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


class ProgressBar:
    """Appears once a run has lasted a second."""

    def __init__(self) -> None:
        self._next_at = monotonic() + _PROGRESS_AFTER_SECONDS
        self._bar: tqdm[NoReturn] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def __call__(self, done: int, total: int) -> None:
        if monotonic() >= self._next_at:
            self._next_at = monotonic() + _PROGRESS_EVERY_SECONDS
            if self._bar is None:
                self._bar = _start_bar(done)
            self._bar.n, self._bar.total = done, total
            self._bar.refresh()


def _start_bar(done: int) -> "tqdm[NoReturn]":
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # Its thread would be in the way of a fork.
    # With the size left to it, it draws nothing on a terminal that reports none.
    return tqdm(
        desc="Reading", initial=done, unit="B", unit_scale=True, leave=False, ncols=72, nrows=9
    )
