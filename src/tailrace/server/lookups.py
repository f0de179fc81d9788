"""Answers a key lookup at once, because the trip to another thread costs more than the lookup.

This is only a short cut. It applies to a statement that the engine has prepared, while no thread is
using the engine. It never refuses a request or reports an error: in any such case it gives no
answer, and the request goes the way of all other queries, in `queries`.
"""

from contextlib import suppress
from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.types import Message, Scope

from tailrace.engine.engine import Engine
from tailrace.engine.lookups import look_up
from tailrace.server.bodies import check_length, decode, known_length
from tailrace.server.cursors import new_pull_id
from tailrace.server.forms import Form, stream_form
from tailrace.server.guard import Guard
from tailrace.server.privacy import check_query_of
from tailrace.server.replies import Refusal
from tailrace.server.roles import SCOPE_KEY, Role
from tailrace.server.rows import tuple_collector
from tailrace.server.scripts import SqlRequest
from tailrace.server.service import Service
from tailrace.server.streams import end_message, start_message

_MOST_BYTES = 4096  # Longer statements are never prepared.


class LookupRequests:
    """Answers whole requests to `/query-stream`, in any thread, with the checks of that route."""

    def __init__(self, app: Starlette) -> None:
        self._app = app
        self._service: Service = app.state.service
        self._guard = Guard(app, self._service.settings)

    def admits(self, scope: Scope) -> bool:
        """Say whether a request may be a lookup, and is sure to be let in. It reads no body."""
        if scope["path"] != "/query-stream" or scope["method"] != "POST":
            return False
        scope["app"] = self._app
        with suppress(Exception):
            check_length(scope, min(_MOST_BYTES, self._service.limits.request_bytes))
            if known_length(scope) and (role := self._guard.known_role(scope)):
                scope[SCOPE_KEY] = role
                return True
        return False

    def answer(self, scope: Scope, body: bytes) -> tuple[Message, Message] | None:
        """Return the reply to a request that was admitted, given what has come of its body."""
        if len(body) == known_length(scope):
            with suppress(Refusal):
                asked, (form, media_type) = decode(body, SqlRequest), stream_form(scope)
                if parts := answer_now(self._service, asked, scope[SCOPE_KEY], form, media_type):
                    return start_message(media_type), end_message(b"".join(parts))
        return None


def answer_now(
    service: Service, asked: SqlRequest, role: Role, form: type[Form], media_type: str
) -> tuple[bytes, bytes, bytes] | None:
    """Return the header, the rows and the end of the reply, or None."""
    if service.queries.has_room and not asked.details:
        with suppress(Exception):
            return service.db.engine.read_now(partial(_answer, asked.text, role, form, media_type))
    return None


def _answer(
    sql: str, role: Role, form_type: type[Form], media_type: str, engine: Engine
) -> tuple[bytes, bytes, bytes] | None:
    if (action := engine.lookups.find(sql, only_simple=True)) is None:
        return None
    check_query_of(role, engine, action.query)
    engine.demand.note()
    rows: list[Any] = []
    if not look_up(engine.backend, action, tuple_collector(action.query, rows.extend)):
        return None
    form = form_type(action.query, media_type, is_push=False)
    return form.header(new_pull_id()), form.rows(rows) if rows else b"", form.end("")
