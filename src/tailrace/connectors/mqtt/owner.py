"""Which data folder an MQTT session belongs to.

A copy of a folder has the same client ids, so that a restore gets the messages that wait. But
beside its original it would take live messages from it. So a folder notes its own path and inode in
a file, which every copy takes along. A folder whose note has another inode is a copy, until it has
had the session to itself.
"""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from msgspec import MsgspecError, Struct, json

from tailrace.model.errors import UsageError
from tailrace.state.sqlite_file import is_in_use

_NOTE = "mqtt-owner.json"


class _Note(Struct):
    path: str
    inode: int


class SessionOwner:
    def __init__(self, folder: str) -> None:
        self._folder, self._file = folder, Path(folder, _NOTE)
        path = os.fsencode(os.path.realpath(folder)).decode(errors="replace")
        self._own, self._noted = _Note(path, os.stat(folder).st_ino), None
        with suppress(OSError, MsgspecError):
            self._noted = json.decode(self._file.read_bytes(), type=_Note)
        self.is_copy = self._noted is not None and self._noted.inode != self._own.inode
        self._refusal: UsageError | None = None
        if not self.is_copy and self._noted != self._own:
            self.settle()

    def check(self) -> None:
        """Raise UsageError if the folder must not connect."""
        if self._refusal:
            raise self._refusal
        original = self._noted.path if self.is_copy and self._noted else self._own.path
        if original != self._own.path and is_in_use(original):
            raise self._error(
                f"{self._folder} is a copy of {original}, which is running. "
                "The two have one MQTT session, so the copy would take messages from it."
            )

    def journal_path(self, broker: str, client_id: str | None) -> Path:
        """Return where a session's messages wait for their commit."""
        digest = sha256(ascii((broker, client_id)).encode()).hexdigest()
        return Path(self._folder, f"mqtt-{digest[:16]}.journal")

    def give_way(self, broker: str) -> UsageError:
        self._refusal = self._error(
            f"{self._folder} is a copy of a data folder, and another client keeps taking back its "
            f"session at {broker}. That is probably the original, so the copy has given way."
        )
        return self._refusal

    def settle(self) -> None:
        """Make the session this folder's own."""
        self.is_copy = False
        with suppress(OSError):  # The disk may be full. The next start writes it.
            self._file.write_bytes(json.encode(self._own))

    def _error(self, cause: str) -> UsageError:
        fix = (
            "Stop the original first, or start the copy without its MQTT input. To run both, "
            f"give the copy's address a ?client_id= of its own and delete {self._file}."
        )
        return UsageError(cause, fix=fix)
