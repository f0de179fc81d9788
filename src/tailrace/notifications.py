"""What an application needs to tell people of its own alerts, by the same rules as the engine."""

from tailrace.connectors.notifications.messages import grouped_text
from tailrace.connectors.notifications.pacing import Pace, retry_seconds
from tailrace.connectors.notifications.targets import NotDelivered, Webhook, slack_text
from tailrace.model.alerts import SEVERITIES, AlertRow, digest

__all__ = [
    "SEVERITIES",
    "AlertRow",
    "NotDelivered",
    "Pace",
    "Webhook",
    "digest",
    "grouped_text",
    "retry_seconds",
    "slack_text",
]
