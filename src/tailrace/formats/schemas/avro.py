"""Avro, with fastavro, and the types that Kafka Connect gives its schemas.

fastavro gets a plainer schema that has the same bytes. It has no logical types, so times stay
numbers. Each branch of a union of several types is a record of one field, so a value says which
branch it took: Connect makes such a union a struct with a field for each.
"""

from decimal import Decimal
from functools import partial
from io import BytesIO
from operator import itemgetter, methodcaller
from typing import Any

import fastavro
from msgspec import json

from tailrace.formats.coercion import coercer
from tailrace.formats.schemas import forms
from tailrace.formats.schemas.avro_text import describe
from tailrace.formats.schemas.documents import Document, Root
from tailrace.formats.schemas.forms import Entries, Fields, Form, Items, Member, Scalar
from tailrace.model import types

__all__ = ["describe", "root"]

_UNION = "a union"
_PRIMITIVES = {
    "null": types.STRING,
    "boolean": types.BOOLEAN,
    "int": types.INTEGER,
    "long": types.BIGINT,
    "float": types.DOUBLE,
    "double": types.DOUBLE,
    "string": types.STRING,
    "bytes": types.BYTES,
}


def _finer(type_: types.SqlType, per_ms: int) -> Scalar:
    moment = Scalar(type_, lambda count: count // per_ms, lambda ms: ms * per_ms)
    return Scalar(types.BIGINT, moment=moment)


_LOGICAL = {
    ("int", "date"): Scalar(types.DATE),
    ("int", "time-millis"): Scalar(types.TIME, coercer(types.TIME)),
    ("long", "time-micros"): _finer(types.TIME, 1000),
    ("long", "timestamp-millis"): Scalar(types.TIMESTAMP),
    ("long", "timestamp-micros"): _finer(types.TIMESTAMP, 1000),
    ("long", "timestamp-nanos"): _finer(types.TIMESTAMP, 1_000_000),
    ("long", "local-timestamp-micros"): _finer(types.TIMESTAMP, 1000),
    ("long", "local-timestamp-nanos"): _finer(types.TIMESTAMP, 1_000_000),
}


def root(document: Document, which: str | tuple[int, ...] | None) -> Root:
    try:
        translator = _Translator([each.document.text for each in document.all_references()])
        member, plain = translator.member(json.decode(document.text), "")
        schema = fastavro.parse_schema(plain)
    except Exception as error:  # A malformed schema can fail in any way.
        raise ValueError(f"it is not valid Avro ({error!r})") from None
    if plain == "bytes":  # Confluent's serializers write these without their length.
        return Root(member.form, bytes, bytes)
    return Root(member.form, partial(_load, schema), partial(_dump, schema))


def _load(schema: Any, payload: bytes) -> Any:
    try:
        return fastavro.schemaless_reader(BytesIO(payload), schema, None)
    except (EOFError, IndexError, ValueError, OverflowError, MemoryError, RecursionError):
        raise ValueError("The bytes are not Avro of the schema that they name.") from None


def _dump(schema: Any, value: Any) -> bytes:
    buffer = BytesIO()
    try:
        fastavro.schemaless_writer(buffer, schema, value)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"The record does not fit its Avro schema: {error}.") from None
    return buffer.getvalue()


