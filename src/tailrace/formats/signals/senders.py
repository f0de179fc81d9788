"""What a topic's name says about its messages. It is worked out once for each topic."""

from msgspec import Struct

from tailrace.formats.signals.devices import DevicePattern
from tailrace.formats.signals.readings import MOST_NAME_LENGTH
from tailrace.formats.signals.statuses import STATUS_LEVELS, why_ignored

_MOST_TOPICS = 200_000


class Sender(Struct, gc=False):
    topic: str
    device: str  # Of a JSON object,
    prefix: str  # and what its signals start with.
    parent: str  # The device of a bare value,
    signal: str  # and its signal.
    status: str | None = None  # The last level, if it may carry a last will.
    is_sparkplug: bool = False
    refusal: str | None = None


class Senders(dict[str, Sender]):
    def __init__(self, pattern: DevicePattern | None) -> None:
        self._pattern = pattern

    def __missing__(self, topic: str) -> Sender:
        if len(topic) > MOST_NAME_LENGTH:
            raise ValueError(f"Its topic has over {MOST_NAME_LENGTH} characters.")
        if len(self) >= _MOST_TOPICS:
            self.clear()
        parent, _, last = topic.rpartition("/")
        sender = self[topic] = Sender(topic, topic, "", parent or topic, last)
        sender.status = last.lower() if parent and last.lower() in STATUS_LEVELS else None
        sender.is_sparkplug = topic.startswith("spBv1.0/") and not topic.startswith(
            "spBv1.0/STATE/"
        )
        sender.refusal = why_ignored(topic)
        if self._pattern and (named := self._pattern.name(topic.split("/"), {})):
            sender.device, sender.prefix = named
            sender.parent, sender.signal = named[0], named[1][:-1] or last
        return sender
