"""A server, through its REST API. It keeps no session, so SET and DEFINE go with each request."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from threading import Thread
from typing import Any

from tailrace.cli.prompt.endpoint import Endpoint, Exchange, error_of
from tailrace.cli.prompt.views import View
from tailrace.cli.reports import remark
from tailrace.connectors.file.chunks import line_blocks
from tailrace.engine.engine import assign
from tailrace.engine.pull import about_skipped
from tailrace.engine.push import about_passed_over
from tailrace.formats.coercion import coercer
from tailrace.formats.frames import Row
from tailrace.formats.json_values import parse_json
from tailrace.formats.writers import DELETED
from tailrace.model.errors import DataError, Script
from tailrace.model.sources import Column
from tailrace.plan.expressions.type_names import resolve_type
from tailrace.sql.parser import parse
from tailrace.sql.statements import Create, Define, Print, Select, SetProperty

_MARKS_DELETIONS = "application/vnd.ksql.v1+json"
_LINES = "application/vnd.ksqlapi.delimited.v1"
# The editor queues what is printed under it, so a busy query has to wait for the terminal.
_BACKGROUND_PAUSE_SECONDS = 0.05


class Remote:
    """Runs the shell's statements on a server."""

    is_shared = True

    def __init__(self, endpoint: Endpoint, variables: Mapping[str, str]) -> None:
        self.place = f"connected to {endpoint.url}"
        self._endpoint = endpoint
        self._properties: dict[str, str] = {}
        self._defined: dict[str, str] = {}
        self._variables = ChainMap(dict(variables), self._defined)
        greeting = endpoint.request("/info")
        greeting.check()
        greeting.json()

    def prepare(self, scripts: Sequence[Script], new_view: Callable[[], View]) -> Sequence[Script]:
        return scripts

    def execute(self, script: Script, view: View) -> None:
        (statement,) = parse(script, self._variables)
        if isinstance(statement, SetProperty | Define):
            values = self._defined if isinstance(statement, Define) else self._properties
            view.say(assign(values, statement.name, statement.value))
        elif isinstance(statement, Select | Print):
            self._query(script, statement, view)
        else:
            entity = self._command(script)
            if "listing" in entity:
                view.listing(_listed(entity), entity["listing"]["columns"])
            elif "exists" in entity:
                view.say("The assertion holds.")
            else:
                view.say(entity["commandStatus"]["message"] if entity else "Inserted.")

    def listing(self, sql: str) -> list[Row]:
        return _listed(self._command(Script("<sql>", sql)))

    def close(self) -> None:
        """Each request had a connection of its own."""

    def _send(self, path: str, script: Script, accept: str) -> Exchange:
        body = {
            "ksql": script.text,
            "streamsProperties": self._properties,
            "sessionVariables": dict(self._variables),
        }
        exchange = self._endpoint.request(path, body, accept)
        exchange.check(script)
        return exchange

    def _command(self, script: Script) -> dict[str, Any]:
        return next(iter(self._send("/ksql", script, "application/json").json()), {})

    def _query(self, script: Script, statement: Select | Print, view: View) -> None:
        is_print = isinstance(statement, Print)
        exchange = self._send("/query-stream", script, _LINES if is_print else _MARKS_DELETIONS)
        view.on_stop = exchange.abort
        if count := exchange.headers.get("Tailrace-Passed-Over"):
            remark(about_passed_over(int(count)))
        if count := exchange.headers.get("Tailrace-Skipped"):
            remark(about_skipped(int(count)))
        blocks = (block.splitlines() for block in line_blocks(exchange.chunks()))
        if isinstance(statement, Print):
            view.begin((), is_push=True)
            steps = _show_lines(blocks, view)
        else:
            steps = _show_rows(blocks, view, is_push=statement.emit is not None)
            next(steps)  # The header.
        Thread(target=_follow, args=[steps, view], daemon=True).start()


def _follow(steps: Iterator[None], view: View) -> None:
    try:
        for _ in steps:
            if view.ended.wait(_BACKGROUND_PAUSE_SECONDS if view.number else 0):
                return
        view.end()
    except Exception as error:  # The main thread reports it.
        view.end(error)


def _show_lines(blocks: Iterator[list[bytes]], view: View) -> Iterator[None]:
    for lines in blocks:
        view.lines([line.decode(errors="replace") for line in lines if not line.startswith(b"{")])
        if lines[-1].startswith(b"{"):
            raise error_of(parse_json(lines[-1]), None)
        yield


def _show_rows(blocks: Iterator[list[bytes]], view: View, *, is_push: bool) -> Iterator[None]:
    """The reply is one array, with an item on each line."""
    batches = ([parse_json(t) for line in b if (t := line.strip(b"[], "))] for b in blocks)
    first: list[Any] = next(filter(None, batches), [{}])
    if "header" not in first[0]:
        raise DataError("The server's answer has no header.")
    columns = _columns(first[0]["header"]["schema"])
    view.begin(columns, is_push=is_push)
    yield
    readers = [(column.name, coercer(column.type)) for column in columns]
    for items in chain([first], batches):
        view.rows([_row(item["row"], readers) for item in items if "row" in item])
        if items and "errorMessage" in items[-1]:
            raise error_of(items[-1]["errorMessage"], None)
        yield


def _columns(schema: str) -> list[Column]:
    (create,) = parse(Script("<header>", f"CREATE STREAM s ({schema.replace('${', '$${')})"))
    assert isinstance(create, Create)
    return [Column(each.name.text, resolve_type(each.type, {})) for each in create.columns]


def _row(item: dict[str, Any], readers: Sequence[tuple[str, Callable[[Any], Any]]]) -> Row:
    """Convert a row's JSON to SQL values, so that it prints as an embedded engine's row does."""
    row = {name: read(value) for (name, read), value in zip(readers, item["columns"], strict=True)}
    if item.get("tombstone"):
        return {name: value for name, value in row.items() if value is not None} | {DELETED: True}
    return row


def _listed(entity: dict[str, Any]) -> list[Row]:
    names, rows = entity["listing"]["columns"], entity["listing"]["rows"]
    return [dict(zip(names, row, strict=True)) for row in rows]
