"""Answers a key lookup on the event loop, because the trip to a thread costs more than the lookup.

This is only a short cut. It applies to a statement that the engine has prepared, while no thread is
using the engine. It never refuses a request or reports an error: in any such case it gives no
answer, and the request goes the way of all other queries, in `queries`.
"""

from contextlib import suppress
from functools import partial
from typing import Any

from tailrace.engine.engine import Engine
from tailrace.engine.lookups import look_up
from tailrace.server.cursors import new_pull_id
from tailrace.server.forms import Form
from tailrace.server.privacy import check_query_of
from tailrace.server.roles import Role
from tailrace.server.rows import tuple_collector
from tailrace.server.service import Service


def answer_now(
    service: Service, sql: str, role: Role, form: type[Form], media_type: str
) -> tuple[bytes, bytes, bytes] | None:
    """Return the header, the rows and the end of the reply, or None."""
    if service.queries.has_room:
        with suppress(Exception):
            return service.db.engine.read_now(partial(_answer, sql, role, form, media_type))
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
