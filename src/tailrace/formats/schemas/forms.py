"""What a schema says of a value, in terms that Avro, Protobuf and JSON Schema share.

A form describes the values that the format's library gives and takes. Records may hold themselves.
"""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from operator import methodcaller
from typing import Any

from msgspec import Struct

from tailrace.formats.coercion import spellings
from tailrace.model.types import EXACT, ArrayType, MapType, SqlType, StructType

Convert = Callable[[Any], Any]

# For a decimal whose schema gives none.
DEFAULT_PRECISION = 64


class Scalar(Struct, eq=False):
    type: SqlType
    read: Convert | None = None
    write: Convert | None = None
    # Microseconds are a BIGINT, but a column that is declared as a time gets this form instead.
    moment: "Scalar | None" = None
    varies: bool = False  # A Protobuf decimal has a scale of its own, whatever the schema says.


class Items(Struct, eq=False):
    item: "Member"


class Entries(Struct, eq=False):
    key: "Form"
    value: "Member"
    pairs: Callable[[Any], Iterable[tuple[Any, Any]]] = methodcaller("items")
    build: Callable[[list[tuple[Any, Any]]], Any] = dict


class Fields(Struct, eq=False):
    name: str
    members: dict[str, "Member"] = {}
    finish: Convert | None = None  # From a dict of the members to what the library takes.

    def find(self, names: Iterable[str]) -> list[str | None]:
        """Return the member that each SQL name stands for: as it is spelt, or else in any case."""
        known = spellings(self.members)
        return [known.get(name) or known.get(identifier(name)) for name in names]


Form = Scalar | Items | Entries | Fields


class Member(Struct, eq=False):
    """A place for a value: a field, an array's item or a map's value."""

    form: Form
    nullable: bool
    get: Convert = lambda value: value  # Takes a field out of its record.
    omissible: bool = False  # A field that may be left out, to take its default.


def type_of(form: Form, inside: tuple[Form, ...] = ()) -> SqlType:
    """Return the type that holds a form's values. Raises ValueError for one that holds itself."""
    if form in inside:
        name = next((each.name for each in reversed(inside) if isinstance(each, Fields)), "it")
        raise ValueError(f"{name} holds itself, which no SQL type can")
    inside = (*inside, form)
    match form:
        case Items():
            return ArrayType(type_of(form.item.form, inside))
        case Entries():
            return MapType(type_of(form.key, inside), type_of(form.value.form, inside))
        case Fields():
            members = form.members.items()
            return StructType(tuple((name, type_of(each.form, inside)) for name, each in members))
    return form.type


def identifier(name: str) -> str:
    """Return a name as Avro and Protobuf allow it."""
    return re.sub(r"[^A-Za-z0-9_]|^(?=[0-9])", "_", name)


def entry_list(pairs: list[tuple[Any, Any]]) -> list[dict[str, Any]]:
    """Kafka Connect writes a map as a list of records where the format's own map will not do."""
    return [{"key": key, "value": value} for key, value in pairs]


def decimal_of(unscaled: bytes, scale: int) -> Decimal:
    return Decimal(int.from_bytes(unscaled, signed=True)).scaleb(-scale, EXACT)


def unscaled_bytes(value: Decimal, scale: int, size: int | None = None) -> bytes:
    """Return the shortest two's complement, as Java does, since equal keys need equal bytes."""
    number = int(value.scaleb(scale, EXACT))
    return number.to_bytes(size or max(number, ~number).bit_length() // 8 + 1, signed=True)
