"""The text of a CSV or DELIMITED field to a SQL value, and back."""

from binascii import b2a_base64
from collections.abc import Callable
from typing import Any

from tailrace.formats.coercion import field_coercer
from tailrace.formats.decimal_marks import Mark, plain_number
from tailrace.formats.json_values import parse_json, to_json
from tailrace.formats.missing import NotFinite
from tailrace.formats.scalars import Coercer, refuse, scalar_coercer
from tailrace.model import types
from tailrace.model.records import Field
from tailrace.model.types import DecimalType, SqlType, is_nested, is_numeric

_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "1"), True),
    **dict.fromkeys(("false", "f", "no", "0"), False),
}
# Spreadsheets count days from 1900, and SQL from 1970. These are 1982 to 2064, or 2052 to 2134.
SPREADSHEET_DAYS = range(30_000, 60_000)


def cell_reader(field: Field, mark: Mark | None = None, *, finite: bool = False) -> Coercer:
    """Return a function from a field's text to its value; it raises ValueError.

    `finite` is as for `coercer`.
    """
    if is_nested(field.type):
        convert = _nested(field, finite)
    elif field.type == types.BOOLEAN:
        convert = _boolean
    else:
        convert = scalar_coercer(field.type, field.null_values)
    if field.type == types.STRING:
        return lambda text: convert(text) if text else None
    if mark and is_numeric(field.type):
        convert = _with_mark(convert, mark, field.type)

    def read(text: str) -> Any:
        try:
            return convert(text) if (text := text.strip()) else None
        except NotFinite as error:
            if finite:
                raise
            return error.number

    return read


def _boolean(text: str) -> bool:
    value = _BOOLEANS.get(text.lower())
    return refuse(text, types.BOOLEAN) if value is None else value


def _nested(field: Field, finite: bool) -> Coercer:
    coerce = field_coercer(field, finite)

    def convert(text: str) -> Any:
        try:
            value = parse_json(text.encode(errors="surrogateescape"))
        except ValueError:
            refuse(text, f"{field.type} as JSON text")
        return coerce(value)

    return convert


def _with_mark(convert: Coercer, mark: Mark, type_: SqlType) -> Coercer:
    is_whole = type_ in types.INTEGER_RANGES
    return lambda text: convert(plain_number(text, mark, is_whole=is_whole))


def cell_writer(type_: SqlType) -> Callable[[Any], str]:
    """Return a function from a value that is not NULL to its text."""
    if is_nested(type_):
        return lambda value: to_json(value).decode()
    if isinstance(type_, DecimalType):
        return lambda value: format(value, "f")
    if type_ == types.BOOLEAN:
        return lambda value: "true" if value else "false"
    if type_ == types.BYTES:
        return lambda value: b2a_base64(value, newline=False).decode()
    return str


def quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
