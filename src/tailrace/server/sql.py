"""`GET /sql?q=...&format=csv|json`: one query's rows, for spreadsheets and dashboards."""

from collections.abc import Sequence
from itertools import starmap
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from tailrace.engine.engine import Engine
from tailrace.formats.csv_writer import CsvWriter
from tailrace.formats.iso_times import TIME_TYPES
from tailrace.formats.writers import JsonArrayWriter, Writer
from tailrace.model.errors import AnalysisError
from tailrace.model.sources import Column
from tailrace.model.types import BIGINT, STRING
from tailrace.plan.actions import PullQuery
from tailrace.plan.analysis import result_columns, shown_columns
from tailrace.plan.steps import Query
from tailrace.server.queries import Answer
from tailrace.server.replies import JSON, Refusal
from tailrace.server.roles import role_of
from tailrace.server.rows import encoder_for
from tailrace.server.scripts import RequestScript, SqlRequest
from tailrace.server.service import service_of
from tailrace.server.streams import Streamed
from tailrace.sql.statements import Select

_FORMATS: dict[str, tuple[str, type[Writer]]] = {
    "json": (JSON, JsonArrayWriter),
    "csv": ("text/csv; charset=utf-8", CsvWriter),
}


async def sql(request: Request) -> Response:
    texts, name = request.query_params.getlist("q"), request.query_params.get("format", "json")
    if len(texts) != 1 or not texts[0]:
        raise Refusal(400, "The address needs one query.", "Write /sql?q=SELECT...&format=csv.")
    if name.lower() not in _FORMATS:
        raise Refusal(400, f"There is no format {name!r}.", "Write format=csv or format=json.")
    if len(texts[0].encode()) > (limit := service_of(request).limits.request_bytes):
        raise Refusal(414, f"The query is longer than {limit:,} bytes.")
    # A browser sends no Origin for an image or a script, but it does say which site asks for it.
    is_foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if is_foreign and request.headers.get("sec-fetch-dest") != "document":
        raise Refusal(403, "Pages of other sites may not use this server.")
    script = RequestScript(SqlRequest(sql=texts[0]), role_of(request))
    return Streamed(_TableAnswer(request, script, *_FORMATS[name.lower()]).send, script.failure)


class _TableForm:
    """Rows as a CSV or JSON file has them. Times are text, as in the server's other replies."""

    def __init__(self, columns: Sequence[Column], writer: type[Writer]) -> None:
        types = [each.type for each in columns]
        if writer is CsvWriter:  # It writes times itself, and marks them as UTC.
            types = [BIGINT if type_ in TIME_TYPES else type_ for type_ in types]
        self._encoder = encoder_for(tuple(types))
        shown = [
            Column(each.name, STRING) if type_ in TIME_TYPES else each
            for each, type_ in zip(columns, types, strict=True)
        ]
        self._writer, self._is_open = writer(shown, (), False), False

    def header(self, query_id: str) -> bytes:
        return b""

    def rows(self, rows: Sequence[Any]) -> bytes:
        data = self._writer.encode(list(starmap(self._writer.row, self._encoder.shown(rows))))
        was_open, self._is_open = self._is_open, True
        return data if was_open else self._writer.opening(data)

    def end(self, message: str) -> bytes:
        return self.rows([]) + self._writer.closing()

    def failure(self, error: Exception) -> None:
        """A table has no place for an error. The reply is broken off, so none takes it as whole."""


class _TableAnswer(Answer):
    headers = ((b"x-content-type-options", b"nosniff"),)

    def __init__(
        self, request: Request, script: RequestScript, media_type: str, writer: type[Writer]
    ) -> None:
        super().__init__(request, script, media_type)
        self._writer = writer

    def _plan(self, engine: Engine) -> PullQuery:
        statement = self._script.only_statement()
        if not isinstance(statement, Select) or statement.emit:
            cause = "/sql takes only a SELECT that has no EMIT."
            fix = "Send a push query to /query-stream, and other statements to /ksql."
            raise AnalysisError(cause, span=statement.span, fix=fix)
        action = engine.inquire(statement)
        assert isinstance(action, PullQuery)
        return action

    def _form_of(self, engine: Engine, query: Query) -> _TableForm:
        columns_of = shown_columns if self._writer is CsvWriter else result_columns
        return _TableForm(columns_of(query), self._writer)
