"""The ASGI application: the engine's routes and any others, all behind the same access checks."""

from collections.abc import Sequence

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute

from tailrace.api.connection import Connection
from tailrace.model.errors import TailraceError
from tailrace.server import (
    about,
    alerts,
    charts,
    commands,
    console,
    influx,
    influx_queries,
    inserts,
    queries,
    sql,
)
from tailrace.server.direct import DirectRoute
from tailrace.server.guard import Guard
from tailrace.server.health import healthcheck
from tailrace.server.metrics import metrics
from tailrace.server.replies import error_reply
from tailrace.server.roles import ReadRoute, Role, RoleRoute, WriteRoute
from tailrace.server.service import Service
from tailrace.server.settings import Settings


def create_app(db: Connection, settings: Settings, routes: Sequence[BaseRoute] = ()) -> Starlette:
    """Build the application. Extra `routes` reach the engine with `service_of(request)`.

    They are matched after the engine's own routes. A TailraceError that one of them raises becomes
    a reply in ksqlDB's form. A plain `Route` is for admins only.
    """
    busiest = ReadRoute("/query-stream", queries.query_stream, methods=["POST"])
    own = [
        busiest,
        RoleRoute(
            "/query", influx_queries.query, methods=["GET", "POST"], roles=[Role.READ, Role.WRITE]
        ),
        ReadRoute("/sql", sql.sql),
        ReadRoute("/close-query", queries.close_query, methods=["POST"]),
        WriteRoute("/inserts-stream", inserts.inserts_stream, methods=["POST"]),
        WriteRoute("/topics/{name}", inserts.post_topic, methods=["POST"]),
        WriteRoute("/topics/{name}/{sender:path}", inserts.post_topic, methods=["POST"]),
        RoleRoute("/ksql", commands.ksql, methods=["POST"], roles=[Role.READ, Role.WRITE]),
        ReadRoute("/status", commands.all_statuses),
        ReadRoute("/status/{command:path}", commands.status),
        ReadRoute("/healthcheck", healthcheck),
        ReadRoute("/metrics", metrics),
    ]
    app = Starlette(
        routes=[
            *own,
            *about.routes(),
            *routes,
            *charts.routes(),
            *alerts.routes(),
            *influx.routes(),
            *console.routes(),
        ],
        middleware=[Middleware(Guard, settings), Middleware(DirectRoute, busiest)],
        exception_handlers=dict.fromkeys((TailraceError, HTTPException, Exception), _explain),
    )
    app.state.service = Service(db, settings)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    return error_reply(error)
