"""What changes factories over HTTP: messages, images by way of the presigner, and clearing."""

import re
from asyncio import wrap_future
from functools import cache, partial
from logging import getLogger
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tailrace.factory.live.hub import Live
from tailrace.factory.presigner import HEADERS, presign
from tailrace.factory.processor.processor import Delivery
from tailrace.factory.stores.uploads import UploadRefused, UploadTarget
from tailrace.serving import (
    Refusal,
    Role,
    RoleRoute,
    WriteRoute,
    check_length,
    chunks,
    error_reply,
    json_reply,
    service_of,
    upload,
)

_UPLOADS = "/factory/uploads"
_NODE = "/factory/held/{factory_id}/{node_id:path}"
# A commit writes several rows for each factory in it, which costs more than a message does. So a
# body with many gets larger commits, although other inputs then wait longer for their turn.
_LINES_PER_FACTORY, _FEWEST_FACTORIES, _MOST_FACTORIES = 10, 50, 1000
_READ_AHEAD_BYTES = 12 * 2**20  # No commit takes more.
_GATHER_SECONDS = 0.25
_SEARCH_BYTES = 2**20
_FACTORY_ID = re.compile(rb'"factory_id": ?"([^"]{1,128}+)')
_REFUSALS_LISTED = 1000


def intake_routes(live: Live) -> list[Route]:
    camera_route = partial(RoleRoute, roles=[Role.UPLOAD])
    routes = [
        WriteRoute("/factory/messages", partial(_take_messages, live), methods=["POST"]),
        Route(_NODE, partial(_clear_node, live), methods=["DELETE"]),
        camera_route(
            "/image-snapshot/presign", partial(_presign, live), methods=["POST", "OPTIONS"]
        ),
    ]
    if target := getattr(live.stores.objects, "uploads", None):  # Else the store takes the PUT.
        target.url = _UPLOADS  # Each device is given the host by which it knows this server.
        take_image = partial(_take_image, target)
        routes.append(camera_route(_UPLOADS + "/{ticket}", take_image, methods=["PUT"]))
    return routes


async def _take_messages(live: Live, request: Request) -> Response:
    """The reply counts only what is committed, also if it is an error."""
    limit = service_of(request).limits.bulk_bytes
    receipt: dict[str, Any] = {"accepted": 0, "refused": 0, "lines": 0, "refusals": []}
    try:
        check_length(request.scope, limit)
        with upload(request, limit, ahead_bytes=_READ_AHEAD_BYTES) as body:
            if "content-length" in request.headers:  # So the sender has the rest at hand.
                await body.gather(_GATHER_SECONDS)
            while block := await body.take(_READ_AHEAD_BYTES):
                commits, block = _in_commits(block), b""
                for lines in commits:
                    await _commit(live, lines, receipt)
    except Exception as error:
        return error_reply(error, **receipt)
    return json_reply(receipt)


def _in_commits(block: bytes) -> list[list[bytes]]:
    """Cut whole lines into equal parts. A short last one would cost much for each line."""
    lines = block.split(b"\n")[:-1]
    parts = max(len(lines) // (_LINES_PER_FACTORY * _count_factories(block)), 1)
    size = -(-len(lines) // parts)
    return [lines[start : start + size] for start in range(0, len(lines), size)]


def _count_factories(block: bytes) -> int:
    """The count is kept within bounds. It may be rough, as only speed depends on it."""
    found = set[bytes]()
    for start in range(0, len(block), _SEARCH_BYTES):
        found.update(_FACTORY_ID.findall(block, start, start + _SEARCH_BYTES))
        if len(found) >= _MOST_FACTORIES:
            return _MOST_FACTORIES
    return max(len(found), _FEWEST_FACTORIES)


async def _commit(live: Live, lines: list[bytes], receipt: dict[str, Any]) -> None:
    bodies = (line.removeprefix(b"\xef\xbb\xbf").strip() for line in lines)
    numbered = enumerate(bodies, receipt["lines"] + 1)
    deliveries = [Delivery(body, f"line {number}") for number, body in numbered if body]
    changes = await wrap_future(live.ingest(deliveries))
    receipt["accepted"] += len(changes.accepted)
    receipt["refused"] += len(changes.refused)
    receipt["lines"] += len(lines)
    receipt["refusals"] += [
        {"line": int(str(it.position).removeprefix("line ")), "reason": it.reason}
        for it in changes.refused[: _REFUSALS_LISTED - len(receipt["refusals"])]
    ]


async def _clear_node(live: Live, request: Request) -> Response:
    factory_id, node_id = request.path_params["factory_id"], request.path_params["node_id"]
    if not (await wrap_future(live.clear_node(factory_id, node_id))).latest:
        fix = "The factory's LATEST lists its nodes in `held`."
        raise Refusal(404, f"{factory_id} holds no readings of a node {node_id}.", fix)
    return json_reply({"status": "ok"})


async def _presign(live: Live, request: Request) -> Response:
    service = service_of(request)
    if service.settings.credentials and not live.settings.presign_shared_token:
        _warn_of_full_rights()
    body = await _read(request, service.limits.request_bytes)
    asked = request.method, request.headers, body, live.stores.objects, live.settings
    status, answer = await service.in_thread(partial(presign, *asked))
    if answer is None:
        return Response(None, status, HEADERS)
    if status == 401:
        answer["message"] = "The presigner takes only presign_shared_token, as a bearer token."
    if answer.get("upload_url", "").startswith(_UPLOADS):
        answer["upload_url"] = str(request.base_url).rstrip("/") + answer["upload_url"]
        if service.settings.credentials:  # The PUT has to pass the server's guard as well.
            answer["required_headers"]["Authorization"] = request.headers["authorization"]
    reply = json_reply(answer, status)
    reply.headers.update(HEADERS)
    return reply


@cache  # So that it is said once.
def _warn_of_full_rights() -> None:
    getLogger(__name__).warning(
        "A camera has credentials with full rights. Set PRESIGN_SHARED_TOKEN to a new token, which"
        " may only presign and upload, and give cameras that one."
    )


async def _take_image(target: UploadTarget, request: Request) -> Response:
    service, ticket = service_of(request), request.path_params["ticket"]
    try:
        size_bytes = target.check(ticket).size_bytes
        with service.uploads.hold(lambda _: None):
            body = await _read(request, size_bytes)
            content_type = request.headers.get("content-type", "")
            await service.in_thread(partial(target.accept, ticket, content_type, body))
    except UploadRefused as error:
        raise Refusal(403, error.cause, error.fix) from None
    return Response()


async def _read(request: Request, limit: int) -> bytes:
    check_length(request.scope, limit)
    return b"".join([chunk async for chunk in chunks(request, limit)])
