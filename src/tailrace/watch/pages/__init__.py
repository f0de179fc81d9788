"""The pages of `tailrace watch`, and the JSON behind them. docs/charts.md describes both."""

from typing import Annotated

from msgspec import Meta, Struct, field
from starlette.routing import Route

from tailrace.charting import CHARTS, PullReader, Range, question_route
from tailrace.serving import Folder, Page
from tailrace.watch.pages.history import history
from tailrace.watch.pages.index import Indexer
from tailrace.watch.pages.latest import in_natural_order
from tailrace.watch.pages.sparklines import sparklines
from tailrace.watch.pages.tree import Tree, TreeQuestion

_CHARTS_PER_PAGE = 24

Keys = Annotated[list[tuple[str, str]], Meta(max_length=64)]


class SeriesQuestion(Range):
    """It names `signals`, or else a page of the signals of a `device`."""

    signals: Keys = field(default_factory=list)
    device: str = ""
    page: Annotated[int, Meta(ge=1)] = 1


class SparklineQuestion(Struct):
    signals: Keys


def routes() -> list[Route]:
    api, folder = _Api(), Folder(__name__)
    return [
        Page("/", "Devices", folder, CHARTS),
        question_route("/watch/tree", TreeQuestion, api.tree),
        question_route("/watch/series", SeriesQuestion, api.series),
        question_route("/watch/sparklines", SparklineQuestion, api.sparklines),
        folder.route(),
    ]


class _Api:
    def __init__(self) -> None:
        self._indexer = Indexer()
        self._tree: Tree | None = None  # That of the last search, which a page asks for again.

    async def tree(self, reader: PullReader, question: TreeQuestion) -> object:
        index, in_thread = await self._indexer.index(reader), reader.service.in_scan_thread
        tree = self._tree
        if tree is None or tree.index is not index or tree.search != question.search:
            tree = self._tree = await in_thread(lambda: Tree(index, question.search))
        rows = await in_thread(lambda: tree.rows(question))
        statuses = await index.statuses(reader, (row.key for row in rows if row.key))
        by_key = {status.latest.key: status for status in statuses}
        for row in rows:
            row.status = by_key.get(row.key or ())
        return {
            "now_ms": reader.now_ms,
            "devices": len(index.devices),
            "signals": index.signals,
            "found": tree.signals,
            "first_device": next(iter(tree.devices), None),
            "rows": rows,
        }

    async def series(self, reader: PullReader, question: SeriesQuestion) -> object:
        index = await self._indexer.index(reader)
        own = (it.signal for it in index.devices.get(question.device, ()))
        names = await reader.service.in_scan_thread(lambda: sorted(own, key=in_natural_order))
        pages = max(-(-len(names) // _CHARTS_PER_PAGE), 1)
        start = (min(question.page, pages) - 1) * _CHARTS_PER_PAGE
        page = [(question.device, name) for name in names[start : start + _CHARTS_PER_PAGE]]
        statuses = await index.statuses(reader, question.signals or page)
        return {
            "series": await history(reader, statuses, question),
            "statuses": statuses,
            "pages": 1 if question.signals else pages,
        }

    async def sparklines(self, reader: PullReader, question: SparklineQuestion) -> object:
        index = await self._indexer.index(reader)
        return await sparklines(reader, await index.statuses(reader, question.signals))
