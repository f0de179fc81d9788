"""Result rows to bytes: what all writers share, and the two for JSON."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from msgspec import defstruct, msgpack
from msgspec.structs import astuple

from tailrace.formats.json_values import ENCODER, to_json
from tailrace.formats.non_finite import leaves
from tailrace.formats.shapes import can_name_field
from tailrace.model.sources import Column
from tailrace.model.types import DOUBLE, DecimalType

DELETED = "$deleted"

_PACKED_NON_FINITE = rb"\xcb[\x7f\xff][\xf0-\xff]"  # A double with every exponent bit set.
_LARGEST_PLAIN_SCALE = 6  # Beyond it, Python writes a small Decimal with an exponent.


class Writer(ABC):
    """A file is `opening(...)` of the first encoded rows, the other rows, then `closing()`."""

    format_name: str  # As messages call it.
    splittable = True
    appendable = True  # A later run can add rows to a file that has been closed.

    def __init__(self, columns: Sequence[Column], deletion: Sequence[str], deletes: bool) -> None:
        self._columns = columns
        self._names = [column.name for column in columns]
        self._deletion_names = deletion
        self._deletes = deletes or bool(deletion)
        self._all_named = len(set(self._names)) == len(columns) and all(
            can_name_field(name) and name != DELETED for name in self._names
        )
        self.row = self._struct("Row", self._names)
        self.deletion = self._struct("Deletion", deletion, ("deleted", bool, True))

    @property
    def column_names(self) -> Sequence[str]:
        return self._names

    def _struct(self, title: str, names: Sequence[str], *more: Any) -> Any:
        members = {f"c{index}": name for index, name in enumerate(names)}
        rename = {**members, "deleted": DELETED} if self._all_named else None
        return defstruct(title, [*members, *more], rename=rename, gc=False)

    @abstractmethod
    def encode(self, rows: Sequence[Any]) -> bytes: ...

    def opening(self, data: bytes) -> bytes:
        return data

    def closing(self) -> bytes:
        return b""

    def _cells(self, rows: Sequence[Any]) -> list[tuple[Any, ...]]:
        """Return a value for every column, and then, if there can be deletions, True or None."""
        if not self._deletes:
            return list(map(astuple, rows))
        return [(*astuple(r), None) if type(r) is self.row else self._deleted(r) for r in rows]

    def _deleted(self, row: Any) -> tuple[Any, ...]:
        known = dict(zip(self._deletion_names, astuple(row), strict=False))
        return (*map(known.get, self._names), True)


def plain_lines(rows: Sequence[Any], *, has_doubles: bool) -> bytes | None:
    """Encode rows as JSON Lines in one call, or return None if one of them may need more care."""
    try:
        data = ENCODER.encode_lines(rows)
    except (TypeError, UnicodeEncodeError):  # A map's key is not text; half a surrogate.
        return None
    return None if has_doubles and _may_hide_non_finite(rows, data) else data


def _may_hide_non_finite(rows: Sequence[Any], data: bytes) -> bool:
    """In the JSON of some rows, NaN and the infinities are null. MessagePack shows their bits."""
    # A search for one byte is many times faster than one for a word.
    if not (b"u" in data and b"l" in data and b"null" in data):
        return False
    return re.search(_PACKED_NON_FINITE, msgpack.encode(rows)) is not None


class JsonLinesWriter(Writer):
    format_name = "JSON Lines"

    def __init__(self, columns: Sequence[Column], deletion: Sequence[str], deletes: bool) -> None:
        super().__init__(columns, deletion, deletes)
        types = [leaf for column in columns for leaf in leaves(column.type)]
        self._has_doubles = DOUBLE in types
        self._is_plain = self._all_named and not any(
            isinstance(leaf, DecimalType) and leaf.scale > _LARGEST_PLAIN_SCALE for leaf in types
        )

    def encode(self, rows: Sequence[Any]) -> bytes:
        if self._is_plain and (data := plain_lines(rows, has_doubles=self._has_doubles)):
            return data
        return b"".join(map(self._encode_with_care, rows))

    def _encode_with_care(self, row: Any) -> bytes:
        names = self._names if type(row) is self.row else [*self._deletion_names, DELETED]
        return to_json(dict(zip(names, astuple(row), strict=True))) + b"\n"


class JsonArrayWriter(JsonLinesWriter):
    """Each row is written after a comma, which the first one loses."""

    format_name = "a JSON array"

    def encode(self, rows: Sequence[Any]) -> bytes:
        data = super().encode(rows)
        return data and b",\n" + data[:-1].replace(b"\n", b",\n")

    def opening(self, data: bytes) -> bytes:
        return b"[" + data[1:]

    def closing(self) -> bytes:
        return b"\n]\n"
