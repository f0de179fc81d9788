"""Protobuf, and the types that Kafka Connect gives its messages.

A field that has presence is NULL when it is not set; any other reads as its default. A `oneof` is
a struct of its fields, called by its name and its position: `reading_0`.
"""

from datetime import date
from decimal import Decimal
from functools import partial
from operator import attrgetter
from typing import Any

from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import DescriptorProto
from google.protobuf.message import DecodeError, EncodeError
from google.protobuf.message_factory import GetMessageClass

from tailrace.formats.coercion import coercer
from tailrace.formats.schemas import forms
from tailrace.formats.schemas.documents import Document, Root
from tailrace.formats.schemas.forms import Entries, Fields, Form, Items, Member, Scalar
from tailrace.formats.schemas.protobuf_text import describe
from tailrace.formats.schemas.protoc import compile_schema
from tailrace.formats.schemas.reading import then
from tailrace.model import types

__all__ = ["describe", "root"]

_EPOCH_DAY = date(1970, 1, 1).toordinal()
_SCALARS = {
    Field.CPPTYPE_BOOL: Scalar(types.BOOLEAN),
    Field.CPPTYPE_INT32: Scalar(types.INTEGER),
    Field.CPPTYPE_UINT32: Scalar(types.BIGINT),
    Field.CPPTYPE_INT64: Scalar(types.BIGINT),
    Field.CPPTYPE_UINT64: Scalar(types.BIGINT, coercer(types.BIGINT)),
    Field.CPPTYPE_FLOAT: Scalar(types.DOUBLE),
    Field.CPPTYPE_DOUBLE: Scalar(types.DOUBLE),
    # In proto2, a string that is not UTF-8 is parsed all the same, and comes as bytes.
    Field.CPPTYPE_STRING: Scalar(types.STRING, coercer(types.STRING)),
}


def root(document: Document, which: str | tuple[int, ...] | None) -> Root:
    messages = dict(_messages(compile_schema(document).message_types_by_name.values(), ()))
    named = (path for path, message in messages.items() if message.full_name == which)
    path = next(named, ()) if isinstance(which, str) else which or (0,)
    if path not in messages:
        names = ", ".join(message.full_name for message in messages.values())
        raise ValueError(f"it has no message {which or 'at all'}{names and ', only '}{names}")
    kind = GetMessageClass(messages[path])
    return Root(_record(messages[path], {}), partial(_load, kind), partial(_dump, kind), path)


def _messages(level: Any, above: tuple[int, ...]) -> Any:
    """Yield each message with its path. A map's entries are not in the text, so have no index."""
    declared = [message for message in level if not message.GetOptions().map_entry]
    for index, message in enumerate(declared):
        yield (*above, index), message
        yield from _messages(message.nested_types, (*above, index))


def _load(kind: Any, payload: bytes) -> Any:
    try:
        return kind.FromString(payload)
    except DecodeError:
        raise ValueError(f"The bytes are not a Protobuf {kind.DESCRIPTOR.full_name}.") from None


def _dump(kind: Any, fields: dict[str, Any]) -> bytes:
    try:
        return kind(**fields).SerializeToString(deterministic=True)  # type: ignore[no-any-return]
    except (TypeError, ValueError, EncodeError) as error:
        raise ValueError(f"The record does not fit its Protobuf schema: {error}.") from None


def _record(message: Any, known: dict[str, Fields]) -> Fields:
    if message.full_name in known:
        return known[message.full_name]
    record = known[message.full_name] = Fields(message.full_name)
    choices = _choices(message)
    for field in message.fields:
        owner = record
        if field.containing_oneof and (name := choices.get(field.containing_oneof.name)):
            get = partial(_if_chosen, field.containing_oneof.name)
            choice = record.members.setdefault(name, Member(Fields(name), False, get, True)).form
            assert isinstance(choice, Fields)
            owner = choice
        form = _field_form(field, known)
        owner.members[field.name] = Member(form, False, _getter(field), not field.is_required)
    if choices:
        record.finish = partial(_flatten, list(choices.values()))
    return record


def _choices(message: Any) -> dict[str, str]:
    """Return the column name of each `oneof`, but not of those that `optional` is made of."""
    written = DescriptorProto()
    message.CopyToProto(written)
    made_up = {field.oneof_index for field in written.field if field.proto3_optional}
    oneofs = enumerate(written.oneof_decl)
    return {each.name: f"{each.name}_{index}" for index, each in oneofs if index not in made_up}


def _if_chosen(oneof: str, message: Any) -> Any:
    return message if message.WhichOneof(oneof) else None


