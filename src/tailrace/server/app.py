"""The ASGI application: the engine's routes and any others, all behind the same access checks."""

from collections.abc import Sequence

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from tailrace.api.connection import Connection
from tailrace.model.errors import TailraceError
from tailrace.server import alerts, commands, console, inserts, queries, sql
from tailrace.server.guard import Guard
from tailrace.server.health import healthcheck
from tailrace.server.metrics import metrics
from tailrace.server.replies import error_reply, json_reply
from tailrace.server.service import Service
from tailrace.server.settings import Settings

# The release of ksqlDB whose API this is. Clients choose features by it.
_API_VERSION = "0.29.0"


def create_app(db: Connection, settings: Settings, routes: Sequence[BaseRoute] = ()) -> Starlette:
    """Build the application. Extra `routes` reach the engine with `service_of(request)`.

    They are matched after the engine's own routes. A TailraceError that one of them raises becomes
    a reply in ksqlDB's form.
    """
    own = [
        Route("/query-stream", queries.query_stream, methods=["POST"]),
        Route("/query", queries.query, methods=["POST"]),
        Route("/sql", sql.sql),
        Route("/close-query", queries.close_query, methods=["POST"]),
        Route("/inserts-stream", inserts.inserts_stream, methods=["POST"]),
        Route("/topics/{name}", inserts.post_topic, methods=["POST"]),
        Route("/ksql", commands.ksql, methods=["POST"]),
        Route("/status", commands.all_statuses),
        Route("/status/{command:path}", commands.status),
        Route("/info", _info),
        Route("/healthcheck", healthcheck),
        Route("/metrics", metrics),
    ]
    app = Starlette(
        routes=[*own, *routes, *alerts.routes(), *console.routes()],
        middleware=[Middleware(Guard, settings)],
        exception_handlers=dict.fromkeys((TailraceError, HTTPException, Exception), _explain),
    )
    app.state.service = Service(db, settings)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    return error_reply(error)


async def _info(request: Request) -> Response:
    from importlib.metadata import version  # It is slow to import.

    info = {
        "version": _API_VERSION,
        "kafkaClusterId": "embedded",
        "ksqlServiceId": "default_",
        "serverStatus": "RUNNING",
        "tailraceVersion": version("tailrace"),
    }
    return json_reply({"KsqlServerInfo": info})
