"""What stream time was at earlier readings of the clock.

Deduplication stores with each record only the stream time at which it came. That is enough to tell
its age by the clock: if stream time had passed it an hour ago, the record came over an hour ago.
"""

from tailrace.operators.base import FOREVER
from tailrace.operators.state_store import StateStore

# So a record is remembered for at most a sixteenth of the span too long.
_SAMPLES_PER_SPAN = 16


class Arrivals:
    """A few samples of (clock, stream time), oldest first, which reach back over a span."""

    def __init__(self, span_ms: int, store: StateStore) -> None:
        self.samples: tuple[tuple[int, int], ...] = ()
        self.set_span(span_ms)
        store.keep("arrivals", self, "samples")

    def set_span(self, span_ms: int) -> None:
        self._span_ms = span_ms
        self._step_ms = max(span_ms // _SAMPLES_PER_SPAN, 1)

    def note(self, now_ms: int, time_ms: int) -> None:
        """Be told how far stream time has come. Each step of the clock keeps its last sample."""
        samples = self.samples
        if samples:
            last_clock_ms, last_time_ms = samples[-1]
            if time_ms == last_time_ms:
                return
            now_ms = max(now_ms, last_clock_ms)  # The clock may have been set back.
            if now_ms // self._step_ms == last_clock_ms // self._step_ms:
                samples = samples[:-1]
        while len(samples) > 1 and samples[1][0] <= now_ms - self._span_ms:
            samples = samples[1:]
        self.samples = (*samples, (now_ms, time_ms))

    def old_before_ms(self, now_ms: int) -> int:
        """Records that came before this stream time did so at least the span ago."""
        before_ms = -FOREVER
        for clock_ms, time_ms in self.samples:
            if clock_ms > now_ms - self._span_ms:
                break
            before_ms = time_ms
        return before_ms
