"""Which formats a source's key and value are written in, and whether its columns fit them.

A format comes from WITH, else from the query's leftmost source, else from the settings. One that
the columns do not fit is an error, never silently swapped for another: others read the topic too.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from msgspec.structs import replace

from tailrace.model.errors import AnalysisError, suggest
from tailrace.model.sources import Column, Format, FormatName, Source
from tailrace.model.types import (
    BIGINT,
    BYTES,
    DOUBLE,
    INTEGER,
    STRING,
    ArrayType,
    MapType,
    SqlType,
    is_nested,
    nested_types,
)
from tailrace.plan.statements.properties import Properties
from tailrace.plan.statements.schema_properties import Part, with_schema_properties

_FORMATS: tuple[FormatName, ...] = get_args(FormatName)
_WRAPPING_IS_A_CHOICE = ("JSON", "JSON_SR", "AVRO")
_KAFKA_TYPES = (INTEGER, BIGINT, DOUBLE, STRING, BYTES)
_NAMED_DELIMITERS = {"TAB": "\t", "SPACE": " "}


def choose_formats(
    columns: Sequence[Column], written: Properties, settings: Mapping[str, str], like: Source | None
) -> tuple[Format, Format]:
    """Return the key's and the value's format. `like` is the source to inherit them from."""
    keys = [column for column in columns if column.role == "key"]
    values = [column for column in columns if column.role == "value"]
    inherited_key = like.key_format if like else None
    if keys and inherited_key and inherited_key.name == "NONE":
        inherited_key = None
    key = choose_format("KEY", written, settings, inherited_key)
    inherited = like.value_format if like else None
    if inherited and inherited.is_unpacked:  # It is a format for input only.
        inherited = Format("JSON")
    value = choose_format("VALUE", written, settings, inherited)
    if key.is_unpacked:
        raise _error("KEY", written, f"{key.name} is a format for values.", "Use VALUE_FORMAT.")
    _check_fit("KEY", key, keys, written)
    _check_fit("VALUE", value, values, written)
    value = replace(value, null_values=written.texts("NULL_VALUES"))
    if value.null_values and value.name not in ("JSON", "DELIMITED"):
        cause = f"NULL_VALUES is for JSON and DELIMITED, and the value's format is {value.name}."
        raise written.error("NULL_VALUES", cause, "Remove it, and use NULLIF in the query.")
    bare_value = _is_bare(value, len(values), written, settings)
    return _wrap(key, bare=len(keys) == 1), _wrap(value, bare=bare_value)


def choose_format(
    part: Part, written: Properties, settings: Mapping[str, str], inherited: Format | None
) -> Format:
    own = f"{part}_FORMAT"
    if own in written and "FORMAT" in written:
        raise written.error(
            own,
            f"FORMAT sets both formats, so it cannot go with {own}.",
            "Use either FORMAT alone, or KEY_FORMAT and VALUE_FORMAT.",
        )
    text = written.text(own) or written.text("FORMAT") or (inherited.name if inherited else None)
    name = _format_name(text or _default_format(part, written, settings), part, written)
    same = inherited is not None and inherited.name == name
    fallback = inherited.delimiter if inherited and same else ","
    chosen = Format(name, _delimiter(part, name, written) or fallback)
    return with_schema_properties(chosen, part, written, inherited)


def _default_format(part: Part, written: Properties, settings: Mapping[str, str]) -> str:
    if name := settings.get(f"ksql.persistence.default.format.{part.lower()}"):
        return name
    if part == "KEY":
        return "KAFKA"
    raise _error(part, written, "The value's format is not given.", "Add VALUE_FORMAT='JSON'.")


def _format_name(text: str, part: Part, written: Properties) -> FormatName:
    for name in _FORMATS:
        if name == text.upper():
            return name
    raise _error(part, written, f"There is no format {text}.", suggest(text, _FORMATS, "formats"))


def _delimiter(part: Part, name: FormatName, written: Properties) -> str | None:
    own = f"{part}_DELIMITER"
    if own in written and name != "DELIMITED":
        raise written.error(
            own, f"{name} has no delimiter.", f"Remove {own}, or set {part}_FORMAT='DELIMITED'."
        )
    return read_delimiter(own, written)


def read_delimiter(own: str, written: Properties) -> str | None:
    if (text := written.text(own)) is None:
        return None
    if text.upper() in _NAMED_DELIMITERS:
        return _NAMED_DELIMITERS[text.upper()]
    if len(text) > 1 or text.isspace() or text == '"':
        raise written.error(
            own,
            f"{own} must be one character, other than white space or a double quote.",
            "For a tab or a space, write 'TAB' or 'SPACE'.",
        )
    return text


def _is_bare(value: Format, count: int, written: Properties, settings: Mapping[str, str]) -> bool:
    wrap = written.boolean("WRAP_SINGLE_VALUE")
    if wrap is None:
        default = settings.get("ksql.persistence.wrap.single.values", "true")
        return count == 1 and default.lower() == "false"
    if count != 1:
        cause = f"WRAP_SINGLE_VALUE needs exactly one value column, and there are {count}."
    elif not wrap and value.is_protobuf:
        cause = f"The {value.name} format always wraps a value in a message."
    elif wrap and not (value.name == "JSON" or value.has_schema):
        cause = f"The {value.name} format cannot wrap a value."
    else:
        return not wrap
    raise written.error("WRAP_SINGLE_VALUE", cause, "Remove WRAP_SINGLE_VALUE.")


def _wrap(chosen: Format, *, bare: bool) -> Format:
    return replace(chosen, wrapped=not (bare and chosen.name in _WRAPPING_IS_A_CHOICE))


def _check_fit(part: Part, chosen: Format, columns: Sequence[Column], written: Properties) -> None:
    for cause, fix in _misfits(part, chosen, columns):
        raise _error(part, written, cause, fix)


def _misfits(part: Part, chosen: Format, columns: Sequence[Column]) -> Iterator[tuple[str, str]]:
    name, use_json = chosen.name, f"Set {part}_FORMAT='JSON' in WITH (...)."
    for column in columns:
        subject = f"{part.lower()} column {column.name}, which is {column.type}"
        maps = [inner for inner in nested_types(column.type) if isinstance(inner, MapType)]
        if maps and part == "KEY":
            yield (
                f"A key cannot hold a map, whose entries have no fixed order; see {subject}.",
                "Use a STRUCT, or single entries of the map.",
            )
        if not _holds(chosen, column.type):
            yield f"The {name} format cannot hold {subject}.", use_json
        map_keys = (STRING, INTEGER, BIGINT) if chosen.is_protobuf else (STRING,)
        if any(inner.key not in map_keys for inner in maps):
            kinds = "strings or integers" if chosen.is_protobuf else "strings"
            yield (
                f"In {name} a map's keys are {kinds}, so it cannot hold {subject}.",
                "Use MAP<STRING, ...>.",
            )
    if name == "KAFKA" and len(columns) > 1:
        yield (
            f"The KAFKA format holds one column, and the {part.lower()} has {len(columns)}.",
            use_json,
        )


def _holds(chosen: Format, type_: SqlType) -> bool:
    if chosen.name == "KAFKA":
        return type_ in _KAFKA_TYPES
    if chosen.is_protobuf:
        return not any(map(_is_collection_of_collections, nested_types(type_)))
    return not is_nested(type_) if chosen.name == "DELIMITED" else chosen.name != "NONE"


def _is_collection_of_collections(type_: SqlType) -> bool:
    match type_:
        case ArrayType(item=inner) | MapType(value=inner):
            return isinstance(inner, ArrayType | MapType)
    return False


def _error(part: Part, written: Properties, cause: str, fix: str) -> AnalysisError:
    return written.error("FORMAT" if "FORMAT" in written else f"{part}_FORMAT", cause, fix)
