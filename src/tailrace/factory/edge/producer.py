"""Running a source of states on the clock. A failure is logged, and the next turn still comes."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from tailrace import TailraceError
from tailrace.factory.contract.times import Clock, format_time, system_clock
from tailrace.factory.edge.envelopes import Json
from tailrace.factory.edge.states import STATE_TYPES, StateSource, state_of

log = logging.getLogger(__name__)


class Producer:
    def __init__(self, source: StateSource, write: Callable[[Json], object]) -> None:
        self.lost = 0
        self._source, self._write = source, write
        self._last_write: Json = {}

    def produce(self, source_type: str, time_ms: int) -> None:
        try:
            if message := state_of(self._source, source_type, time_ms):
                self._spool(message)
        except BrokenPipeError:
            raise
        except (TailraceError, OSError) as error:
            self.lost += 1
            when, why = format_time(time_ms), " ".join(str(error).splitlines())
            log.error("No %s for %s (%d lost so far): %s", source_type, when, self.lost, why)

    def run(self, stop: Event, lag_ms: int = 0, clock: Clock = system_clock) -> None:
        """Produce each type at the multiples of its interval, `lag_ms` after they pass.

        Each type has a thread, so that a slow cluster never delays a sensor's reading.
        """
        with ThreadPoolExecutor(len(STATE_TYPES)) as threads:
            loops = [
                threads.submit(self._repeat, source_type, stop, lambda: clock() - lag_ms)
                for source_type in STATE_TYPES
            ]
        for loop in loops:
            loop.result()

    def _repeat(self, source_type: str, stop: Event, clock: Clock) -> None:
        interval_ms = self._source.rhythm.interval_ms(source_type)
        done = None
        try:
            while not stop.is_set():
                # Asked anew each turn: a device with no battery sets its clock after it starts.
                turn, past_ms = divmod(clock(), interval_ms)
                if turn == done:
                    stop.wait((interval_ms - past_ms) / 1000)
                    continue
                if done is not None and turn > done + 1:
                    log.warning("Missed %d turn(s) of %s.", turn - done - 1, source_type)
                self.produce(source_type, turn * interval_ms)
                done = turn
        finally:
            stop.set()

    def _spool(self, message: Json) -> None:
        if message["source_type"] == "infra_state":
            message["payload"]["heartbeat"] |= self._last_write
        try:
            self._write(message)
        except BaseException:
            self._last_write = self._last_write | {"last_spool_write_status": "failed"}
            raise
        at = format_time(system_clock())
        self._last_write = {"last_spool_write_status": "success", "last_spool_write_at": at}
