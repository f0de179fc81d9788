"""Takes the key or value columns that a CREATE does not list from a Schema Registry.

Their names are in upper case, unless the schema was named by its id.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Protocol

from tailrace.model.errors import UsageError
from tailrace.model.sources import Column, Format
from tailrace.model.types import ArrayType, MapType, SqlType, StructType
from tailrace.plan.queries.relations import PSEUDO_COLUMNS
from tailrace.plan.statements.properties import Properties
from tailrace.plan.statements.schema_properties import Part
from tailrace.plan.statements.source_formats import choose_format


class SchemaLookup(Protocol):
    """What the planner needs from a Schema Registry."""

    def type_of(self, format_: Format, subject: str) -> SqlType | None:
        """Return the type of the format's schema id, or else of the subject's latest schema.

        None says that there is no such subject. A schema that cannot be used is a UsageError.
        """


def with_inferred(
    listed: tuple[Column, ...],
    topic: str,
    written: Properties,
    settings: Mapping[str, str],
    schemas: SchemaLookup | None,
    *,
    is_table: bool,
) -> tuple[Column, ...]:
    def infer(part: Part, *, needed: bool) -> list[Column]:
        format_, id_ = choose_format(part, written, settings, None), f"{part}_SCHEMA_ID"
        try:
            if not any(column.role == part.lower() for column in listed):
                is_bare = part == "KEY" or written.boolean("WRAP_SINGLE_VALUE") is False
                type_ = _find(part, format_, topic, schemas, needed=needed or id_ in written)
                return _columns(part, type_, is_bare and not format_.is_protobuf) if type_ else []
            if id_ in written and schemas is not None:
                cause = f"{id_} gives the {part.lower()} columns, so they cannot be listed too."
                raise UsageError(cause, fix=f"Remove either those columns or {id_}.")
        except UsageError as error:
            place = next((name for name in (id_, "FORMAT") if name in written), f"{part}_FORMAT")
            raise written.error(place, error.cause, error.fix or _list_them(part)) from None
        return []

    columns = (*infer("KEY", needed=is_table), *listed, *infer("VALUE", needed=True))
    for name, count in Counter([*PSEUDO_COLUMNS, *(column.name for column in columns)]).items():
        if count > 1:
            cause = f"A schema of topic '{topic}' gives a column {name}, and that name is taken."
            raise written.error("KAFKA_TOPIC", cause, "List the columns, or rename a key column.")
    return columns


def _find(
    part: Part, format_: Format, topic: str, schemas: SchemaLookup | None, *, needed: bool
) -> SqlType | None:
    if not format_.is_registered:
        return None
    subject = f"{topic}-{part.lower()}"
    type_ = schemas.type_of(format_, subject) if schemas else None
    if type_ is not None:
        return type_ if format_.schema_id else _in_upper_case(type_)
    if not needed:
        return None
    if schemas:
        raise UsageError(f"The Schema Registry has no subject {subject} to take columns from.")
    raise UsageError(
        f"No {part.lower()} columns are listed, and there is no Schema Registry to ask for them.",
        fix=f"{_list_them(part)} Or use `tailrace serve --kafka HOST:PORT --schema-registry URL`.",
    )


def _columns(part: Part, type_: SqlType, is_bare: bool) -> list[Column]:
    if is_bare:
        fields: tuple[tuple[str, SqlType], ...] = (
            ("ROWKEY" if part == "KEY" else "ROWVAL", type_),
        )
    elif isinstance(type_, StructType):
        fields = type_.fields
    else:
        cause = f"The schema is a bare {type_}, not a record with fields."
        raise UsageError(cause, fix="Add WRAP_SINGLE_VALUE=FALSE.")
    return [Column(name, field, "key" if part == "KEY" else "value") for name, field in fields]


def _in_upper_case(type_: SqlType) -> SqlType:
    match type_:
        case ArrayType():
            return ArrayType(_in_upper_case(type_.item))
        case MapType():
            return MapType(type_.key, _in_upper_case(type_.value))
        case StructType():
            # Fields that differ only in case keep their spelling, so that each can be read.
            counts = Counter(name.upper() for name, _ in type_.fields)
            return StructType(
                tuple(
                    (name.upper() if counts[name.upper()] == 1 else name, _in_upper_case(field))
                    for name, field in type_.fields
                )
            )
    return type_


def _list_them(part: Part) -> str:
    return f"List the {part.lower()} columns in the statement."
