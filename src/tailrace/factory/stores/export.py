"""Objects as files, in the bucket's layout."""

import os
import re

from tailrace import DataError
from tailrace.factory.stores.interfaces import Objects

_RESERVED_ON_WINDOWS = re.compile(r'[<>:"|?*%\\]')


def export(objects: Objects, prefix: str, root: str) -> int:
    """Return how many files were written. Where `:` is forbidden, names are percent-encoded."""
    count, made = 0, ""
    for key, body in objects.scan(prefix):
        name = _RESERVED_ON_WINDOWS.sub(_encoded, key) if os.name == "nt" else key
        if {"", ".", ".."} & set(segments := name.split("/")):
            raise DataError(f"The key {key!r} is no path inside {root}.", fix="Use --prefix.")
        path = os.path.join(root, *segments)
        try:
            if (folder := os.path.dirname(path)) != made:
                os.makedirs(made := folder, exist_ok=True)
            with open(path, "wb") as file:
                file.write(body)
        except OSError as error:
            raise DataError(f"Cannot write {path}: {error.strerror}.") from None
        count += 1
    return count


def _encoded(character: re.Match[str]) -> str:
    return f"%{ord(character[0]):02X}"
