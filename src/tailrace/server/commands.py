"""`/ksql` and `/status`. A statement has been carried out and committed before it is answered."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from tailrace.engine.engine import Engine
from tailrace.engine.inserts import insert_all, records_of
from tailrace.engine.topics import Assertion
from tailrace.engine.transactions import only_defines
from tailrace.plan.actions import InsertRows
from tailrace.server.assertions import assertion_entity
from tailrace.server.bodies import read_json
from tailrace.server.details import insert_warnings
from tailrace.server.entities import entity_of
from tailrace.server.replies import (
    JSON,
    KSQL_JSON,
    WRONG_ENDPOINT,
    Body,
    Refusal,
    json_reply,
    negotiate,
)
from tailrace.server.roles import is_admin, role_of
from tailrace.server.scripts import RequestScript, SqlRequest
from tailrace.server.service import service_of
from tailrace.sql import statements as sql

_NOTE = "server commands"  # The next sequence number, and the status of the latest commands.
_COMMANDS_KEPT = 200


async def ksql(request: Request) -> Response:
    service, media_type = service_of(request), negotiate(request.scope, JSON, KSQL_JSON)
    body = await read_json(request, SqlRequest, service.limits.request_bytes)
    script = RequestScript(body, role_of(request))
    answer = partial(Commands(request, script).answer, media_type)
    return await service.resends.once(request, script.text, answer)


class Commands:
    """Carries out the statements of one request, and collects an entity for each."""

    def __init__(self, request: Request, script: RequestScript) -> None:
        self._request, self._service, self._script = request, service_of(request), script
        self._entities: list[Body] = []

    async def answer(self, media_type: str) -> Response:
        service, entities = self._service, self._entities
        try:
            while statement := await service.in_thread(self._define):
                if isinstance(statement, sql.InsertValues):
                    entities += await service.store(partial(self._insert, statement))
                elif isinstance(statement, Assertion):
                    entities.append(_of(statement, await assertion_entity(service, statement)))
                else:
                    entities += await service.transact(partial(self._run, statement))
        except Exception as error:
            return self._script.failure(error, entities)
        return json_reply(entities, media_type=media_type)

    def _define(self) -> sql.Statement | None:
        """Run the definitions that come next, so that their queries start together.

        Return the statement that follows them, or None at the end.
        """
        engine = self._service.db.engine
        with engine.script():
            while True:
                with engine.transaction():
                    with self._script.scope(engine):
                        statement = self._script.advance()
                    if statement is None or not only_defines(statement):
                        return statement
                    committed = self._run(statement, engine)
                self._entities += committed

    def _run(self, statement: sql.Statement, engine: Engine) -> list[Body]:
        """As in ksqlDB, SET and DEFINE give no entity."""
        with self._script.scope(engine):
            if isinstance(statement, sql.Select | sql.Print):
                cause, fix = "/ksql does not run SELECT or PRINT.", "Use /query or /query-stream."
                raise Refusal(400, cause, fix, WRONG_ENDPOINT)
            before = set(engine.graph.queries)
            outcome = engine.execute(statement)
            if isinstance(statement, sql.SetProperty | sql.Define):
                return []
            if isinstance(outcome, str):
                started = next(iter(engine.graph.queries.keys() - before), None)
                entity = _record(engine, _command_id(statement), outcome, started)
            else:
                rates, host = self._service.rates, _host(self._request)
                entity = entity_of(engine, rates, statement, self._script, host)
            return [_of(statement, entity)]

    def _insert(self, statement: sql.InsertValues, engine: Engine) -> list[Body]:
        """As in ksqlDB, it gives no entity, unless the request asks for details."""
        with self._script.scope(engine):
            action, span = engine.plan(statement), statement.span
            assert isinstance(action, InsertRows)
            records = records_of(action, span, engine.clock())
            inserted = insert_all(engine.backend, action.target, records, span)
        if not self._script.wants_details:
            return []
        told = insert_warnings(inserted, action.target.name, quotes_causes=is_admin(self._request))
        entity = {"@type": "inserted", "rows": len(records) - len(inserted.repeats)}
        return [_of(statement, entity) | {"warnings": [{"message": each} for each in told]}]


def _of(statement: sql.Statement, entity: Body) -> Body:
    return {**entity, "statementText": f"{statement.span.text};", "warnings": []}


def _host(request: Request) -> str:
    """Return HOST:PORT with just one colon, as ksqlDB's clients split it there."""
    url = request.url
    port = url.port or (443 if url.is_secure else 80)
    return f"{(url.hostname or '').replace(':', '-')}:{port}"


def _command_id(statement: sql.Statement) -> str:
    match statement:
        case sql.Create() | sql.Drop() | sql.Alter():
            kind, action = "table" if statement.is_table else "stream", type(statement).__name__
            return f"{kind}/{statement.name.text}/{action.lower()}"
        case sql.ControlAlert():
            return f"{statement.action.lower()}/{statement.name.text}/execute"
        case sql.InsertSelect():
            return f"stream/{statement.target.text}/create"
        case sql.ControlQuery():
            query_id = statement.query_id.text if statement.query_id else "ALL"
            return f"{statement.action.lower()}/{query_id}/execute"
    assert isinstance(statement, sql.CreateType | sql.DropType)
    return (
        f"type/{statement.name.text}/{'drop' if isinstance(statement, sql.DropType) else 'create'}"
    )


def _history(engine: Engine) -> tuple[int, dict[str, Body]]:
    number, commands = engine.backend.metadata.get(_NOTE) or (0, {})
    return number, commands


def _record(engine: Engine, command_id: str, message: str, query_id: str | None) -> Body:
    number, commands = _history(engine)
    kept = [each for each in commands.items() if each[0] != command_id][1 - _COMMANDS_KEPT :]
    status = {"status": "SUCCESS", "message": message, "queryId": query_id}
    engine.backend.metadata[_NOTE] = [number + 1, dict([*kept, (command_id, status)])]
    return {
        "@type": "currentStatus",
        "commandId": command_id,
        "commandStatus": status,
        "commandSequenceNumber": number,
    }


def _statuses(engine: Engine) -> dict[str, Body]:
    _, commands = _history(engine)
    running = {None, *engine.graph.queries}
    return {
        command_id: each if each["queryId"] in running else each | {"status": "TERMINATED"}
        for command_id, each in commands.items()
    }


async def all_statuses(request: Request) -> Response:
    statuses = await service_of(request).transact(_statuses)
    return json_reply({"commandStatuses": {k: each["status"] for k, each in statuses.items()}})


async def status(request: Request) -> Response:
    command_id = request.path_params["command"].replace("`", "")
    statuses = await service_of(request).transact(_statuses)
    if command_id not in statuses:
        raise Refusal(404, f"There is no command {command_id}.", "/status lists the latest ones.")
    return json_reply(statuses[command_id])