def _flatten(choices: list[str], fields: dict[str, Any]) -> dict[str, Any]:
    for name in choices:
        chosen = fields.pop(name, {})
        if len(chosen) > 1:
            raise ValueError(f"a oneof holds one value, but {' and '.join(chosen)} are set")
        fields |= chosen
    return fields


def _getter(field: Any) -> forms.Convert:
    name, get = field.name, attrgetter(field.name)
    if not field.has_presence or field.has_default_value:
        return get
    return lambda message: get(message) if message.HasField(name) else None


def _field_form(field: Any, known: dict[str, Fields]) -> Form:
    entry = field.message_type
    if not field.is_repeated:
        return _value_form(field, field, known)
    if not (entry and entry.name.endswith("Entry") and [*entry.fields_by_name] == ["key", "value"]):
        return Items(Member(_value_form(field, field, known), False))
    key, value = entry.fields
    if entry.GetOptions().map_entry:
        return Entries(
            _value_form(key, key, known), Member(_value_form(value, field, known), False)
        )
    get_key, get_value = attrgetter("key"), _getter(value)
    return Entries(
        _value_form(key, key, known),
        Member(_field_form(value, known), True),
        lambda entries: [(get_key(each), get_value(each)) for each in entries],
        forms.entry_list,
    )


def _value_form(field: Any, annotated: Any, known: dict[str, Fields]) -> Form:
    if field.enum_type:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return Scalar(types.STRING, lambda number: names.get(number) or str(number))
    if (message := field.message_type) is None:
        return Scalar(types.BYTES) if field.type == Field.TYPE_BYTES else _SCALARS[field.cpp_type]
    if message.full_name == "confluent.type.Decimal":
        return _decimal(_parameters(annotated))
    if message.file.name == "google/protobuf/wrappers.proto":
        inner = _value_form(message.fields[0], annotated, known)
        assert isinstance(inner, Scalar)
        return Scalar(inner.type, then(attrgetter("value"), inner.read), lambda v: {"value": v})
    return _MOMENTS.get(message.full_name) or _record(message, known)


def _parameters(field: Any) -> dict[str, str]:
    pool = field.file.pool
    try:
        meta = pool.FindExtensionByName("confluent.field_meta")
    except KeyError:
        return {}
    # Only the schema's own pool knows the extension, so the options are read again with it.
    kind: Any = GetMessageClass(meta.containing_type)
    return dict(kind.FromString(field.GetOptions().SerializeToString()).Extensions[meta].params)


def _decimal(parameters: dict[str, str]) -> Scalar:
    precision = int(parameters.get("precision", forms.DEFAULT_PRECISION))
    type_ = types.DecimalType(precision, int(parameters.get("scale", 0)))

    def read(message: Any) -> Decimal:
        return forms.decimal_of(message.value, message.scale)

    def write(value: Decimal) -> dict[str, Any]:
        scale = -int(value.as_tuple().exponent)
        return {"value": forms.unscaled_bytes(value, scale), "precision": precision, "scale": scale}

    return Scalar(type_, read, write, varies=True)


def _date_fields(days: int) -> dict[str, int]:
    if not 1 <= days + _EPOCH_DAY <= date.max.toordinal():
        raise ValueError("a Protobuf date is in the years 1 to 9999")
    day = date.fromordinal(days + _EPOCH_DAY)
    return {"year": day.year, "month": day.month, "day": day.day}


def _time_fields(ms: int) -> dict[str, int]:
    minutes, seconds = divmod(ms // 1000, 60)
    clock = {"hours": minutes // 60, "minutes": minutes % 60, "seconds": seconds}
    return {**clock, "nanos": ms % 1000 * 1_000_000}


def _ms_of_day(time: Any) -> Any:
    return ((time.hours * 60 + time.minutes) * 60 + time.seconds) * 1000 + time.nanos // 1_000_000


def _epoch_ms(instant: Any) -> Any:
    ms = instant.seconds * 1000 + instant.nanos // 1_000_000
    return ms if ms.bit_length() < 64 else coercer(types.TIMESTAMP)(ms)


_MOMENTS = {
    "google.protobuf.Timestamp": Scalar(
        types.TIMESTAMP, _epoch_ms, lambda ms: {"seconds": ms // 1000, "nanos": ms % 1000 * 10**6}
    ),
    "google.type.Date": Scalar(
        types.DATE, lambda d: date(d.year, d.month, d.day).toordinal() - _EPOCH_DAY, _date_fields
    ),
    "google.type.TimeOfDay": Scalar(
        types.TIME, then(_ms_of_day, coercer(types.TIME)), _time_fields
    ),
}
