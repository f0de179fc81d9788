"""Whether clients are asking queries. If so, long work goes in short steps, to let them in."""

from math import inf
from time import monotonic

_HIGH_FOR_SECONDS = 10.0
_STEADY_FOR_SECONDS = 1.0


class Demand:
    _asked_at = -inf

    def note(self) -> None:
        self._asked_at = monotonic()

    @property
    def is_high(self) -> bool:
        """A query has been asked lately, so another is likely soon."""
        return monotonic() - self._asked_at < _HIGH_FOR_SECONDS

    def is_steady(self) -> bool:
        """Say whether one has only just been asked, which justifies costs that last."""
        return monotonic() - self._asked_at < _STEADY_FOR_SECONDS
