"""A camera's image files, and the record of which have been uploaded."""

import logging
import re
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from tailrace.factory.contract.times import parse_time
from tailrace.factory.edge.disk import write_atomically

log = logging.getLogger(__name__)

_CONTENT_TYPES = {".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".png": "image/png"}
_REMEMBER_MS = 24 * 3_600_000  # For a deleted image, whose second another may still share.
_UPLOADS_PER_SAVE = 50  # After a crash these are sent again, under the same ids.


class Image(Struct, frozen=True, order=True):
    mtime_ns: int
    path: Path
    size_bytes: int

    @property
    def content_type(self) -> str:
        return _CONTENT_TYPES[self.path.suffix.lower()]

    @property
    def event_type(self) -> str:
        return self.path.stem.partition("event_")[2].upper() or "UNKNOWN"

    @property
    def second_ms(self) -> int:
        """When it was taken, to the second: by its name, or else by its file."""
        if stamp := re.fullmatch(r"([0-9]{6})([0-9]{6})", self.path.stem.partition("_")[0]):
            with suppress(ValueError):
                return parse_time(f"20{stamp[1]}T{stamp[2]}")
        return self.mtime_ns // 1_000_000_000 * 1000


def find_images(folder: Path) -> list[Image]:
    """Return a folder's images, oldest first."""
    images = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            if path.suffix.lower() in _CONTENT_TYPES and path.is_file():
                status = path.stat()
                images.append(Image(status.st_mtime_ns, path, status.st_size))
    return sorted(images)


class Upload(Struct):
    size_bytes: int
    mtime_ns: int
    sha256: str = ""
    s3_key: str = ""
    uploaded_at: str = ""
    source_time_ms: int | None = None  # Aegis-Pi's uploader does not record it.


class UploadState:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._uploads = self._load()
        self._unsaved = 0
        self._index()

    def has(self, image: Image) -> bool:
        known = self._uploads.get(str(image.path))
        is_same = known and (known.size_bytes, known.mtime_ns) == (image.size_bytes, image.mtime_ns)
        return bool(is_same)

    def free_time_ms(self, image: Image) -> int:
        """Return the first time from the image's second on that no message id has used."""
        time_ms = image.second_ms
        while self._latest_ms.get(time_ms // 1000, -1) >= time_ms:
            time_ms = self._latest_ms[time_ms // 1000] + 1
        return time_ms

    def record(self, image: Image, upload: Upload) -> None:
        self._uploads[str(image.path)] = upload
        self._note_time(str(image.path), upload)
        self._unsaved += 1
        if self._unsaved >= _UPLOADS_PER_SAVE:
            self.save()

    def forget_deleted(self, present: list[Image], now_ms: int) -> None:
        # A folder with nothing in it may be a card that is not mounted yet.
        gone = self._uploads.keys() - {str(image.path) for image in present} if present else ()
        before_ns = (now_ms - _REMEMBER_MS) * 1_000_000
        if old := [path for path in gone if self._uploads[path].mtime_ns < before_ns]:
            for path in old:
                del self._uploads[path]
            self._unsaved += len(old)
            self._index()

    def save(self) -> None:
        if self._unsaved:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._path, msgspec.json.encode(self._uploads), self._path.parent)
            self._unsaved = 0

    def _index(self) -> None:
        self._latest_ms: dict[int, int] = {}  # By second.
        for path, upload in self._uploads.items():
            self._note_time(path, upload)

    def _note_time(self, path: str, upload: Upload) -> None:
        time_ms = upload.source_time_ms or Image(upload.mtime_ns, Path(path), 0).second_ms
        self._latest_ms[time_ms // 1000] = max(time_ms, self._latest_ms.get(time_ms // 1000, -1))

    def _load(self) -> dict[str, Upload]:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=dict[str, Upload])
        except FileNotFoundError:
            return {}
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            aside = self._path.replace(f"{self._path}.bad")
            log.error("Moved the record of uploads to %s: %s.", aside, error)
            return {}
