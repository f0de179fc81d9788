"""`/query`, `/query-stream` and `/close-query`."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from hashlib import sha256

from msgspec import Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from tailrace.engine.engine import Engine
from tailrace.engine.prints import print_query
from tailrace.engine.pull import Pull
from tailrace.engine.push import push_start_ms
from tailrace.model.errors import AnalysisError, QueryStopped, StorageError
from tailrace.plan.actions import PullQuery, PushQuery
from tailrace.plan.steps import Output, Query, scans
from tailrace.server.bodies import decode, read_json, read_whole
from tailrace.server.cursors import Cursor, PullCursor, PushCursor
from tailrace.server.details import CAUGHT_UP, DetailedForm
from tailrace.server.forms import Form, PrintForm, ReplyForm, WrappedForm, stream_form
from tailrace.server.lookups import answer_now
from tailrace.server.privacy import check_query_of
from tailrace.server.replies import DELIMITED, JSON, KSQL_JSON, Refusal, negotiate
from tailrace.server.roles import is_admin, role_of
from tailrace.server.scripts import RequestScript, SqlRequest
from tailrace.server.service import service_of
from tailrace.server.streams import Streamed, Wire
from tailrace.sql.statements import Define, Print, Select, SetProperty

# How long a query that has been stopped waits for its client to take what was being sent.
_LAST_WRITE_SECONDS = 1
_DISK_RETRY_SECONDS = 0.5


class CloseRequest(Struct, rename="camel"):
    """The body of `/close-query`."""

    query_id: str


def query(request: Request, body: bytes) -> Response:
    return _answer(request, body, WrappedForm, negotiate(request.scope, JSON, KSQL_JSON, DELIMITED))


async def query_stream(request: Request) -> Response:
    form, media_type = stream_form(request.scope)
    body = await read_whole(request, service_of(request).limits.request_bytes)
    return _answer(request, body, form, media_type)


async def close_query(request: Request) -> Response:
    service = service_of(request)
    query_id = (await read_json(request, CloseRequest, service.limits.request_bytes)).query_id

    def close(engine: Engine) -> None:
        if query_id not in engine.transients.by_id:
            raise Refusal(400, f"There is no push query {query_id}.", "SHOW QUERIES lists them.")
        if not is_admin(request) and service.owners.get(query_id) != _caller(request):
            raise Refusal(403, "Only an admin may close the query of another.")
        engine.transients.stop(query_id, "Another client closed it.")

    await service.transact(close)
    return Response()


def _caller(request: Request) -> bytes:
    return sha256(request.headers.get("authorization", "").encode()).digest()


def _answer(request: Request, body: bytes, form: type[Form], media_type: str) -> Response:
    service, role = service_of(request), role_of(request)
    asked = decode(body, SqlRequest)
    if parts := answer_now(service, asked, role, form, media_type):
        return Streamed(partial(_send_whole, media_type, _splits(request, media_type), *parts))
    script = RequestScript(asked, role)
    return Streamed(Answer(request, script, media_type, form).send, script.failure)


async def _send_whole(
    media_type: str, splits: bool, header: bytes, rows: bytes, end: bytes, wire: Wire
) -> None:
    await wire.start(media_type)
    if not splits:
        await wire.end(header + rows + end)
        return
    for piece in header, *_split(rows):
        await wire.write(piece)
    await wire.end(end)


def _splits(request: Request, media_type: str) -> bool:
    """Say whether each row needs a chunk of its own, as for ksqlDB's Python and Node clients."""
    is_delimited_h2 = media_type == DELIMITED and request.scope["http_version"] == "2"
    return bool(is_delimited_h2 or request.scope["path"] == "/query")


