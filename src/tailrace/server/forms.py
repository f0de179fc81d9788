"""The three formats of a query's reply. Each method returns the next piece of the body."""

from collections.abc import Sequence
from typing import Any, Protocol

from starlette.types import Scope

from tailrace.engine.prints import is_raw
from tailrace.formats.json_values import ENCODER, to_json
from tailrace.model.text import timestamp_text
from tailrace.plan.steps import Query, scans
from tailrace.server.replies import DELIMITED, JSON, KSQL_JSON, Body, error_body, negotiate
from tailrace.server.rows import Deletion, column_text, encoder_for
from tailrace.server.streams import Framing


def json_line(value: object) -> bytes:
    return to_json(value) + b"\n"


class ReplyForm(Protocol):
    """How a query's reply is written."""

    def header(self, query_id: str) -> bytes: ...

    def rows(self, rows: Sequence[Any]) -> bytes: ...

    def end(self, message: str) -> bytes: ...

    def failure(self, error: Exception) -> bytes | None:
        """Return the last piece, or None to break the reply off."""


class Form:
    """The format of `/query-stream`: a header, then an array for each row."""

    def __init__(self, query: Query, media_type: str, *, is_push: bool) -> None:
        self.framing = Framing(media_type)
        self._query = query
        self._is_push = is_push
        self._encoder = encoder_for(tuple(output.term.type for output in query.outputs))

    def header(self, query_id: str) -> bytes:
        return self.framing.items(ENCODER.encode_lines([self.header_fields(query_id)]))

    def header_fields(self, query_id: str) -> Body:
        outputs = self._query.outputs
        return {
            "queryId": query_id if self._is_push else None,
            "columnNames": [output.name for output in outputs],
            "columnTypes": self._encoder.type_texts,
        }

    def rows(self, rows: Sequence[Any]) -> bytes:
        return self.framing.items(self._encoder.lines(rows))

    def end(self, message: str) -> bytes:
        return self.framing.end()

    def failure(self, error: Exception) -> bytes:
        return self.framing.end(json_line(error_body(error)))


class WrappedForm(Form):
    """The format of `/query`: each item is wrapped, as in {"header": ...} and {"row": ...}."""

    def __init__(self, query: Query, media_type: str, *, is_push: bool) -> None:
        super().__init__(query, media_type, is_push=is_push)
        self.framing = Framing(media_type, has_last_item=is_push)

    def header(self, query_id: str) -> bytes:
        keys = () if self._is_push else self._query.root.key
        schema = ", ".join(
            column_text(output.name, output.term.type) + (" KEY" if output.term in keys else "")
            for output in self._query.outputs
        )
        return self.framing.items(json_line({"header": {"queryId": query_id, "schema": schema}}))

    def rows(self, rows: Sequence[Any]) -> bytes:
        lines = (
            b'{"row":{"columns":%b%b}}\n'
            % (columns, b',"tombstone":true' * (type(row) is Deletion))
            for row, columns in zip(rows, self._encoder.lines(rows).splitlines(), strict=True)
        )
        return self.framing.items(b"".join(lines))

    def end(self, message: str) -> bytes:
        return self.framing.end(json_line({"finalMessage": message}) if self._is_push else b"")

    def failure(self, error: Exception) -> bytes:
        return self.framing.end(json_line({"errorMessage": error_body(error)}))


def stream_form(scope: Scope) -> tuple[type[Form], str]:
    """Return the format and the content type in which `/query-stream` answers a request."""
    media_type = negotiate(scope, DELIMITED, JSON, KSQL_JSON)
    return WrappedForm if media_type == KSQL_JSON else Form, media_type


class PrintForm(Form):
    """The format of PRINT: a line of text for each record.

    The query's first column must be the time, and its last the partition.
    """

    def __init__(self, query: Query) -> None:
        super().__init__(query, DELIMITED, is_push=True)
        self._source = scans(query.root)[0].source
        self._names = [output.name for output in query.outputs]

    def header(self, query_id: str) -> bytes:
        return b""

    def rows(self, rows: Sequence[Any]) -> bytes:
        return b"".join(map(self._record, rows))

    def _record(self, row: Sequence[Any]) -> bytes:
        key, value = map(_raw, row[1:3]) if is_raw(self._source) else self._decoded(row)
        time = "N/A" if row[0] is None else f"{timestamp_text(row[0])} Z"
        return b"rowtime: %b, key: %b, value: %b, partition: %d\n" % (
            time.replace("-", "/").replace("T", " ").encode(),
            key,
            value,
            row[-1] or 0,
        )

    def _decoded(self, row: Sequence[Any]) -> tuple[bytes, bytes]:
        values = dict(zip(self._names, self._encoder.shown([row])[0], strict=True))
        key = {column.name: values[column.name] for column in self._source.key_columns}
        value = {column.name: values[column.name] for column in self._source.value_columns}
        return (
            _shown(key if len(key) > 1 else next(iter(key.values()), None)),
            _shown(None if type(row) is Deletion else value),
        )


def _raw(data: bytes | None) -> bytes:
    """Show text as it is, on one line, and anything else as hexadecimal digits."""
    if data is None:
        return b"<null>"
    text = data.decode(errors="surrogateescape")
    text = text.replace("\n", "\\n").replace("\r", "\\r").replace("\t", "\\t")
    return (text if text.isprintable() else f"0x{data.hex().upper()}").encode()


def _shown(value: object) -> bytes:
    if value is None:
        return b"<null>"
    return to_json(value)[1:-1] if isinstance(value, str) else to_json(value)
