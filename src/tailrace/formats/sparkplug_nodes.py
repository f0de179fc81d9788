"""Which Sparkplug nodes may have sent a birth that was not seen.

A node numbers its messages, and those of its devices, from 0 to 255 and round again. After a gap in
those numbers, its aliases may have changed, and so may values that it reports only on change.
"""

_MOST_NODES = 200_000


class Nodes:
    """It is not stored, so after a restart each node's first message follows a gap."""

    def __init__(self) -> None:
        self.unknown: set[str] = set()  # Each has used an alias that no birth has listed.
        self.with_gap: set[str] = set()
        self._next_numbers: dict[str, int] = {}

    def note(self, node: str, number: int | None, *, is_birth: bool) -> None:
        """Take the sequence number of a message from `group/node`, or from one of its devices."""
        if is_birth:
            self.unknown.discard(node)
            self.with_gap.discard(node)
        if number is None:
            return
        if (expected := self._next_numbers.get(node)) != number:
            if expected is None and len(self._next_numbers) >= _MOST_NODES:
                return
            if not is_birth:
                self.with_gap.add(node)
        self._next_numbers[node] = (number + 1) % 256
