"""The properties that say how a source's files are laid out. Only files and pipes go by them."""

from tailrace.model.sources import FileOptions
from tailrace.plan.statements.properties import Properties
from tailrace.plan.statements.source_formats import read_delimiter


def file_options(written: Properties) -> FileOptions:
    path = written.text("RECORDS_AT")
    return FileOptions(
        encoding=_encoding(written),
        separator=read_delimiter("FILE_DELIMITER", written),
        has_header=written.boolean("FILE_HEADER"),
        row_names=bool(written.boolean("ROW_NAMES")),
        skip_lines=written.integer("SKIP_LINES", minimum=0) or 0,
        skip_prefixes=written.texts("SKIP_PREFIXES"),
        decimal_mark=written.choice("DECIMAL_MARK", (".", ",")),
        records_at=tuple(name.strip().strip("`") for name in path.split("->")) if path else (),
    )


def is_encoding(name: str) -> bool:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        return False
    return True


def _encoding(written: Properties) -> str | None:
    if (name := written.text("ENCODING")) is not None and not is_encoding(name):
        fix = "Use one of Python's, such as 'windows-1252', 'latin-1' or 'shift_jis'."
        raise written.error("ENCODING", f"There is no text encoding '{name}'.", fix)
    return name
