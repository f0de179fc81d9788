"""Processed objects kept many to an S3 object, since S3 charges by the PUT.

They wait in an SQS queue, which hands them back a few minutes' worth at a time. A batch is gzipped
JSON Lines of `{key, object}`, from one folder of `processed/`, in the same folder of
`processed_batch/`. Readers find an object under its own key in either layout.
"""

import gzip
import zlib
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from heapq import merge
from itertools import groupby
from operator import itemgetter

from boto3 import Session
from msgspec import MsgspecError, Raw, Struct, json

from tailrace import DataError
from tailrace.factory.aws.clients import connect, explained
from tailrace.factory.aws.objects import S3Objects

_SINGLE, _BATCHED = "processed/", "processed_batch/"
_LONGEST_MESSAGE = 256 * 1024


class _Line(Struct):
    key: str
    object: Raw


_LINES = json.Decoder(_Line)


class BothLayouts:
    """A bucket whose batches read as the objects in them. Given a queue, it writes batches too."""

    def __init__(self, stored: S3Objects, session: Session, queue_url: str | None = None) -> None:
        self.stored, self.bucket, self.presign = stored, stored.bucket, stored.presign
        self.queue_url = queue_url
        self._sqs = connect("sqs", session) if queue_url else None

    def get(self, key: str) -> bytes | None:
        body = self.stored.get(key)
        return dict(self._batched(key)).get(key) if body is None else body

    def keys(self, prefix: str) -> Iterator[str]:
        batched = (key for key, _ in self._batched(prefix))
        return (key for key, _ in groupby(merge(self._single(prefix), batched)))

    def scan(self, prefix: str) -> Iterator[tuple[str, bytes]]:
        single = self.stored.with_bodies(self._single(prefix))
        found = merge(single, self._batched(prefix), key=itemgetter(0))
        return (next(same) for _, same in groupby(found, itemgetter(0)))

    def put(self, objects: Mapping[str, bytes]) -> None:
        queued = {key: body for key, body in objects.items() if key.startswith(_SINGLE)}
        if self._sqs and queued and len(message := b64encode(_pack(queued))) <= _LONGEST_MESSAGE:
            with explained(f"The queue {self.queue_url}"):
                self._sqs.send_message(QueueUrl=self.queue_url, MessageBody=message.decode())
            objects = {key: body for key, body in objects.items() if key not in queued}
        self.stored.put(objects)

    def erase(self, folder: str) -> None:
        self.stored.erase(folder)
        if folder.startswith(_SINGLE):
            self.stored.erase(_batch_folder(folder))

    def write_batches(self, messages: Iterable[str]) -> int:
        """Take the queue's messages, and return how many batches they made."""
        folders = defaultdict[str, dict[str, bytes]](dict)
        for message in messages:
            for key, body in _unpack("A queued message", b64decode(message)):
                folders[_batch_folder(key)][key] = body
        packs = ((folder, _pack(objects)) for folder, objects in folders.items())
        self.stored.put({f"{at}{sha256(it).hexdigest()[:32]}.jsonl.gz": it for at, it in packs})
        return len(folders)

    def _single(self, prefix: str) -> Iterator[str]:
        return (key for key in self.stored.keys(prefix) if not key.startswith(_BATCHED))

    def _batched(self, prefix: str) -> Iterator[tuple[str, bytes]]:
        """Yield in key order, with one folder in memory. Two batches may hold one object."""
        if not (prefix.startswith(_SINGLE) or _SINGLE.startswith(prefix)):
            return
        batches = self.stored.scan(_batch_folder(prefix))
        for _, same_folder in groupby(batches, lambda it: _folder(it[0])):
            objects = dict(it for key, batch in same_folder for it in _unpack(key, batch))
            yield from sorted(it for it in objects.items() if it[0].startswith(prefix))


def _folder(key: str) -> str:
    return key[: key.rfind("/") + 1]


def _batch_folder(key: str) -> str:
    return _BATCHED + _folder(key).removeprefix(_SINGLE)


def _pack(objects: Mapping[str, bytes]) -> bytes:
    lines = (json.encode(_Line(key, Raw(objects[key]))) + b"\n" for key in sorted(objects))
    return gzip.compress(b"".join(lines), 6, mtime=0)


def _unpack(name: str, pack: bytes) -> list[tuple[str, bytes]]:
    try:
        lines = _LINES.decode_lines(gzip.decompress(pack))
    except (OSError, EOFError, zlib.error, MsgspecError) as error:
        raise DataError(f"{name} is no batch of objects: {error}.") from None
    return [(line.key, bytes(line.object)) for line in lines]
