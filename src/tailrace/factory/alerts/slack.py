"""An alert as a message for a Slack-compatible webhook."""

from typing import Any

from tailrace.factory.alerts.alert import PAST, Alert

_LONGEST_VALUE = 200
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def slack_message(alert: Alert) -> dict[str, Any]:
    """Devices choose the factory's id and the value, so all markup is off and links are escaped."""
    return {
        "text": describe(alert).translate(_ESCAPES),
        "mrkdwn": False,
        "parse": "none",
        "link_names": False,
        "unfurl_links": False,
        "unfurl_media": False,
    }


def describe(alert: Alert) -> str:
    value = " ".join(str(alert.value).split())[:_LONGEST_VALUE]
    if alert.reason == "pipeline_status":
        age = "none has come yet" if alert.value is None else f"the last is {value} s old"
        detail = f"{alert.scope}; of infra_state messages, {age}"
    else:
        detail = value
    headline = f"{alert.severity.upper()} at {alert.factory_id}: {alert.reason} ({detail})."
    if alert.source_timestamp:
        mark = "PAST " if alert.scope == PAST else ""
        return f"{mark}{headline} It happened at {alert.source_timestamp}, and was delivered late."
    since = f" It has been firing since {alert.since}." if alert.since else ""
    score = "" if alert.score is None else f" Risk score {alert.score:g} of 100."
    return f"{headline}{score} Time {alert.raised_at}.{since}"
