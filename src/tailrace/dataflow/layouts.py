"""Which fields a reader must decode for the sources on a topic, and where they are in its rows."""

from collections.abc import Sequence

from msgspec import Struct

from tailrace.compile.expressions import Code, Expressions
from tailrace.compile.paths import unroll
from tailrace.dataflow.node_writer import ChannelWriter
from tailrace.model.records import Field, TimeText
from tailrace.model.types import BIGINT, BOOLEAN, TIMESTAMP, SqlType, StructType
from tailrace.plan.terms import Member, Slot, Term

DELETED = Slot(BOOLEAN, "$deleted")
ROWTIME = Slot(BIGINT, "ROWTIME")


class _Node(Struct):
    """A field, which is read whole or only looked into."""

    name: str
    type: SqlType
    children: dict[tuple[str, SqlType], "_Node"] = {}
    uses: int = 0  # How many paths end here.
    instant: bool = False
    optional: bool = False

    def field(self) -> Field:
        children = () if self.uses else tuple(child.field() for child in self.children.values())
        return Field(self.name, self.type, children, self.instant, self.optional)


class Layout:
    def __init__(self, channels: Sequence[ChannelWriter], *, rowtime: bool) -> None:
        """With `rowtime`, a row may give its own time in a field of that name."""
        self.channels = channels
        self.has_instant = False
        self.shows_time = False  # The time's column is read as a column too.
        self.time_text: TimeText | None = None
        self._root = _Node("", StructType(()))
        self._paths = {channel: channel.paths() for channel in channels}
        for channel, paths in self._paths.items():
            headers = {c.name for c in channel.channel.source.columns if c.role == "header"}
            for path in paths:
                self._add(path).optional = isinstance(path, Slot) and path.name in headers
            paths += channel.scan.bounds or ()
            for slot in channel.scan.bounds or ():
                self._add(slot)
        for channel in channels:
            if channel.time_path is not None:
                node, reader = self._add(channel.time_path), channel.channel.time
                self._paths[channel].append(channel.time_path)
                link, accessors = self._find(channel.time_path)
                if len(channels) > 1 or link != channel.time_path or reader is None:
                    continue
                self.shows_time = node.uses > 1
                if reader.is_iso and (self.shows_time or reader.zone):
                    self.time_text = TimeText("".join(accessors)[1:], reader.zone)
                elif reader.is_iso or node.type == TIMESTAMP:
                    node.instant = self.has_instant = True
        self.deletes = any(channel.scan.is_table for channel in channels)
        self.rowtime = rowtime and any(channel.time_path is None for channel in channels)
        for slot, wanted in ((DELETED, self.deletes), (ROWTIME, self.rowtime)):
            if wanted:
                self._add(slot).optional = True
        self.fields = tuple(node.field() for node in self._root.children.values())
        self.column_names = [c.name for each in channels for c in each.channel.source.columns]

    def values(self, expressions: Expressions, channel: ChannelWriter) -> dict[Term, Code]:
        return dict(self.locate(expressions, path) for path in self._paths[channel])

    def locate(self, expressions: Expressions, path: Term) -> tuple[Term, Code]:
        """Return the part of a path that `row` holds as a value, and the code that reads it."""
        link, accessors = self._find(path)
        return link, expressions.descend(Code(f"row{accessors[0]}"), accessors[1:])

    def _find(self, path: Term) -> tuple[Term, list[str]]:
        node, accessors = self._root, []
        for link in _links(path):
            accessors.append(f".c{list(node.children).index((link.name, link.type))}")
            node = node.children[link.name, link.type]
            if node.uses:
                break
        return link, accessors

    def _add(self, path: Term) -> _Node:
        node = self._root
        for link in _links(path):
            node = node.children.setdefault((link.name, link.type), _Node(link.name, link.type))
        node.uses += 1
        return node


def _links(path: Term) -> list[Slot | Member]:
    base, members = unroll(path)
    assert isinstance(base, Slot)
    return [base, *members]
