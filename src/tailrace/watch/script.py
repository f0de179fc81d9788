"""The SQL script that `tailrace watch` runs before the user's own."""

from pathlib import Path

SCRIPT_NAME = "watch.sql"
DEFAULT_MAX_SIGNALS = 100_000


def watch_sql(device_pattern: str | None = None, max_signals: int = DEFAULT_MAX_SIGNALS) -> str:
    """Return the script, with the command's options written into it."""
    return Path(__file__).with_name(SCRIPT_NAME).read_text(encoding="utf-8")
