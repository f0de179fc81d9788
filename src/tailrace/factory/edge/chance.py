"""Chance with no state: a seed and a key always give the same draws, in any order of asking."""

import struct
from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple, TypeVar

from tailrace.factory.contract.times import MINUTE_MS

T = TypeVar("T")

_WORDS = struct.Struct("<16I")


class Draws:
    """Up to sixteen uniform draws."""

    __slots__ = ("_words",)

    def __init__(self, seed: str, subject: str, number: int) -> None:
        digest = blake2b(f"{seed}/{subject}/{number}".encode()).digest()
        self._words = iter(_WORDS.unpack(digest))

    def share(self) -> float:
        return float(next(self._words) / 2**32)

    def between(self, low: float, high: float) -> float:
        return round(low + (high - low) * self.share(), 2)

    def around(self, baseline: float, jitter: float) -> float:
        return self.between(baseline - jitter, baseline + jitter)

    def choice(self, options: Sequence[T]) -> T:
        return options[int(self.share() * len(options))]


class Occurrence(NamedTuple):
    number: int
    start_ms: int
    draws: Draws


class Every(NamedTuple):
    """Something that recurs at uneven gaps.

    Each occurrence is a little after its own point of an even grid, so any one is found without
    those before it, and each gap is within the bounds.
    """

    subject: str
    least_minutes: int
    most_minutes: int

    def latest(self, seed: str, time_ms: int) -> Occurrence:
        period_ms = (self.least_minutes + self.most_minutes) * MINUTE_MS // 2
        slack_ms = (self.most_minutes - self.least_minutes) * MINUTE_MS // 2
        offset_ms = int(Draws(seed, self.subject, -1).share() * period_ms)
        number = (time_ms - offset_ms) // period_ms
        while True:
            draws = Draws(seed, self.subject, number)
            start_ms = offset_ms + number * period_ms + int(draws.share() * slack_ms)
            if start_ms <= time_ms:
                return Occurrence(number, start_ms, draws)
            number -= 1

    def during(self, seed: str, time_ms: int, held_ms: int) -> Occurrence | None:
        occurrence = self.latest(seed, time_ms)
        return occurrence if time_ms - occurrence.start_ms < held_ms else None
