"""Tells equal readings from repeats, for a device that reports more often than its clock ticks.

A *run* is the records of one series that come one after another with the same time. A device that
sends 1, 1, 1, 5 in each second has runs of four, and none of those values is a repeat. Equal
records in a run are therefore kept if all of these hold:

- The series has had two different values at one time. A device that merely sends everything twice
  never has.
- The run began with a new record. One that is sent again, as in a backlog, does not.
- The run before it had several records, and was one tick away.
- It is not much longer than that run. A gateway may repeat its last reading without end.
"""

from tailrace.operators.state_store import StateStore

TICKS_MS = 1000, 60_000  # A spreadsheet often saves times without their seconds.


class CoarseClocks:
    def __init__(self, store: StateStore) -> None:
        # Only series with different values at one time are here. Each has its current run's time,
        # its length, the length that it may reach, and the newest time in that run's span.
        self.runs = store.map("runs", in_place=False)

    def keeps(
        self, series: object, time_ms: int, newest_ms: int, span: range, *, is_new: bool
    ) -> bool:
        """Say whether a record is kept. `is_new` says that no like of it was seen.

        `newest_ms` is the series' newest time in the record's span, before this record. A record
        that is later than that need not be shown here, as the next call learns of it from there.
        """
        if (run := self.runs.get(series)) is None:
            if is_new and time_ms == newest_ms:
                self.runs[series] = [time_ms, 2, 0, newest_ms]
            return is_new
        run_ms, length, most, known_ms = run
        if run_ms in span and newest_ms > known_ms:  # A later record has begun a run.
            run_ms, length, most = newest_ms, 1, _longest_run(length, newest_ms - run_ms)
        if time_ms != run_ms:
            length, most = 0, _longest_run(length, time_ms - run_ms) if is_new else 0
        self.runs[series] = [time_ms, length + 1, most, max(newest_ms, time_ms)]
        return is_new or length < most


def _longest_run(length_before: int, distance_ms: int) -> int:
    if length_before < 2 or abs(distance_ms) not in TICKS_MS:
        return 0
    return length_before + length_before // 4 + 1
