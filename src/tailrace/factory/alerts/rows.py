"""The factory's alerts as rows of the engine's alert FACTORY."""

from tailrace.factory.alerts.alert import PAST, Alert
from tailrace.factory.alerts.slack import detail_of
from tailrace.factory.contract.times import parse_time
from tailrace.notifications import AlertRow

NAME, LABELS = "FACTORY", ("FACTORY_ID", "REASON", "LEVEL")


def row_of(alert: Alert) -> AlertRow:
    """Return the row that says an alert's episode fires, or that it has ended."""
    since_ms = parse_time(alert.source_timestamp or alert.since or alert.raised_at)
    return AlertRow(
        NAME,
        dict(zip(LABELS, (alert.factory_id, alert.reason, alert.severity), strict=True)),
        alert.ended_at is None,
        since_ms,
        parse_time(alert.ended_at) if alert.ended_at else since_ms,
        alert.severity,
        f"{alert.factory_id}: {alert.reason.replace('_', ' ')} ({detail_of(alert)})",
        alert.scope == PAST,
    )
