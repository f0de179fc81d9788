"""The outbox: a folder with a file for each message that the broker has not acknowledged.

A file leaves only by `remove` or `quarantine`. At its size limit the outbox refuses new messages,
and never makes room by deleting. A file's name is a convenience: the id that counts is in its body.
"""

import errno
import os
from collections.abc import Container, Iterator
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from threading import Lock
from time import monotonic
from typing import Self
from urllib.parse import quote

import msgspec

from tailrace import DataError
from tailrace.factory.contract.envelope import ALL_KEYS, MAX_MESSAGE_BYTES, read_envelope
from tailrace.factory.edge.backlog import oldest_first
from tailrace.factory.edge.disk import prefetch, write_atomically
from tailrace.factory.edge.envelopes import Json
from tailrace.factory.edge.settings import Settings

DEFAULT_ROOT = "/var/lib/aegis/outbox"
DEFAULT_MAX_BYTES = 2**30

_BLOCK_BYTES = 4096  # A small file still takes a whole block of the disk.
_RECOUNT_SECONDS = 60.0  # How long other producers' files can go uncounted.
_SLOW_COUNT_SECONDS = 0.1
_READ_AHEAD_FILES = 128


class OutboxFullError(DataError):
    pass


class Outbox:
    def __init__(self, root: str | Path, max_bytes: int = DEFAULT_MAX_BYTES) -> None:
        self.root, self.max_bytes = Path(root), max_bytes
        self._scratch, self._quarantine = self.root / "tmp", self.root / "quarantine"
        # NTFS would take what follows a colon as the name of a stream, without an error.
        self._allows_colons = os.name != "nt"
        self._lock = Lock()
        self._used_bytes = 0
        self._counted_at, self._count_seconds = -_RECOUNT_SECONDS, 0.0
        try:
            for folder in (self._scratch, self._quarantine):
                folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise DataError(
                f"Cannot use {self.root} as the outbox: {error.strerror}.",
                fix="Name a folder that this user can write, with --outbox or AEGIS_OUTBOX_DIR.",
            ) from error

    @classmethod
    def from_settings(cls, settings: Settings, root: str | None = None) -> Self:
        max_bytes = settings.number("OUTBOX_MAX_BYTES", DEFAULT_MAX_BYTES, least=_BLOCK_BYTES)
        return cls(root or settings.text("OUTBOX_DIR", DEFAULT_ROOT), int(max_bytes))

    def write(self, message: Json) -> bool:
        """Store a message durably. False means that one with its id is already waiting."""
        body = msgspec.json.encode(message)
        try:
            message_id = read_envelope(body, ALL_KEYS)["message_id"]
        except ValueError as error:
            raise DataError(f"The message is not valid: {error}.") from error
        with self._lock:
            if self._find(message_id):
                return False
            self._require_room(_on_disk(len(body)))
            self._store(message_id, body)
            self._used_bytes += _on_disk(len(body))
        return True

    def get(self, message_id: str) -> Json | None:
        with suppress(FileNotFoundError, ValueError):
            if name := self._find(message_id):
                return read_envelope(self.read(name))
        return None

    def waiting(self, except_for: Container[str] = ()) -> Iterator[str]:
        """Return the names of the files here now, by modification time and then by name."""
        files = _files(self.root, except_for)
        return oldest_first((it.st_mtime_ns, name) for name, it in files if name.endswith(".json"))

    def reading_ahead(self, names: Iterator[str]) -> Iterator[str]:
        """Yield these names, while the disk fetches the files that come next.

        A long backlog has left the page cache, and each read would wait its turn among deletions.
        """
        fetched: list[str] = []
        while following := list(islice(names, _READ_AHEAD_FILES)):
            for name in following:
                prefetch(os.path.join(self.root, name))
            yield from fetched
            fetched = following
        yield from fetched

    def has(self, name: str) -> bool:
        return os.path.exists(os.path.join(self.root, name))

    def read(self, name: str) -> bytes:
        """Return a file's bytes, or enough of them to show that it is too large."""
        with open(os.path.join(self.root, name), "rb") as file:
            return file.read(MAX_MESSAGE_BYTES + 1)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(self.root, name))

    def quarantine(self, name: str) -> Path:
        self._quarantine.mkdir(exist_ok=True)  # An operator may have cleared it away.
        target, numbers = self._quarantine / name, count(1)
        while os.path.lexists(target):
            target = self._quarantine / f"{name.removesuffix('.json')}.{next(numbers)}.json"
        return (self.root / name).rename(target)

    def _find(self, message_id: str) -> str | None:
        names = (_name(message_id, True), _name(message_id, False))
        return next((name for name in names if os.path.exists(self.root / name)), None)

    def _store(self, message_id: str, body: bytes) -> None:
        path = self.root / _name(message_id, self._allows_colons)
        try:
            write_atomically(path, body, self._scratch)
        except OSError as error:
            if error.errno != errno.EINVAL or not self._allows_colons:
                raise
            self._allows_colons = False  # A FAT card or a Windows share, mounted elsewhere.
            self._store(message_id, body)

    def _require_room(self, size: int) -> None:
        age_seconds = monotonic() - self._counted_at
        # Counting a full outbox on a slow card must not become all that a producer does.
        is_cheap = self._count_seconds < max(_SLOW_COUNT_SECONDS, age_seconds / 20)
        seems_full = self._used_bytes + size > self.max_bytes
        if age_seconds >= _RECOUNT_SECONDS or (seems_full and is_cheap):
            self._count()
        if self._used_bytes + size > self.max_bytes:
            raise OutboxFullError(
                f"The outbox {self.root} is at its limit of {self.max_bytes:,} bytes.",
                fix="Check the publisher, empty quarantine/, or raise AEGIS_OUTBOX_MAX_BYTES.",
            )

    def _count(self) -> None:
        started = monotonic()
        folders = [folder for folder in (self.root, self._quarantine) if folder.is_dir()]
        sizes = (status.st_size for folder in folders for _, status in _files(folder))
        self._used_bytes = sum(map(_on_disk, sizes))
        self._counted_at = monotonic()
        self._count_seconds = self._counted_at - started


def _name(message_id: str, allows_colons: bool) -> str:
    return f"{message_id if allows_colons else quote(message_id, safe='')}.json"


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES


def _files(folder: Path, except_for: Container[str] = ()) -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.name.startswith(".") and entry.name not in except_for:
                with suppress(FileNotFoundError):  # It was published meanwhile.
                    if entry.is_file():
                        yield entry.name, entry.stat()
