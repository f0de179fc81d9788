"""What a WINDOW clause says. The rules that act on it are in `operators`."""

from typing import Literal

from msgspec import Struct

DAY_MS = 86_400_000

WindowKind = Literal["TUMBLING", "HOPPING", "SESSION", "SLIDING"]


class Window(Struct, frozen=True, kw_only=True):
    """An option that is None was not written."""

    kind: WindowKind
    size_ms: int  # For a session, the gap.
    advance_ms: int  # Equal to the size, unless hopping.
    grace_ms: int | None = None
    retention_ms: int | None = None
    idle_timeout_ms: int | None = None
    fill_for_ms: int | None = None  # FILL EMPTY with no FOR is a day.
    time_per_key: bool = False
    timezone: str | None = None
    offset_ms: int = 0
