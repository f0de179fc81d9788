"""The SQL console: a page that uses only the server's REST API."""

from starlette.responses import RedirectResponse
from starlette.routing import Route

from tailrace.server.roles import ReadRoute
from tailrace.server.web.files import Folder
from tailrace.server.web.pages import SHARED, Page


def routes() -> list[Route]:
    """Put these last, so that an application's own `/` comes before the redirect."""
    folder = Folder(__name__)
    return [
        Page("/console", "SQL console", folder),
        folder.route(),
        SHARED.route(),
        ReadRoute("/", RedirectResponse("/console"), methods=["GET"]),
    ]
