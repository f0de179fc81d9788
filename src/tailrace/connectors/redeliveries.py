"""Knowing a message again that was taken in, but whose acknowledgement the broker never got.

Such a message is marked as a redelivery and keeps its packet id. Ids are used again after 65,535
messages, so only half as many are remembered. That is more than the window which the subscriber
asks for, because mosquitto 2.0.11 keeps to none once it has had an acknowledgement.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from zlib import crc32

from tailrace.connectors.mqtt.wire import Message

PAGES = 129
_PAGE_LENGTH = 256
_STEP = 8192  # The ring moves on this often, before ids that it holds can come round again.


class Redeliveries:
    """A ring of pages, so that a commit writes only those that have changed."""

    def __init__(self, count: int = 0, pages: Mapping[int, Sequence[int]] | None = None) -> None:
        self.count = count  # Of the messages that have ever been remembered.
        self._pages = {number: list(page) for number, page in (pages or {}).items()}
        self._changed: set[int] = set()

    def sort(self, messages: list[Message]) -> tuple[list[Message], list[Message]]:
        """Return the new messages, which are remembered from now on, and the repeated ones."""
        if not any(message.is_redelivery for message in messages):
            self._remember(messages)
            return messages, []
        new: list[Message] = []
        repeated: list[Message] = []
        for start in range(0, len(messages), _STEP):
            known, before = set(chain.from_iterable(self._pages.values())), len(new)
            for message in messages[start : start + _STEP]:
                mark = _mark(message)
                (repeated if message.is_redelivery and mark in known else new).append(message)
                known.add(mark)
            self._remember(new[before:])
        return new, repeated

    def changes(self) -> dict[int, list[int]]:
        changed, self._changed = self._changed, set()
        return {number: self._pages[number].copy() for number in changed}

    def _remember(self, messages: list[Message]) -> None:
        marks = [_mark(message) for message in messages if message.packet_id]
        while marks:
            turn, used = divmod(self.count, _PAGE_LENGTH)
            part, marks = marks[: _PAGE_LENGTH - used], marks[_PAGE_LENGTH - used :]
            number = turn % PAGES
            self._pages[number] = self._pages[number] + part if used else part
            self._changed.add(number)
            self.count += len(part)


def _mark(message: Message) -> int:
    return message.packet_id << 32 | crc32(message.payload, crc32(message.topic.encode()))
