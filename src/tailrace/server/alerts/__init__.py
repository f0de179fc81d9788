"""The alerts page, and the JSON behind it and behind the count in every page's top bar."""

from collections import Counter
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta, Struct, ValidationError, convert
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tailrace.engine.alerts.listing import episode_row, in_order, quiet_rows, undelivered
from tailrace.engine.engine import Engine
from tailrace.model.alerts import AlertRow
from tailrace.model.errors import Script
from tailrace.server.bodies import read_json
from tailrace.server.privacy import AlertCensor
from tailrace.server.replies import Body, Refusal, json_reply
from tailrace.server.roles import ADMIN_ONLY, ReadRoute, is_admin
from tailrace.server.service import service_of
from tailrace.server.web.files import Folder
from tailrace.server.web.pages import Page

_PAGE_ROWS = 50
_STATEMENTS = {
    "acknowledge": "ACKNOWLEDGE ALERT {name} WHERE `EPISODE` = ?",
    "mute": "MUTE ALERT {name} WHERE `KEY` = ? FOR {minutes} MINUTES",
    "unmute": "UNMUTE ALERT {name} WHERE `KEY` = ?",
}


class Filter(Struct):
    state: Literal["", "firing", "ended"] = ""
    severity: Literal["", "info", "warning", "danger"] = ""
    alert: str = ""
    search: str = ""
    page: Annotated[int, Meta(ge=1)] = 1

    def takes(self, row: AlertRow, state: str) -> bool:
        is_state = not self.state or (self.state == "firing") == (state == "firing")
        is_kind = self.severity in ("", row.severity) and self.alert in ("", row.alert)
        text = f"{row.alert} {row.key_text} {row.message}".casefold() if self.search else ""
        return is_state and is_kind and self.search.casefold() in text


class Control(Struct):
    action: Literal["acknowledge", "mute", "unmute"]
    episode: str
    minutes: Annotated[int, Meta(ge=1, le=525_600)] = 60


def routes() -> list[Route]:
    folder = Folder(__name__)
    return [
        Page("/alerts", "Alerts", folder),
        ReadRoute("/alerts/count", _count),
        ReadRoute("/alerts/episodes", _episodes),
        Route("/alerts/control", _control, methods=["POST"]),
        folder.route(),
    ]


async def _count(request: Request) -> Response:
    def count(engine: Engine) -> Body:
        return dict(Counter(each.fired.severity for each in engine.alerts.state.episodes.firing()))

    return json_reply(await service_of(request).transact(count))


async def _episodes(request: Request) -> Response:
    try:
        wanted = convert(dict(request.query_params), Filter, strict=False)
    except ValidationError as error:
        raise Refusal(400, f"The filter is wrong: {error}.") from None
    return json_reply(await service_of(request).transact(partial(_list, wanted, is_admin(request))))


def _list(wanted: Filter, shows_all: bool, engine: Engine) -> Body:
    alerts = engine.alerts
    every = in_order(alerts, with_history=wanted.state != "firing")
    counts, errors = undelivered(alerts)
    if not shows_all:  # Before the search, which would otherwise tell what the text holds.
        censor, errors = AlertCensor(engine), dict.fromkeys(errors, ADMIN_ONLY)
        every = [(censor.episode(episode), state) for episode, state in every]
    found = [(episode, state) for episode, state in every if wanted.takes(episode.fired, state)]
    pages = max(-(-len(found) // _PAGE_ROWS), 1)
    start = (min(wanted.page, pages) - 1) * _PAGE_ROWS
    rules = list(quiet_rows(alerts, set(), Counter()))
    return {
        "episodes": [episode_row(alerts, *each) for each in found[start : start + _PAGE_ROWS]],
        "total": len(found),
        "page": min(wanted.page, pages),
        "pages": pages,
        "alerts": sorted({*(each.fired.alert for each, _ in every), *(r["NAME"] for r in rules)}),
        "stopped": {row["NAME"]: row["STATE"] for row in rules if row["STATE"] != "ok"},
        "undelivered": [[name, counts[name], cause] for name, cause in sorted(errors.items())],
        "has_rules": bool(rules),
    }


async def _control(request: Request) -> Response:
    service = service_of(request)
    control = await read_json(request, Control, service.limits.request_bytes)
    return json_reply({"message": await service.transact(partial(_apply, control))})


def _apply(control: Control, engine: Engine) -> object:
    firing = (episode.fired for episode in engine.alerts.state.episodes.firing())
    if (row := next((each for each in firing if each.episode_id == control.episode), None)) is None:
        raise Refusal(404, "That episode no longer fires.")
    sql = _STATEMENTS[control.action].format(
        name=f"`{row.alert.replace('`', '``')}`", minutes=control.minutes
    )
    value = row.episode_id if control.action == "acknowledge" else row.key_text
    (statement,) = engine.parse(Script("<alerts page>", sql), [value])
    return engine.execute(statement)
