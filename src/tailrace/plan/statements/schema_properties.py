"""The properties that say which schema a key or a value is written with."""

import re
from typing import Literal, get_args

from msgspec.structs import replace

from tailrace.model.sources import Format, Nulls
from tailrace.plan.statements.properties import Properties

Part = Literal["KEY", "VALUE"]

_OLD_FULL_NAME = "VALUE_AVRO_SCHEMA_FULL_NAME"


def with_schema_properties(
    chosen: Format, part: Part, written: Properties, inherited: Format | None
) -> Format:
    """Return a format with the schema properties of a WITH clause applied.

    A schema's id and name belong to one topic, so a derived source does not inherit them. It
    inherits only the way that NULL is written.
    """
    id_, name = f"{part}_SCHEMA_ID", _full_name_property(part, written)
    nulls = f"{part}_PROTOBUF_NULLABLE_REPRESENTATION"
    for property_, applies, needed in (
        (id_, chosen.is_registered, "AVRO, PROTOBUF or JSON_SR"),
        (name, chosen.has_schema, "AVRO or PROTOBUF"),
        (nulls, chosen.is_protobuf, "PROTOBUF or PROTOBUF_NOSR"),
    ):
        if property_ in written and not applies:
            cause = f"The {chosen.name} format has no use for {property_}."
            raise written.error(property_, cause, f"Remove it, or set {part}_FORMAT to {needed}.")
    usual_nulls = inherited.nulls if inherited and chosen.is_protobuf else None
    return replace(
        chosen,
        schema_id=written.integer(id_, minimum=1),
        full_name=_full_name(name, written),
        nulls=written.choice(nulls, get_args(Nulls)) or usual_nulls,
    )


def _full_name_property(part: Part, written: Properties) -> str:
    own = f"{part}_SCHEMA_FULL_NAME"
    if part == "KEY" or _OLD_FULL_NAME not in written:
        return own
    if own in written:
        raise written.error(own, f"{_OLD_FULL_NAME} is another name of {own}.", "Remove one.")
    return _OLD_FULL_NAME


def _full_name(property_: str, written: Properties) -> str | None:
    name = written.text(property_)
    if name is None or re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", name, re.ASCII):
        return name
    fix = "Write names of letters, digits and _ with dots between, as in 'plant.Reading'."
    raise written.error(property_, f"'{name}' cannot be the name of a schema.", fix)
