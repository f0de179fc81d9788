"""A web address as a sink. Rows are posted as JSON arrays, one request at a time.

A request that is sent again, also after a crash, has the same rows and the same Idempotency-Key.
The address may hold a secret anywhere after its host, so messages show only the host.
"""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from time import monotonic
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from tailrace.connectors.batches import Batch, Batches
from tailrace.connectors.http_client import is_web_url, without_login
from tailrace.connectors.notifications.targets import NotDelivered, post_json
from tailrace.connectors.protocols import Deliver, Offset, Output, Sink
from tailrace.connectors.registry import address_digest
from tailrace.dataflow.collectors import Collector
from tailrace.formats.writers import JsonLinesWriter
from tailrace.model.errors import DataError, UsageError
from tailrace.plan.steps import Query

_MOST_ROWS, _MOST_BYTES = 1000, 2**19  # In one request.
_TIMEOUT_SECONDS = 30
# These blame the body. Any other failure, such as 401 or 404, would be the same for every row.
_ROW_FAULTS = (400, 409, 413, 422)


class _Request(Struct):
    batch: str
    first: int  # The number of its first row.
    lines: list[bytes]

    def halves(self) -> list["_Request"]:
        half = len(self.lines) // 2
        return [
            _Request(self.batch, self.first, self.lines[:half]),
            _Request(self.batch, self.first + half, self.lines[half:]),
        ]


class HttpSink(Sink):
    retries_in_memory = True

    def __init__(self, output: Output) -> None:
        self._url, _, option = output.location.partition("#")
        if not is_web_url(self._url):
            raise UsageError("An output's address is not a URL.", fix="Give http[s]://HOST/PATH.")
        parts = without_login(urlsplit(self._url))
        self.name = f"{parts.scheme}://{parts.netloc}"
        self.key = output.key_for(f"{self.name} ({address_digest(self._url)})")
        self._output, self._headers = output, _authorization(option)
        self._writer = JsonLinesWriter(output.columns, output.deletion, output.deletes)
        self._lines: list[bytes] = []
        self._requests: deque[_Request] | None = None  # What a flush has yet to send of them.
        self._failure: DataError | None = None
        self._rests_until = 0.0

    def collector(self, query: Query, deliver: Deliver) -> Collector:
        return Collector(query, self._writer.row, self._writer.deletion, deliver)

    def open(self, offset: Offset | None, announce: Callable[[Offset], None]) -> None:
        self._batches = Batches(offset, announce)

    def had_key(self, key: str) -> bool:
        return re.sub(r" \([0-9a-f]{16}\) ", " ", key) == self._output.key_for(self.name)

    def write(self, rows: Sequence[Any]) -> None:
        self._lines += self._writer.encode(rows).splitlines()
        if not self._output.is_resumed:
            self.flush()

    def wait_seconds(self) -> float:
        return self._batches.wait_seconds(len(self._lines))

    def flush(self) -> Offset:
        while self._lines:
            if self._requests is None:
                batches = self._batches.cut(count := len(self._lines))
                self._requests = deque(each for batch in batches for each in self._cut(batch))
                self._count = count
            while self._requests:
                self._send_next(self._requests)
            self._batches.advance(self._count)
            self._lines, self._requests = self._lines[self._count :], None
        return self._batches.offset

    def close(self) -> None:
        self.flush()

    def _cut(self, batch: Batch) -> Iterator[_Request]:
        request, size, base = _Request(batch.name, batch.start, []), 0, self._batches.rows
        for number, line in enumerate(self._lines[batch.start - base : batch.end - base]):
            if request.lines and (
                len(request.lines) == _MOST_ROWS or size + len(line) > _MOST_BYTES
            ):
                yield request
                request, size = _Request(batch.name, batch.start + number, []), 0
            request.lines.append(line)
            size += len(line)
        yield request

    def _send_next(self, requests: deque[_Request]) -> None:
        """A request that is refused is halved, until the rows to blame stand alone."""
        if self._failure and monotonic() < self._rests_until:
            raise self._failure.with_traceback(None)
        request, halves = requests[0], []
        key = f"{request.batch}-{request.first}-{len(request.lines)}"
        body = b"[" + b",".join(request.lines) + b"]"
        try:
            post_json(self._url, body, key, _TIMEOUT_SECONDS, self._headers)
        except NotDelivered as error:
            if error.status not in _ROW_FAULTS:
                self._rests_until = monotonic() + error.wait_seconds
                cause = f"Cannot post to {self.name}. {error}"
                self._failure = DataError(cause, may_pass=not error.is_final)
                raise self._failure from None
            if len(request.lines) > 1:
                halves = request.halves()
            else:
                cause = f"{error} {self._without_secrets(error.reply)}".strip()
                self._output.refuse(self.name, cause, request.lines[0].decode())
        requests.popleft()
        requests.extendleft(reversed(halves))
        if not halves:
            self._output.on_written(self.name, len(request.lines), ())

    def _without_secrets(self, reply: str) -> str:
        """An error page may quote the request's address or its token."""
        parts = urlsplit(self._url)
        tokens = [each.split()[-1] for each in self._headers.values()]
        for secret in parts.path, parts.query, parts.password or "", *tokens:
            reply = reply.replace(secret, "...") if len(secret) > 1 else reply
        return reply


def _authorization(option: str) -> dict[str, str]:
    """What follows # is never sent, so it can name the variable that holds a token."""
    if not option:
        return {}
    if not (found := re.fullmatch(r"bearer=(\w+)", option)):
        fix = "Write #bearer=VARIABLE, or write # as %23."
        raise UsageError("An output's address has an unknown option after #.", fix=fix)
    if not (token := os.environ.get(found[1], "").strip()):
        cause = "The environment variable that #bearer= names is not set."
        raise UsageError(cause, fix="Give the variable's name there, and the token as its value.")
    return {"Authorization": f"Bearer {token}"}
