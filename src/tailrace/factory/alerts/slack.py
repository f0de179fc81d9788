"""An alert as a message for a Slack-compatible webhook."""

from tailrace.factory.alerts.alert import PAST, Alert

_LONGEST_VALUE = 200


def detail_of(alert: Alert) -> str:
    value = " ".join(str(alert.value).split())[:_LONGEST_VALUE]
    if alert.reason != "pipeline_status":
        return value
    age = "none has come yet" if alert.value is None else f"the last is {value} s old"
    return f"{alert.scope}; of infra_state messages, {age}"


def describe(alert: Alert) -> str:
    if alert.ended_at:
        times = f"It fired from {alert.raised_at} to {alert.ended_at}."
        return f"RESOLVED at {alert.factory_id}: {alert.reason}. {times}"
    detail = detail_of(alert)
    headline = f"{alert.severity.upper()} at {alert.factory_id}: {alert.reason} ({detail})."
    if alert.source_timestamp:
        mark = "PAST " if alert.scope == PAST else ""
        return f"{mark}{headline} It happened at {alert.source_timestamp}, and was delivered late."
    since = f" It has been firing since {alert.since}." if alert.since else ""
    score = "" if alert.score is None else f" Risk score {alert.score:g} of 100."
    return f"{headline}{score} Time {alert.raised_at}.{since}"
