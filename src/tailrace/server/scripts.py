"""The SQL of one request. Its properties and variables last only as long as the request."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Struct
from starlette.responses import Response

from tailrace.engine.engine import Engine
from tailrace.engine.push import OFFSET_RESETS
from tailrace.formats.json_values import to_json
from tailrace.model.errors import AnalysisError, Script
from tailrace.server.replies import BAD_STATEMENT, Body, Refusal, error_reply
from tailrace.server.roles import Role, check_statement
from tailrace.sql.statements import Statement


class SqlRequest(Struct, rename="camel"):
    """The body of a request with SQL.

    `/query-stream` says `sql` and `properties` where the other routes say `ksql` and
    `streamsProperties`. Clients mix them up, so every route takes both.
    """

    ksql: str | None = None
    sql: str | None = None
    streams_properties: dict[str, Any] | None = None
    properties: dict[str, Any] | None = None
    session_variables: dict[str, Any] | None = None
    details: bool = False  # See `details.py`.

    @property
    def text(self) -> str:
        return self.ksql or self.sql or ""


class RequestScript:
    """Gives a request's statements one at a time, with its own properties and variables."""

    def __init__(self, request: SqlRequest, role: Role) -> None:
        if not (text := request.text):
            raise Refusal(400, "The request has no SQL.", 'Give it as "ksql" or "sql".')
        self.text, self.role, self.wants_details = text, role, request.details
        self.overrides = _texts((request.streams_properties or {}) | (request.properties or {}))
        self.statement: Statement | None = None  # The one that is being carried out.
        self._variables = {k.upper(): v for k, v in _texts(request.session_variables or {}).items()}
        self._statements: Iterator[Statement] = iter(())
        self._is_parsed = False

    @contextmanager
    def scope(self, engine: Engine) -> Iterator[None]:
        """Apply the request's properties and variables over the server's, for one transaction."""
        properties, variables = dict(engine.properties), dict(engine.variables)
        if any(name in self.overrides for name in OFFSET_RESETS):
            for name in OFFSET_RESETS:
                engine.properties.pop(name, None)
        engine.properties.update(self.overrides)
        engine.variables.update(self._variables)
        # Parsing is lazy. Asking again tells the engine whose variables are in force.
        statements = engine.parse(Script("<request>", self.text))
        if not self._is_parsed:
            self._statements, self._is_parsed = statements, True
        try:
            yield
        finally:
            self.overrides = _restore(engine.properties, properties, self.overrides)
            self._variables = _restore(engine.variables, variables, self._variables)

    def advance(self) -> Statement | None:
        """Return the next statement, or refuse it if the role may not run it."""
        self.statement = None
        self.statement = next(self._statements, None)
        if self.statement is not None:
            check_statement(self.role, self.statement)
        return self.statement

    def only_statement(self, first: Statement | None = None) -> Statement:
        """Return the next statement, or `first` if that has been read. It must be the last."""
        if (statement := first or self.advance()) is None:
            raise Refusal(400, "The request has no query.", code=BAD_STATEMENT)
        if (extra := self.advance()) is not None:
            fix = "Send each in a request of its own."
            raise AnalysisError("Nothing may follow the query.", span=extra.span, fix=fix)
        self.statement = statement
        return statement

    def failure(self, error: Exception, entities: list[Body] | None = None) -> Response:
        text = f"{self.statement.span.text};" if self.statement else self.text
        more = {"@type": "statement_error", "statementText": text, "entities": entities or []}
        return error_reply(error, **more)


def _texts(values: dict[str, Any]) -> dict[str, str]:
    return {k: v if isinstance(v, str) else to_json(v).decode() for k, v in values.items()}


def _restore(values: dict[str, str], before: dict[str, str], own: dict[str, str]) -> dict[str, str]:
    """Put back the server's values, and return the request's."""
    changed = {k: v for k, v in values.items() if k in own or before.get(k) != v}
    values.clear()
    values.update(before)
    return changed