class _Translator:
    """Each method returns what it makes of a schema, and the plainer schema."""

    def __init__(self, referenced: list[str]) -> None:
        self._named: dict[str, Form] = {}
        self._branches = 0
        # A named type is defined where it is first used, so these wait until then.
        self._waiting: dict[str, tuple[Any, str]] = {}
        for text in referenced:
            self._collect(json.decode(text), "")

    def _collect(self, node: Any, space: str) -> None:
        if isinstance(node, dict):
            if "name" in node and node["type"] in ("record", "error", "enum", "fixed"):
                name = _full_name(node, space)
                self._waiting[name], space = (node, space), name.rpartition(".")[0]
            inner = [field["type"] for field in node.get("fields", ())]
            node = [*inner, node.get("items"), node.get("values")]
        for part in node if isinstance(node, list) else ():
            self._collect(part, space)

    def member(self, node: Any, space: str) -> tuple[Member, Any]:
        if not isinstance(node, list):
            form, plain = self._form(node, space)
            return Member(form, plain == "null"), plain
        branches = [self._form(branch, space) for branch in node]
        plains = [plain for _, plain in branches]
        others = [form for form, plain in branches if plain != "null"]
        if len(others) > 1:
            return self._union(branches)
        return Member(others[0] if others else branches[0][0], "null" in plains), plains

    def _union(self, branches: list[tuple[Form, Any]]) -> tuple[Member, Any]:
        records: dict[str, str] = {}
        union, plains = Fields(_UNION, {}, partial(_one_branch, records)), list[Any]()
        for form, plain in branches:
            if plain != "null":
                full = plain if isinstance(plain, str) else plain.get("name", plain["type"])
                name = full.rpartition(".")[2]
                name = forms.identifier(full) if name in records else name
                self._branches += 1
                records[name] = f"union.Branch{self._branches}"
                union.members[name] = Member(form, False, methodcaller("get", name), True)
                fields = [{"name": name, "type": plain}]
                plain = {"type": "record", "name": records[name], "fields": fields}
            plains.append(plain)
        return Member(union, "null" in plains), plains

    def _form(self, node: Any, space: str) -> tuple[Form, Any]:
        if isinstance(node, str):
            if node in _PRIMITIVES:
                return Scalar(_PRIMITIVES[node]), node
            return self._by_name(node, space)
        kind = node["type"]
        if kind == "array":
            item, plain = self.member(node["items"], space)
            return _array(item, node["items"]), {"type": kind, "items": plain}
        if kind == "map":
            value, plain = self.member(node["values"], space)
            return Entries(Scalar(types.STRING), value), {"type": kind, "values": plain}
        if kind in ("record", "error", "enum", "fixed"):
            return self._define(node, _full_name(node, space))
        form, plain = self._form(kind, space)
        if kind == "bytes":
            return _binary(node), plain
        return _LOGICAL.get((str(kind), node.get("logicalType")), form), plain

    def _by_name(self, name: str, space: str) -> tuple[Form, Any]:
        for full in (f"{space}.{name}", name):
            if full in self._named:
                return self._named[full], _absolute(full)
            if full in self._waiting:
                return self._form(*self._waiting[full])
        raise ValueError(f"there is no type {name}")

    def _define(self, node: Any, name: str) -> tuple[Form, Any]:
        if name in self._named:
            return self._named[name], _absolute(name)
        plain = {"type": node["type"], "name": _absolute(name)}
        if node["type"] == "enum":
            self._named[name], plain["symbols"] = Scalar(types.STRING), node["symbols"]
        elif node["type"] == "fixed":
            self._named[name], plain["size"] = _binary(node), node["size"]
        else:
            record = self._named[name] = Fields(name)
            plain["fields"] = [self._field(record, field) for field in node["fields"]]
        return self._named[name], plain

    def _field(self, record: Fields, field: Any) -> Any:
        name = field["name"]
        member, schema = self.member(field["type"], record.name.rpartition(".")[0])
        record.members[name] = Member(
            member.form, member.nullable, itemgetter(name), "default" in field
        )
        if "default" not in field:
            return {"name": name, "type": schema}
        default, form = field["default"], member.form
        if default is not None and isinstance(form, Fields) and form.name == _UNION:
            default = {next(iter(form.members)): default}
        elif isinstance(default, str) and _is_binary(form):
            record.finish = partial(_with_default, record.finish, name, default.encode("latin-1"))
            return {"name": name, "type": schema}
        return {"name": name, "type": schema, "default": default}


def _full_name(node: Any, space: str) -> str:
    name, space = node["name"], node.get("namespace", space)
    return str(name if "." in name or not space else f"{space}.{name}")


def _absolute(name: str) -> str:
    """A name without a dot would be read in the namespace of the record around it."""
    return f"_.{name}"


def _array(item: Member, node: Any) -> Form:
    entry = item.form
    is_marked = isinstance(node, dict) and node.get("connect.internal.type") == "MapEntry"
    if isinstance(entry, Fields) and (is_marked or entry.name.endswith("connect.avro.MapEntry")):
        pairs = partial(map, itemgetter("key", "value"))
        return Entries(entry.members["key"].form, entry.members["value"], pairs, forms.entry_list)
    return Items(item)


def _binary(node: Any) -> Scalar:
    if node.get("logicalType") != "decimal":
        return Scalar(types.BYTES)
    scale, size = node.get("scale", 0), node.get("size")
    type_ = types.DecimalType(node.get("precision", forms.DEFAULT_PRECISION), scale)
    fit = coercer(type_)

    def write(value: Decimal) -> bytes:
        return forms.unscaled_bytes(value, scale, size)

    return Scalar(type_, lambda unscaled: fit(forms.decimal_of(unscaled, scale)), write)


def _is_binary(form: Form) -> bool:
    type_ = form.type if isinstance(form, Scalar) else None
    return type_ == types.BYTES or isinstance(type_, types.DecimalType)


def _with_default(finish: forms.Convert | None, name: str, default: bytes, record: Any) -> Any:
    """A schema gives bytes as text, which fastavro does not turn back."""
    record.setdefault(name, default)
    return finish(record) if finish else record


def _one_branch(records: dict[str, str], given: dict[str, Any]) -> Any:
    if len(given) > 1:
        raise ValueError(f"a union holds one value, but {' and '.join(given)} are set")
    return (records[next(iter(given))], given) if given else None
