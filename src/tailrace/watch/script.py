"""The SQL script that `tailrace watch` runs before the user's own."""

from pathlib import Path

SCRIPT_NAME = "watch.sql"
DEFAULT_MAX_SIGNALS = 100_000

_FORMAT = "value_format = 'SIGNALS',"


def watch_sql(device_pattern: str | None = None, max_signals: int = DEFAULT_MAX_SIGNALS) -> str:
    """Return the script, with the command's options written into it."""
    text = Path(__file__).with_name(SCRIPT_NAME).read_text(encoding="utf-8")
    text = text.replace(f"max_series = {DEFAULT_MAX_SIGNALS}", f"max_series = {max_signals:d}")
    if device_pattern is None:
        return text
    quoted = device_pattern.replace("'", "''").replace("${", "$${")
    return text.replace(_FORMAT, f"{_FORMAT} device_pattern = '{quoted}',")
