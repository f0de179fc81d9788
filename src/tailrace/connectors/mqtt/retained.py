"""Recognising a retained message that has been taken in before.

A broker sends a topic's retained message at each new subscription, and under MQTT 3.1.1 at each
repeated one. Only those copies have the retain flag: the same message had none when it was sent
live. So for each topic we keep a digest of its last message, and of its last flagged one.
"""

import struct
from collections.abc import Iterable
from hashlib import blake2b

from tailrace.connectors.mqtt.marks import Offsets, ReadOffset, checksum
from tailrace.connectors.mqtt.wire import Message

_MAX_TOPICS = 131_072  # Past that, a new topic takes the slot of the one that was first seen.
_PAGE_LENGTH = 64
_SLOT = struct.Struct("<8s8s8s")  # Digests of the topic, and of the two payloads.
_PAYLOAD = struct.Struct("<8s")
_DIGEST_BYTES = 8
_PAGE_BYTES = _PAGE_LENGTH * _SLOT.size


class Retained:
    def __init__(self, read: ReadOffset) -> None:
        self._count: int = read(("topics",)) or 0  # Of the topics that were ever given a slot.
        pages = range(-(-min(self._count, _MAX_TOPICS) // _PAGE_LENGTH))
        self._slots = bytearray().join(read(("topics", number)) for number in pages)
        self._offsets = {
            digest: number * _SLOT.size
            for number, (digest, _, _) in enumerate(_SLOT.iter_unpack(self._slots))
        }
        self._changed_pages: set[int] = set()

    def note(self, messages: list[Message]) -> None:
        """Remember messages of which none has the retain flag."""
        for message in {message.topic: message for message in messages}.values():
            self._set_last(_digest(message.topic.encode()), _digest(message.payload))

    def sort(
        self, messages: list[Message], delivered: Iterable[int]
    ) -> tuple[list[Message], list[Message]]:
        """Return the new messages and the repeated ones.

        `delivered` has checksums of earlier messages that a flagged one may also repeat.
        """
        new: list[Message] = []
        repeated: list[Message] = []
        known = set(delivered)
        for message in messages:
            digest, own = _digest(message.topic.encode()), _digest(message.payload)
            if not message.is_retained:
                self._set_last(digest, own)
                known.add(checksum(message))
                new.append(message)
                continue
            offset = self._offsets.get(digest)
            stored = () if offset is None else _SLOT.unpack_from(self._slots, offset)[1:]
            is_repeat = own in stored or (message.packet_id != 0 and checksum(message) in known)
            (repeated if is_repeat else new).append(message)
            offset = self._set_last(digest, stored[0] if stored and is_repeat else own)
            _PAYLOAD.pack_into(self._slots, offset + 2 * _DIGEST_BYTES, own)
        return new, repeated

    def take_offsets(self) -> Offsets:
        offsets: Offsets = {("topics",): self._count} if self._changed_pages else {}
        for number in self._changed_pages:
            start = number * _PAGE_BYTES
            offsets["topics", number] = bytes(self._slots[start : start + _PAGE_BYTES])
        self._changed_pages.clear()
        return offsets

    def _set_last(self, digest: bytes, own: bytes) -> int:
        """Store the digest of a topic's last payload, and return the offset of its slot."""
        offset = self._offsets.get(digest)
        if offset is None:
            offset = self._count % _MAX_TOPICS * _SLOT.size
            self._count += 1
            self._offsets.pop(bytes(self._slots[offset : offset + _DIGEST_BYTES]), None)
            self._offsets[digest] = offset
            self._slots[offset : offset + _SLOT.size] = _SLOT.pack(digest, own, b"")
        else:
            _PAYLOAD.pack_into(self._slots, offset + _DIGEST_BYTES, own)
        self._changed_pages.add(offset // _PAGE_BYTES)
        return offset


def _digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=_DIGEST_BYTES).digest()
