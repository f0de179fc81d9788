"""Objects as files, in the bucket's layout."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from tailrace import DataError, UsageError
from tailrace.factory.stores.interfaces import Objects

_RESERVED_ON_WINDOWS = re.compile(r'[<>:"|?*%\\]')
_MARK_BYTES = 3  # Enough to tell one image format from another.


def export(objects: Objects, prefix: str, root: str) -> int:
    """Return how many files were written. Where `:` is forbidden, names are percent-encoded."""
    if os.path.exists(root):
        for key in objects.keys(prefix):
            _check_replaceable(objects, key, _path(key, root))
    count, made = 0, ""
    for key, body in objects.scan(prefix):
        with _explained(path := _path(key, root)):
            if (folder := os.path.dirname(path)) != made:
                os.makedirs(made := folder, exist_ok=True)
            with open(path, "wb") as file:
                file.write(body)
        count += 1
    return count


def _check_replaceable(objects: Objects, key: str, path: str) -> None:
    """A file that is there must be empty, or start as the object's format does."""
    if not os.path.isfile(path):
        return
    with _explained(path), open(path, "rb") as file:
        head = file.read(_MARK_BYTES)
    is_json = key.endswith(".json") and head.startswith(b"{")
    if not (is_json or (objects.get(key) or b"").startswith(head)):
        cause = f"{path} exists and holds another format than the object, so nothing is written."
        raise UsageError(cause, fix="Export to another folder, or remove this file first.")


def _path(key: str, root: str) -> str:
    name = _RESERVED_ON_WINDOWS.sub(_encoded, key) if os.name == "nt" else key
    if {"", ".", ".."} & set(segments := name.split("/")):
        raise DataError(f"The key {key!r} is no path inside {root}.", fix="Use --prefix.")
    return os.path.join(root, *segments)


def _encoded(character: re.Match[str]) -> str:
    return f"%{ord(character[0]):02X}"


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror}.") from None
