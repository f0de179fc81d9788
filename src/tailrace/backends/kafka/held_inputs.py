"""The progress of the holding steps in earlier stages: see `operators.progress`.

Such a stage's watermark is its progress. An idle sender is left out of the order in which rows are
released, but it may still hold rows. So it goes on limiting the stream time of this stage, and
thereby the watermark that later stages get.
"""

from collections.abc import Iterator

from tailrace.backends.kafka.input_channels import InputGate
from tailrace.backends.kafka.stages import Stage
from tailrace.operators.base import FOREVER, Context
from tailrace.operators.progress import HoldingStep, Progress
from tailrace.operators.state_store import StateStore
from tailrace.plan.analysis import idle_timeouts_ms


class HeldInputs:
    """Follows those inputs of one task whose rows an earlier step holds back."""

    def __init__(self, stage: Stage, gate: InputGate, context: Context, store: StateStore) -> None:
        self._gate, self._context = gate, context
        # Senders that read a source's partitions each have a stream time of their own.
        self._held = {
            side: each.holds_by_partition
            for side, each in enumerate(stage.inputs)
            if each.source.delay_ms
        }
        self._progress = Progress(context, store) if self._held else None
        if self._progress:
            self._progress.wait_for([_holding_step(stage, side) for side in self._held])

    @property
    def are_idle(self) -> bool:
        """Whether it has stopped waiting for all of them, because of an IDLE TIMEOUT."""
        return self._progress is not None and self._progress.live_cap_ms >= FOREVER

    def update(self) -> None:
        if self._progress is None:
            return
        for side, by_partition in self._held.items():
            channels = (each for each in self._gate.channels if each.side == side)
            times = [each.time_ms for each in channels if each.time_ms >= 0]
            self._progress.move(str(side), (min if by_partition else max)(times, default=0))
        self._progress.idle(self._context.steady_ms)

    def capped(self, watermark_ms: int) -> int:
        if self._progress is None:
            return watermark_ms
        return min(watermark_ms, self._progress.live_cap_ms)


def _holding_step(stage: Stage, side: int) -> HoldingStep:
    """Silence moves no watermark. So an earlier step is left out once its own timeout has acted."""
    earlier_ms = stage.inputs[side].idle_timeout_ms
    later_ms = min(_idle_timeouts_ms(stage), default=earlier_ms)
    return HoldingStep(str(side), timeout_ms=earlier_ms + later_ms or None)


def _idle_timeouts_ms(stage: Stage | None) -> Iterator[int]:
    while stage is not None:
        yield from idle_timeouts_ms(stage.query)
        stage = stage.target
