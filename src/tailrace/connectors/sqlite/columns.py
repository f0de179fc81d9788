"""SQL types as SQLite's. A column there takes any value, but its *affinity* may convert it."""

from tailrace.model import types
from tailrace.model.types import DecimalType, SqlType

_EXACT_DIGITS = 15  # A numeric column keeps this many of a fraction's digits.
_TYPES: dict[SqlType, str] = {
    types.BOOLEAN: "BOOLEAN",
    types.INTEGER: "INTEGER",
    types.BIGINT: "BIGINT",
    types.DOUBLE: "REAL",
    types.BYTES: "BLOB",
    types.TIMESTAMP: "TIMESTAMP",
    types.DATE: "DATE",
    types.TIME: "TIME",
}
# SQLite's rule: the first of these parts that a declared type has gives its affinity.
_AFFINITIES = {
    "INT": "INTEGER",
    **dict.fromkeys(("CHAR", "CLOB", "TEXT"), "TEXT"),
    "BLOB": "BLOB",
    **dict.fromkeys(("REAL", "FLOA", "DOUB"), "REAL"),
}


def type_for(type_: SqlType) -> str:
    if isinstance(type_, DecimalType) and type_.precision <= _EXACT_DIGITS:
        return str(type_)
    return _TYPES.get(type_, "TEXT")


def affinity(declared: str) -> str:
    found = (kind for part, kind in _AFFINITIES.items() if part in declared.upper())
    return next(found, "NUMERIC" if declared else "BLOB")


def accepts(kind: str, type_: SqlType) -> bool:
    """Say whether a column of this affinity keeps such values as they are."""
    if kind == "BLOB" or isinstance(type_, DecimalType):
        return True
    if type_ == types.STRING:  # Any other would turn '007' into 7.
        return kind == "TEXT"
    if type_ == types.BOOLEAN or types.is_numeric(type_):
        return kind != "TEXT"
    return kind in ("TEXT", "NUMERIC")
