"""A notification: one or more rows of alerts, with a text for a person."""

from collections import Counter
from datetime import UTC, datetime

from msgspec import Struct

from tailrace.model.alerts import AlertRow, digest

_MOST_LINES = 20
_LONGEST_MESSAGE = 1000


class Notification(Struct, frozen=True):
    """Its rows have one severity, and are in the order in which they came."""

    rows: list[AlertRow]

    @property
    def id(self) -> str:
        """It is the same each time that the notification is sent."""
        ids = [row.id for row in self.rows]
        return ids[0] if len(ids) == 1 else digest(*ids)

    @property
    def title(self) -> str:
        if len(self.rows) == 1:
            return _heading(self.rows[0])
        counts = Counter(map(_heading, self.rows)).most_common(3)
        named = ", ".join(f"{heading} ({count})" for heading, count in counts)
        return f"{len(self.rows)} alerts: {named}"

    @property
    def text(self) -> str:
        return grouped_text(self.title, list(map(_line, self.rows)), list(map(_about, self.rows)))


def grouped_text(title: str, lines: list[str], names: list[str]) -> str:
    """Return one text for several alerts. Of those past the first few, it gives just the names."""
    if len(lines) == 1:
        return lines[0]
    others = f"And {len(lines) - _MOST_LINES} more: {'; '.join(names[_MOST_LINES:])}"
    return "\n".join(
        [title, *lines[:_MOST_LINES], *[_one_line(others)] * (len(lines) > _MOST_LINES)]
    )


def _heading(row: AlertRow) -> str:
    what = row.severity.upper() if row.is_firing else "RESOLVED"
    return _one_line(f"{'PAST ' * row.is_past}{what} {row.alert}")


def _about(row: AlertRow) -> str:
    return ", ".join(map(str, row.labels.values())) or row.alert


def _line(row: AlertRow) -> str:
    since, until = _moment(row.since_ms), _moment(row.changed_at_ms)
    when = f"since {since}" if row.is_firing else f"from {since} to {until}"
    late = "; the data came late" if row.is_past else ""
    return f"{_heading(row)}: {_one_line(row.message)} ({when}{late})"


def _one_line(text: str) -> str:
    """A device's text cannot start a line of its own, and so pass for another alert."""
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_MESSAGE else f"{line[:_LONGEST_MESSAGE]}..."


def _moment(time_ms: int) -> str:
    return f"{datetime.fromtimestamp(time_ms / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
