"""What ksqlDB's clients ask about the server itself: `/info`, `/v1/metadata` and its settings."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tailrace.server.replies import Body, json_reply
from tailrace.server.roles import ReadRoute
from tailrace.server.service import service_of

# The release of ksqlDB whose API this is. Clients choose features by it.
_API_VERSION = "0.29.0"


def routes() -> list[Route]:
    endpoints = {
        "/info": _info,
        "/v1/metadata": _metadata,
        "/v1/metadata/id": _metadata_id,
        "/is_valid_property/{name:path}": _is_valid_property,
    }
    return [ReadRoute(path, endpoint) for path, endpoint in endpoints.items()]


async def _info(request: Request) -> Response:
    from importlib.metadata import version  # It is slow to import.

    cluster_id, service_id = _ids(request)
    info = {
        "version": _API_VERSION,
        "kafkaClusterId": cluster_id,
        "ksqlServiceId": service_id,
        "serverStatus": "RUNNING",
        "tailraceVersion": version("tailrace"),
    }
    return json_reply({"KsqlServerInfo": info})


async def _metadata(request: Request) -> Response:
    return json_reply({"version": _API_VERSION, "clusterId": _scope(request)})


async def _metadata_id(request: Request) -> Response:
    return json_reply(_scope(request))


async def _is_valid_property(request: Request) -> Response:
    """ksqlDB's CLI asks before each SET. Here SET takes any name."""
    return json_reply(True)


def _scope(request: Request) -> Body:
    clusters = dict(zip(("kafka-cluster", "ksql-cluster"), _ids(request), strict=True))
    return {"id": "", "scope": {"path": [], "clusters": clusters}}


def _ids(request: Request) -> tuple[str, str]:
    cluster = service_of(request).db.engine.backend.cluster
    return (cluster.id, cluster.service_id) if cluster else ("embedded", "default_")
