"""Runs the application on granian, in this process, until a signal says to stop."""

import asyncio
import errno
import gc
import signal
import socket
import ssl
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from time import monotonic
from typing import Any

from granian._granian import ASGIWorker
from granian.constants import Interfaces, SSLProtocols
from granian.http import HTTP2Settings
from granian.log import LogLevels
from granian.net import SocketHolder  # type: ignore[attr-defined]
from granian.server.embed.asyncio import Server
from starlette.applications import Starlette

from tailrace.model.errors import DataError, UsageError
from tailrace.server.arrivals import Arrivals
from tailrace.server.service import Service
from tailrace.server.settings import Settings, is_loopback

_BACKLOG = 1024
_MAX_REQUESTS = 4096
_MAX_HEADER_BYTES = 2**16
_DRAIN_SECONDS = 5
_POLL_SECONDS = 0.02
_CLOSE_SECONDS = 1
_OVERDUE_SECONDS = 1  # How often to look for requests whose body has not come in time.
# The event loop gets the GIL within this time, however busy the engine's thread is.
_SWITCH_SECONDS = 0.001
# Records form no reference cycles, so a batch of them should not start the garbage collector.
_GC_THRESHOLD = 100_000
_LOG_TO_STDERR = {
    "handlers": {name: {"class": "logging.StreamHandler"} for name in ("console", "access")}
}


def announce(url: str) -> None:
    print(f"tailrace is listening on {url}", file=sys.stderr, flush=True)


def serve(
    app: Starlette,
    *,
    alongside: Sequence[AbstractContextManager[object]] = (),
    on_ready: Callable[[str], None] = announce,
) -> None:
    """Serve an app from `create_app` until SIGTERM or SIGINT. Call it from the main thread.

    Background work goes in `alongside`: it is entered once the port is ours, and left after the
    last request. `on_ready` is given the server's URL.
    """
    service: Service = app.state.service
    _check_certificate(service.settings)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(service.settings))
        sys.setswitchinterval(_SWITCH_SECONDS)
        gc.freeze()
        gc.set_threshold(_GC_THRESHOLD)
        for work in alongside:
            stack.enter_context(work)
        stack.callback(service.close)
        asyncio.run(_serve(app, listener, on_ready))


async def _serve(app: Starlette, listener: socket.socket, on_ready: Callable[[str], None]) -> None:
    service: Service = app.state.service
    settings, stopping = service.settings, asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    url = _url(settings, listener.getsockname()[1])
    server = _Granian(app, listener, settings)
    serving, upkeep = asyncio.create_task(server.serve()), asyncio.create_task(service.keep_up())
    serving.add_done_callback(lambda _: stopping.set())
    on_ready(url)
    if not settings.tls_cert and not is_loopback(settings.host):
        print("Without --tls-cert, credentials and data travel in the clear.", file=sys.stderr)
    await stopping.wait()
    upkeep.cancel()
    service.stop()
    await server.drain()
    server.stop()  # type: ignore[no-untyped-call]
    asyncio.get_running_loop().set_exception_handler(_report_unless_cancelled)
    # granian would wait for ever for a client that has stopped reading.
    with suppress(TimeoutError):
        await asyncio.wait_for(serving, _CLOSE_SECONDS)


def _report_unless_cancelled(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Ignore the error that granian causes by completing a future that was cancelled."""
    if not isinstance(context.get("exception"), asyncio.InvalidStateError):
        loop.default_exception_handler(context)


class _Granian(Server):
    """granian, on a socket that we have opened.

    The socket that granian opens by itself would silently share a port that is already in use.
    """

    def __init__(self, app: Starlette, listener: socket.socket, settings: Settings) -> None:
        self._arrivals, self._listener = Arrivals(app), listener
        super().__init__(
            app,
            interface=Interfaces.ASGINL,
            websockets=False,
            backlog=_BACKLOG,
            backpressure=_MAX_REQUESTS,
            http2_settings=HTTP2Settings(max_headers_size=_MAX_HEADER_BYTES),
            log_level=LogLevels.error,
            log_dictconfig=_LOG_TO_STDERR,
            ssl_cert=Path(settings.tls_cert) if settings.tls_cert else None,
            ssl_key=Path(settings.tls_key) if settings.tls_key else None,
            ssl_protocol_min=SSLProtocols.tls12,
        )

    async def drain(self) -> None:
        """Wait a few seconds for open requests to end."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                while self._arrivals.has_open_requests:
                    await asyncio.sleep(_POLL_SECONDS)

    def _init_shared_socket(self) -> None:
        self._shd = SocketHolder(self._listener.detach(), False, _BACKLOG)  # type: ignore

    async def _spawn_asgi_worker(self, number: int, stop: Any, *_: object) -> None:
        """Serve until `stop` is set. Unlike granian's own, it gives the requests to `Arrivals`."""
        loop, stopped = asyncio.get_running_loop(), asyncio.Event()
        stop.add_cb(lambda: loop.call_soon_threadsafe(stopped.set))
        threads = self.runtime_threads, self.runtime_blocking_threads, 1, 0
        limits = self.backpressure, self.backpressure_timeout, self.backpressure_response
        http = self.http, self.http1_settings, self.http2_settings, self.websockets, None
        options: Any = None, *threads, limits, *http, *self.ssl_ctx, (None, None)
        worker: Any = ASGIWorker(number, (None, self._shd), *options)
        worker.serve_async(self._arrivals.build(), loop, stop)  # type: ignore[no-untyped-call]
        while not stopped.is_set():
            self._arrivals.refuse_overdue(monotonic())
            with suppress(TimeoutError):
                await asyncio.wait_for(stopped.wait(), _OVERDUE_SECONDS)


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        where = f"port {settings.port} of {settings.host}"
        if error.errno == errno.EADDRINUSE:
            fix = "Stop what is using it, or give another --port."
            raise DataError(f"Something else is listening on {where}.", fix=fix) from None
        raise DataError(f"Cannot listen on {where}: {error.strerror}.") from None
    listener.listen(_BACKLOG)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # TCP keepalive detects clients that have vanished without closing their connection.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6}.items():
        if hasattr(socket, name):
            listener.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return listener


def _check_certificate(settings: Settings) -> None:
    if settings.tls_cert:
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        except OSError as error:
            cause = f"Cannot use {settings.tls_cert} and {settings.tls_key}: {error.strerror}."
            fix = "Give a certificate and its key, with no passphrase, as PEM files."
            raise UsageError(cause, fix=fix) from None


def _url(settings: Settings, port: int) -> str:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    return f"{'https' if settings.tls_cert else 'http'}://{host}:{port}"
