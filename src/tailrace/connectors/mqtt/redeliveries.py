"""Recognising a message that was taken in, but whose acknowledgement the broker never read.

After a reconnect, a broker sends such messages first, in their old order, with their old packet
ids and the DUP flag. But it also flags messages that it sent and we never took in, and it uses an
id again after 65,535 messages. So equal payloads can only be told apart by their position.

For example, 100,000 equal messages are committed, and the first one to come again has id 5. It is
either number 5 or number 65,540. To know which, we keep the position up to which the broker is
known to have read our acknowledgements, and acknowledge at most 32,768 messages past it. The first
match from that position on is then the right one, and each later message must match further on.

Commits are not held back in the same way. mosquitto 2.0.11 sends its whole queue whatever window
it was given, so its confirmation only arrives after all of those messages.
"""

from tailrace.connectors.mqtt.marks import Marks, mark
from tailrace.connectors.mqtt.wire import Message

MAX_UNCONFIRMED = 32_768


class Redeliveries:
    def __init__(self, marks: Marks) -> None:
        self._marks = marks
        self.begin(is_resumed=True)

    def begin(self, *, is_resumed: bool) -> None:
        """Start on the messages of a new connection."""
        if not is_resumed:
            self._marks.forget_before(self._marks.end)
        self.position = self._marks.start  # Where the broker's next message is expected.
        self._is_first = self._is_resending = True

    def sort(self, messages: list[Message]) -> tuple[list[Message], list[Message]]:
        """Return the new messages, which are remembered from now on, and the repeated ones."""
        if not (self._is_resending or any(message.is_redelivery for message in messages)):
            self._remember([mark(message) for message in messages if message.packet_id])
            return messages, []
        new: list[Message] = []
        repeated: list[Message] = []
        marks: list[int] = []
        recent: set[int] | None = None
        for message in messages:
            if not message.packet_id:
                new.append(message)
                continue
            own = mark(message)
            self._is_resending &= message.is_redelivery
            if self._is_resending or self._is_first:
                is_repeat = self._locate(own if message.is_redelivery else None)
            elif message.is_redelivery:  # Some brokers also retry while the connection lasts.
                recent = recent or {*self._marks.recent(), *marks}
                is_repeat = own in recent
            else:
                is_repeat = False
            (repeated if is_repeat else new).append(message)
            if not is_repeat:
                marks.append(own)
                if recent:
                    recent.add(own)
        self._remember(marks)
        return new, repeated

    def _locate(self, own: int | None) -> bool:
        """Move past this mark, or to the end if it is new. Return whether it was found."""
        found = None if own is None else self._marks.find(own, self.position)
        if self._is_first:  # The broker starts with the oldest message that it still holds.
            self._marks.forget_before(self._marks.end if found is None else found)
            self._is_first = False
        self.position = self._marks.end if found is None else found + 1
        return found is not None

    def _remember(self, marks: list[int]) -> None:
        if marks:
            self._marks.extend(marks)
            self.position = self._marks.end
