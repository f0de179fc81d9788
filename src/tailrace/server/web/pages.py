"""The frame of every page. A page's own content is built by the `main.js` of its folder."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tailrace.server.web.files import Folder, browser_reply

SHARED = Folder("tailrace.server.web")

_FRAME = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · tailrace</title>
<link rel="icon" href="{shared}icon.svg">
<script src="{shared}theme.js"></script>
{links}
<script defer src="{shared}vendor/uPlot.iife.min.js"></script>
<script type="module" src="{own}main.js"></script>
<header class="top">
  <a class="brand" href="/"><img src="{shared}icon.svg" alt="" width="22" height="22">tailrace</a>
  <nav aria-label="Pages">{navigation}</nav>
  <div id="switches"></div>
</header>
<div id="lost" role="alert" hidden></div>
<main><noscript>This page needs JavaScript.</noscript></main>
</html>
"""


class Page(Route):
    """Every page of an application is in the navigation of all."""

    def __init__(self, path: str, title: str, folder: Folder) -> None:
        super().__init__(path, self._serve)
        self.title, self._folder = title, folder

    async def _serve(self, request: Request) -> Response:
        pages = (route for route in request.app.routes if isinstance(route, Page))
        html = _FRAME.format(
            title=self.title,
            shared=SHARED.url,
            own=self._folder.url,
            links="\n".join(self._links()),
            navigation="".join(map(self._link_to, pages)),
        )
        return browser_reply(html.encode(), "text/html")

    def _links(self) -> list[str]:
        """Naming every module at once saves a round trip for each level of imports."""
        folders = SHARED, self._folder
        styles = (url for folder in folders for url in folder.urls(".css"))
        scripts = (url for folder in folders for url in folder.urls(".js"))
        modules = (url for url in scripts if not url.endswith((".min.js", "/theme.js")))
        return [
            *(f'<link rel="stylesheet" href="{url}">' for url in styles),
            *(f'<link rel="modulepreload" href="{url}">' for url in modules),
        ]

    def _link_to(self, page: "Page") -> str:
        current = ' aria-current="page"' if page is self else ""
        return f'<a href="{page.path}"{current}>{page.title}</a>'
