"""How far a reader has come in the logs of a data folder."""

from msgspec import Struct

from tailrace.backends.local.topics import TopicLog
from tailrace.state.logs import Logs


class Offset(Struct):
    blocks: dict[int, int]  # For each log, the last block that was read.
    start_ms: int = 0  # A stream's records before this time are passed over in its history.
    hidden_through: int = 0  # Up to this block, rows only build up state.
    history_through: int = 0  # The last block that there was when the reader began.


def offset_at(logs: Logs, topics: list[TopicLog], start_ms: int | None, *, tables: bool) -> Offset:
    """Return where a new reader starts: at a time, or at the end; with `tables`, those whole."""
    blocks, last = {}, logs.last_id()
    for log in topics:
        if log.source.is_table and (tables or start_ms is not None):
            blocks[log.id] = log.cut_through
        else:
            blocks[log.id] = last if start_ms is None else logs.position_before(log.id, start_ms)
    return Offset(blocks, start_ms or 0, history_through=last)
