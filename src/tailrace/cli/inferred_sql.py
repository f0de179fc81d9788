"""The CREATE STREAM that `tailrace infer` prints."""

import re
from collections.abc import Sequence
from time import time

from tailrace.formats.guessing.columns import can_be_named
from tailrace.formats.guessing.samples import Sample
from tailrace.formats.guessing.time_columns import TimeGuess
from tailrace.model.types import BIGINT, STRING, ArrayType, MapType, SqlType, StructType
from tailrace.model.windows import DAY_MS
from tailrace.plan.queries.relations import PSEUDO_COLUMNS
from tailrace.sql.tokens import is_bare_name, quote_name, quote_string

_LINE_WIDTH = 80
_DELIMITER_NAMES = {"\t": "TAB", " ": "SPACE"}


def statement(
    name: str, struct: StructType, sample: Sample, guess: TimeGuess | None, zone: str | None
) -> str:
    topic = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
    properties: dict[str, object] = {"kafka_topic": topic, "value_format": "JSON"}
    if guess:
        properties |= _time_properties(struct, guess, zone)
        # Only a column of its own can be a TIMESTAMP in a zone.
        is_text = zone and len(guess.path) > 1 and not guess.unit
        struct = _retyped(struct, guess.path, STRING if is_text else guess.type)
        if "HHmm" in (guess.pattern or "") and guess.more:  # As a number, 0015 would be 15.
            struct = _retyped(struct, guess.more[:1], STRING)
    written = ", ".join(
        f"{key}={quote_string(value) if isinstance(value, str) else str(value).lower()}"
        for key, value in (properties | _file_properties(sample)).items()
        if value is not None
    )
    return f"CREATE STREAM {_name(name)} (\n{_fields(struct, '  ')}\n) WITH ({written});"


def _file_properties(sample: Sample) -> dict[str, object]:
    options = sample.options
    return {
        "null_values": ", ".join(sample.null_values) or None,
        "encoding": options.encoding,
        "file_delimiter": _DELIMITER_NAMES.get(options.separator or "", options.separator),
        "file_header": options.has_header,
        "row_names": options.row_names or None,
        "skip_lines": options.skip_lines or None,
        "skip_prefixes": ", ".join(options.skip_prefixes) or None,
        "decimal_mark": options.decimal_mark,
        "records_at": "->".join(options.records_at) or None,
    }


def _time_properties(struct: StructType, guess: TimeGuess, zone: str | None) -> dict[str, object]:
    paths = (guess.path, *((name,) for name in guess.more))
    is_usual_unit = (guess.unit, guess.type) == ("MILLISECONDS", BIGINT)
    return {
        "timestamp": ", ".join(_path(path, struct) for path in paths),
        "timestamp_format": guess.pattern,
        "timestamp_unit": None if is_usual_unit else guess.unit,
        "timestamp_zone": zone,
        # Windows would otherwise skip these records as `early`.
        "max_future": "NONE" if guess.latest_ms > time() * 1000 + DAY_MS else None,
    }


def _path(path: Sequence[str], struct: SqlType) -> str:
    steps = []
    for step in path:
        assert isinstance(struct, StructType)
        steps.append(f"`{step}`" if _needs_quotes(step, struct) else step)
        struct = dict(struct.fields)[step]
    return "->".join(steps)


def _retyped(struct: StructType, path: Sequence[str], type_: SqlType) -> StructType:
    fields = dict(struct.fields)
    inner = fields[path[0]]
    fields[path[0]] = _retyped(inner, path[1:], type_) if isinstance(inner, StructType) else type_
    return StructType(tuple(fields.items()))


def _fields(struct: StructType, indent: str) -> str:
    return ",\n".join(
        f"{indent}{quote_name(name) if _needs_quotes(name, struct) else name} {_type(each, indent)}"
        for name, each in struct.fields
        if can_be_named(name)
    )


def _type(type_: SqlType, indent: str) -> str:
    match type_:
        case ArrayType(item):
            return f"ARRAY<{_type(item, indent)}>"
        case MapType(_, value):
            return f"MAP<{STRING}, {_type(value, indent)}>"
        case StructType():
            lines = _fields(type_, f"{indent}  ")
            if len(lines) > _LINE_WIDTH:
                return f"STRUCT<\n{lines}\n{indent}>"
            return f"STRUCT<{' '.join(map(str.strip, lines.splitlines()))}>"
    return str(type_)


def _name(name: str) -> str:
    return name if name.isascii() and is_bare_name(name.upper()) else quote_name(name)


def _needs_quotes(name: str, struct: StructType) -> bool:
    """Without them a name is taken in upper case, which must not be another's."""
    upper = name.upper()
    is_shared = any(other.upper() == upper and other != name for other, _ in struct.fields)
    return is_shared or upper in PSEUDO_COLUMNS or _name(name) != name
