"""The tail of a log: its newest blocks, which may still be merged.

When the tail is large enough for a full block, it becomes one, and a new tail starts. Before that,
every 64 blocks of rows are merged too, so that small commits soon take little room. They take with
them the merged blocks before them that are not much larger. So a tail has few blocks, and a record
is encoded only a few times.
"""

from tailrace.state.blocks.outlines import Outline

FULL_ENTRIES = 32_768  # Of records and segments together.
FULL_BYTES = 4 * 2**20  # Before compression.
MOST_ROW_BLOCKS = 64
# While queries wait, so many records make a block. Merging a full one would hold them up too long.
HURRIED_RECORDS = 4096
FEWEST_ENTRIES, _FEWEST_BYTES = 64, 2**16  # Less would hardly get smaller as columns.

_RATIO = 2


class Tail:
    """Says which blocks are to be merged. It reads and writes nothing."""

    def __init__(self) -> None:
        self.blocks: list[Outline] = []
        self.row_blocks = self._entries = self._raw_size = 0

    def add(self, block: Outline) -> None:
        self.blocks.append(block)
        self.row_blocks += not block.is_merged
        self._entries += block.count + block.segments
        self._raw_size += block.raw_size

    def keep(self, blocks: list[Outline]) -> None:
        """Have only these blocks."""
        self.blocks = []
        self.row_blocks = self._entries = self._raw_size = 0
        for block in blocks:
            self.add(block)

    @property
    def row_records(self) -> int:
        return sum(block.count for block in self.blocks if not block.is_merged)

    def is_full(self, most_bytes: int) -> bool:
        return self._entries >= FULL_ENTRIES or self._raw_size >= min(most_bytes, FULL_BYTES)

    def is_worth_merging(self) -> bool:
        is_merged = len(self.blocks) == 1 and not self.row_blocks
        return not is_merged and (
            self._entries >= FEWEST_ENTRIES or self._raw_size >= _FEWEST_BYTES
        )

    def ends_before(self, run: int, appended_ms: int, span_ms: int) -> bool:
        """Say whether a new segment cannot be in one block with those that are here."""
        first = self.blocks[0] if self.blocks else None
        return first is not None and (run != first.run or appended_ms - first.began_ms > span_ms)

    def youngest(self) -> list[Outline]:
        """Return the blocks of rows, and before them the merged ones that should go with them."""
        start, taken = len(self.blocks), 0
        for block in reversed(self.blocks):
            if block.is_merged and block.count + block.segments > _RATIO * taken:
                break
            start, taken = start - 1, taken + block.count + block.segments
        return self.blocks[start:]
