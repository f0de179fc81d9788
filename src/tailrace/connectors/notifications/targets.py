"""Where notifications go: a webhook, or any other address that Apprise knows.

An address often holds a secret, so no error shows it.
"""

from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import time
from typing import Any, Protocol

from tailrace.connectors.http_client import HttpFailure, is_web_url, send
from tailrace.connectors.notifications.messages import Notification
from tailrace.formats.json_values import to_json
from tailrace.model.alerts import AlertRow
from tailrace.model.errors import UsageError

_TIMEOUT_SECONDS = 10
_WORTH_REPEATING = (408, 425, 429)  # Besides all from 500 on.
_REPLY_BYTES = 200
_LONGEST_WAIT_SECONDS = 86_400
_SLACK_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_SLACK_PLAIN = {
    "mrkdwn": False,
    "parse": "none",
    "link_names": False,
    "unfurl_links": False,
    "unfurl_media": False,
}


class NotDelivered(Exception):
    """`wait_seconds` is how long the target has asked to be left alone."""

    status: int | None = None  # Of a reply, if there was one,
    reply = ""  # and the start of its body.

    def __init__(self, cause: str, *, is_final: bool = False, wait_seconds: float = 0) -> None:
        super().__init__(cause)
        self.is_final, self.wait_seconds = is_final, wait_seconds


class Target(Protocol):
    def send(self, notification: Notification) -> None:
        """Return once it has been accepted, or raise NotDelivered."""


def target_of(name: str, url: str) -> Target:
    if not url.lower().startswith(("http:", "https:")):
        return _AppriseTarget(name, url)
    if not is_web_url(url):
        raise UsageError(f"The address of {name} is not a URL.", fix="Give http[s]://HOST/PATH.")
    return Webhook(url)


class Webhook:
    def __init__(self, url: str, timeout_seconds: float = _TIMEOUT_SECONDS) -> None:
        self._url, self._timeout_seconds = url, timeout_seconds

    def send(self, notification: Notification) -> None:
        rows = list(map(_fields, notification.rows))
        fields = rows[0] if len(rows) == 1 else {"id": notification.id, "alerts": rows}
        self.post(notification.id, {**fields, **slack_text(notification.text)})

    def post(self, notification_id: str, fields: Mapping[str, Any]) -> None:
        post_json(self._url, to_json(fields), notification_id, self._timeout_seconds, {})


def post_json(url: str, body: bytes, key: str, seconds: float, headers: Mapping[str, str]) -> None:
    """Return once it has been accepted, or raise NotDelivered. `key` is its Idempotency-Key."""
    headers = {"Content-Type": "application/json", "Idempotency-Key": key, **headers}
    try:
        reply = send("POST", url, body, headers, timeout_seconds=seconds, uses_proxy=True)
    except HttpFailure as failure:
        raise NotDelivered(f"It did not answer: {failure}.") from None
    with reply:
        if 200 <= reply.status < 300:
            return
        error = NotDelivered(
            f"It answered {reply.status}.",
            is_final=reply.status < 500 and reply.status not in _WORTH_REPEATING,
            wait_seconds=_wait_seconds(reply.headers.get("Retry-After", "").strip()),
        )
        error.status = reply.status
        with suppress(HttpFailure):
            text = reply.read(_REPLY_BYTES) if error.is_final else b""
            error.reply = " ".join(text.decode(errors="replace").split())
    raise error


def slack_text(text: str) -> dict[str, Any]:
    """Return the fields that have Slack, and those that follow it, show a text just as it is."""
    return {"text": text.translate(_SLACK_ESCAPES), **_SLACK_PLAIN}


def _fields(row: AlertRow) -> dict[str, Any]:
    return {**row.columns(), "alert": row.alert, "id": row.id, "episode": row.episode_id}


def _wait_seconds(retry_after: str) -> float:
    """Retry-After is a number of seconds or a date."""
    seconds = 0.0
    with suppress(ValueError):
        is_number = retry_after.isdecimal()
        seconds = (
            float(retry_after) if is_number else parsedate_to_datetime(retry_after).timestamp()
        )
        seconds -= 0 if is_number else time()
    return min(max(seconds, 0), _LONGEST_WAIT_SECONDS)


class _AppriseTarget:
    def __init__(self, name: str, url: str) -> None:
        try:
            from apprise import Apprise
        except ImportError:
            cause = f"The address of {name} is not http(s), so it needs Apprise."
            raise UsageError(cause, fix="Run: pip install 'apprise>=1.9'") from None
        self._apprise = Apprise()
        if not self._apprise.add(url):
            cause = f"Apprise cannot use the address of {name}."
            raise UsageError(cause, fix="Check it with: apprise --dry-run -vv -b test ADDRESS")

    def send(self, notification: Notification) -> None:
        """Apprise does not say whether a failure will last, so each one is tried again."""
        first = notification.rows[0]
        kind = {"danger": "failure"}.get(first.severity, first.severity)
        kind = kind if any(row.is_firing for row in notification.rows) else "success"
        body = f"{notification.text}\nid: {notification.id}"
        if not self._apprise.notify(body, notification.title, kind, body_format="text"):
            raise NotDelivered("The service did not take the message.")
