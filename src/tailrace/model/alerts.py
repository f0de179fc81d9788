"""The rows of alerts, as they are listed and sent, whichever rule gave them."""

from hashlib import blake2b
from typing import Any

from msgspec import Struct

SEVERITIES = ("info", "warning", "danger")  # The least severe comes first.


class AlertRow(Struct, frozen=True):
    """One change of an episode."""

    alert: str
    labels: dict[str, Any]  # The BY columns, which say what it is about.
    is_firing: bool
    since_ms: int
    changed_at_ms: int
    severity: str
    message: str
    is_past: bool = False
    notify: tuple[str, ...] = ()  # The names of those who are told. With none, all are.
    # Its stream's query and partition, and its offset there. A built-in alert has no stream.
    origin: tuple[str, int] | None = None

    @property
    def key(self) -> tuple[str, str]:
        """What has at most one live episode at a time."""
        return self.alert, repr(list(self.labels.values()))

    @property
    def key_text(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.labels.items())

    @property
    def episode_id(self) -> str:
        return digest(self.key, self.since_ms)

    @property
    def id(self) -> str:
        return digest(self.episode_id, self.is_firing, self.is_past, self.origin)

    def columns(self) -> dict[str, Any]:
        """Return it as its stream has it."""
        return {
            **self.labels,
            "STATE": "firing" if self.is_firing else "resolved",
            "SINCE": self.since_ms,
            "CHANGED_AT": self.changed_at_ms,
            "SEVERITY": self.severity,
            "MESSAGE": self.message,
            "PAST": self.is_past,
        }


def digest(*values: object) -> str:
    return blake2b(ascii(values).encode(), digest_size=12).hexdigest()
