"""The frame of every page. A page's own content is built by the `main.js` of its folder."""

from starlette.requests import Request
from starlette.responses import Response

from tailrace.server.roles import ReadRoute
from tailrace.server.web.files import STYLES, Folder, browser_reply

SHARED = Folder("tailrace.server.web")

_FRAME = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · tailrace</title>
<link rel="icon" href="{root}web/icon.svg">
<script src="{root}web/theme.js"></script>
{styles}
<script defer src="{root}web/vendor/uPlot.iife.min.js"></script>
<script type="module" src="{root}{own}/main.js"></script>
{modules}
<header class="top">
  <a class="brand" href="/"><img src="{root}web/icon.svg" alt="" width="22" height="22">tailrace</a>
  <nav aria-label="Pages">{navigation}</nav>
  <div id="switches"></div>
</header>
<div id="lost" role="alert" hidden></div>
<main><noscript>This page needs JavaScript.</noscript></main>
</html>
"""


class Page(ReadRoute):
    """The route of one web page. Its navigation links to all pages of the application.

    `used` are the folders, besides the shared one, whose modules and styles the page needs.
    """

    def __init__(self, path: str, title: str, folder: Folder, *used: Folder) -> None:
        super().__init__(path, self._serve)
        self.title, self._folder, self._folders = title, folder, (SHARED, *used, folder)

    async def _serve(self, request: Request) -> Response:
        pages = (route for route in request.app.routes if isinstance(route, Page))
        root = f"/static/{''.join(folder.digest for folder in self._folders)}/"
        # Naming every module at once saves a round trip for each level of imports.
        scripts = (path for folder in self._folders for path in folder.paths(".js"))
        modules = (path for path in scripts if not path.endswith((".min.js", "/theme.js")))
        sheets = (f"{folder.name}/{STYLES}" for folder in self._folders)
        html = _FRAME.format(
            title=self.title,
            root=root,
            own=self._folder.name,
            styles="\n".join(f'<link rel="stylesheet" href="{root}{it}">' for it in sheets),
            modules="\n".join(f'<link rel="modulepreload" href="{root}{it}">' for it in modules),
            navigation="".join(map(self._link_to, pages)),
        )
        return browser_reply(html.encode(), "text/html")

    def _link_to(self, page: "Page") -> str:
        current = ' aria-current="page"' if page is self else ""
        return f'<a href="{page.path}"{current}>{page.title}</a>'