class Answer:
    """Runs one query for one request, from planning it to sending the last byte of its reply."""

    _cursor: Cursor
    _form: ReplyForm
    headers: tuple[tuple[bytes, bytes], ...] = ()

    def __init__(
        self, request: Request, script: RequestScript, media_type: str, form: type[Form] = Form
    ) -> None:
        self._request, self._script, self._media_type = request, script, media_type
        self._form_type = form
        self._service = service_of(request)
        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()
        self._is_stopped = self._owes_caught_up = False
        self._error: Exception | None = None
        self._deadline: asyncio.Timeout | None = None
        self._timer: asyncio.TimerHandle | None = None  # It stops a pull query at its time limit.
        self._push: PushCursor | None = None
        self._pull: Pull | None = None  # Set for a pull query that is not a lookup.
        self._splits = _splits(request, media_type)

    async def send(self, wire: Wire) -> None:
        with self._service.queries.hold(self._stop):
            try:
                service = self._service
                is_lookup = service.db.engine.lookups.knows(self._script.text)
                pieces = await (service.lookups.read if is_lookup else service.transact)(self._open)
                if self._pull:
                    pieces += await self._first_rows(self._pull)
                counts = {
                    b"tailrace-passed-over": self._push.passed_over if self._push else 0,
                    b"tailrace-skipped": self._pull.skipped if self._pull else 0,
                }
                headers = [(name, b"%d" % count) for name, count in counts.items() if count]
                await wire.start(self._media_type, *self.headers, *headers)
                if self._cursor.is_done and not self._splits:
                    await wire.end(b"".join([*pieces, self._completion()]))
                else:
                    await self._stream(wire, pieces)
            finally:
                await self._close()

    def _open(self, engine: Engine) -> list[bytes]:
        with self._script.scope(engine):
            action = engine.lookups.find(self._script.text) or self._plan(engine)
            statement = self._script.statement
            check = partial(check_query_of, self._script.role, engine, action.query)
            check()
            if isinstance(action, PullQuery):
                self._cursor = cursor = PullCursor(self._service, engine, action)
                self._pull = cursor.pull
            else:
                assert statement is not None
                start_ms, wake = (
                    push_start_ms(engine.properties, statement),
                    self._on_loop(self._woken.set),
                )
                self._push = PushCursor(self._service, engine, action.query, start_ms, wake, check)
                self._service.owners[self._push.id] = _caller(self._request)
                self._cursor, self._push.collector.end = self._push, self._on_loop(self._stop)
                self._push.reports_windows = self._owes_caught_up = self._script.wants_details
        self._form = self._form_of(engine, action.query)
        return [self._form.header(self._cursor.id), *self._pieces()]

    def _form_of(self, engine: Engine, query: Query) -> ReplyForm:
        is_print = isinstance(self._script.statement, Print)
        if self._script.wants_details:
            self._media_type = DELIMITED
            return DetailedForm(engine, query, self._push, is_print=is_print)
        if is_print:
            return PrintForm(query)
        return self._form_type(query, self._media_type, is_push=self._push is not None)

    def _plan(self, engine: Engine) -> PullQuery | PushQuery:
        statement = _only_query(engine, self._script)
        if isinstance(statement, Select):
            action = engine.inquire(statement)
            assert isinstance(action, PullQuery | PushQuery)
            return action
        if self._request.scope["path"] != "/query":
            self._media_type = negotiate(self._request.scope, DELIMITED)
        printed = print_query(engine.backend, statement)
        partition = Output("ROWPARTITION", scans(printed.root)[0].partition)
        return PushQuery(replace(printed, outputs=(*printed.outputs, partition)))

    async def _first_rows(self, pull: Pull) -> list[bytes]:
        """Wait for a pull query's first rows, so that an earlier failure gets an error status."""
        self._timer = self._loop.call_later(pull.timeout_seconds, self._stop, pull.overdue())
        watcher, pieces = asyncio.create_task(self._stop_on_disconnect()), list[bytes]()
        try:
            while not (pieces or self._cursor.is_done or self._is_stopped):
                pieces = await self._next()
        finally:
            watcher.cancel()
        if self._is_stopped:
            raise self._error or QueryStopped("The client has gone.")
        return pieces

    async def _stream(self, wire: Wire, pieces: list[bytes]) -> None:
        watcher = asyncio.create_task(self._stop_on_disconnect())
        try:
            async with asyncio.timeout(
                _LAST_WRITE_SECONDS if self._is_stopped else None
            ) as deadline:
                self._deadline = deadline
                if not any(pieces):  # PRINT has no first line, and its topic may be quiet.
                    await wire.flush()
                while True:
                    for piece in pieces:
                        await wire.write(piece)
                    if self._cursor.is_done or self._is_stopped:
                        break
                    pieces = await self._next()
                error = self._error
                ending = self._completion() if error is None else self._form.failure(error)
                if ending is not None:
                    await wire.end(ending)
        except TimeoutError:
            pass  # The client has gone, or has stopped reading.
        finally:
            self._deadline = None
            watcher.cancel()

    async def _next(self) -> list[bytes]:
        if self._cursor.is_waiting:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._cursor.patience_seconds):
                    await self._woken.wait()
        self._woken.clear()
        in_thread = self._service.in_scan_thread if self._pull else self._service.in_thread
        try:
            return [] if self._is_stopped else await in_thread(self._step)
        except Exception as error:
            if self._push and isinstance(error, StorageError):  # Its position is still good.
                await asyncio.sleep(_DISK_RETRY_SECONDS)
                self._woken.set()
            else:
                self._stop(error)
            return []

    def _step(self) -> list[bytes]:
        self._cursor.step()
        pieces, push = self._pieces(), self._push
        if self._owes_caught_up and push and push.has_caught_up and not push.is_done:
            self._owes_caught_up = False
            pieces.append(CAUGHT_UP)
        return pieces

    def _pieces(self) -> list[bytes]:
        rows = self._cursor.drain()
        if not rows:
            return []
        data = self._form.rows(rows)
        return _split(data) if self._splits else [data]

    def _completion(self) -> bytes:
        return self._form.end(
            "Limit Reached" if self._cursor.collector.remaining == 0 else "Query Completed"
        )

    async def _stop_on_disconnect(self) -> None:
        while (await self._request.receive())["type"] != "http.disconnect":
            pass
        self._stop()

    def _stop(self, error: Exception | None = None) -> None:
        if not self._is_stopped:
            self._is_stopped, self._error = True, error
            self._woken.set()
            if self._pull:
                self._pull.cancel("The query was stopped.")
            if self._deadline is not None:
                self._deadline.reschedule(self._loop.time() + _LAST_WRITE_SECONDS)

    async def _close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._pull and isinstance(self._cursor, PullCursor):
            await self._service.in_scan_thread(self._cursor.close)
        while self._push is not None:
            try:
                await self._service.transact(self._push.close)
                return
            except StorageError:
                await asyncio.sleep(_DISK_RETRY_SECONDS)

    def _on_loop(self, callback: Callable[[], None]) -> Callable[[], None]:
        def call() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(callback)

        return call


def _split(data: bytes) -> list[bytes]:
    """Return a piece for each row. In an array, a separator that comes first stays with its row."""
    if data.startswith(b",\n"):
        return [b",\n" + row for row in data[2:].split(b",\n")]
    return data.splitlines(keepends=True)


def _only_query(engine: Engine, script: RequestScript) -> Select | Print:
    while isinstance(statement := script.advance(), SetProperty | Define):
        engine.execute(statement)
    if not isinstance(statement, Select | Print | None):
        fix = "Send it to /ksql."
        raise AnalysisError(
            "This statement is not a SELECT or PRINT.", span=statement.span, fix=fix
        )
    statement = script.only_statement(statement)
    assert isinstance(statement, Select | Print)
    return statement
