"""Which fields a reader must decode for the sources on a topic, and where they are in its rows."""

from collections.abc import Sequence

from msgspec import Struct

from tailrace.compile.expressions import Code, Expressions
from tailrace.compile.paths import unroll
from tailrace.dataflow.node_writer import NodeWriter
from tailrace.model.records import Field, TimeText
from tailrace.model.types import BIGINT, BOOLEAN, TIMESTAMP, SqlType, StructType
from tailrace.plan.terms import Member, Slot, Term

DELETED = Slot(BOOLEAN, "$deleted")
ROWTIME = Slot(BIGINT, "ROWTIME")


class _Part(Struct):
    """A column or a struct's field. It is decoded whole, or else only its children are."""

    name: str
    type: SqlType
    children: dict[tuple[str, SqlType], "_Part"] = {}
    uses: int = 0  # How many paths end here.
    instant: bool = False
    optional: bool = False

    def field(self) -> Field:
        children = () if self.uses else tuple(child.field() for child in self.children.values())
        return Field(self.name, self.type, children, self.instant, self.optional)


class Layout:
    """The fields that the queries on one topic read, and the code that finds each in a row."""

    def __init__(
        self,
        writers: Sequence[NodeWriter],
        *,
        rowtime: bool = False,
        only_time: bool = False,
        plain_time: bool = False,
    ) -> None:
        """With `rowtime`, a row may give its own time in a field of that name.

        With `only_time`, rows hold nothing but their time. With `plain_time`, they hold it as a
        value of its column's type, and never as a datetime.
        """
        self.writers = writers
        self.has_instant = False
        self.shows_time = False  # Whether a query also reads the time's column as a value.
        self.time_text: TimeText | None = None
        self._root = _Part("", StructType(()))
        self._paths = {writer: [] if only_time else writer.paths() for writer in writers}
        for writer, paths in self._paths.items():
            headers = {c.name for c in writer.node.source.columns if c.role == "header"}
            for path in paths:
                self._add(path).optional = isinstance(path, Slot) and path.name in headers
            paths += writer.scan.bounds or ()
            for slot in writer.scan.bounds or ():
                self._add(slot)
        for writer in writers:
            if writer.time_path is not None:
                part, reader = self._add(writer.time_path), writer.node.time
                self._paths[writer].append(writer.time_path)
                link, accessors = self._find(writer.time_path)
                if len(writers) > 1 or link != writer.time_path or reader is None:
                    continue
                self.shows_time = part.uses > 1
                if reader.is_iso and (self.shows_time or reader.zone or plain_time):
                    self.time_text = TimeText("".join(accessors)[1:], reader.zone)
                elif reader.is_iso or (part.type == TIMESTAMP and not plain_time):
                    part.instant = self.has_instant = True
        self.deletes = any(writer.scan.is_table for writer in writers)
        self.rowtime = rowtime and any(writer.time_path is None for writer in writers)
        for slot, wanted in ((DELETED, self.deletes), (ROWTIME, self.rowtime)):
            if wanted:
                self._add(slot).optional = True
        self.fields = tuple(part.field() for part in self._root.children.values())
        self.column_names = [c.name for each in writers for c in each.node.source.columns]

    def values(self, expressions: Expressions, writer: NodeWriter) -> dict[Term, Code]:
        return dict(self.locate(expressions, path) for path in self._paths[writer])

    def locate(self, expressions: Expressions, path: Term) -> tuple[Term, Code]:
        """Return the part of a path that `row` holds as a value, and the code that reads it."""
        link, accessors = self._find(path)
        return link, expressions.descend(Code(f"row{accessors[0]}"), accessors[1:])

    def _find(self, path: Term) -> tuple[Term, list[str]]:
        part, accessors = self._root, []
        for link in _links(path):
            accessors.append(f".c{list(part.children).index((link.name, link.type))}")
            part = part.children[link.name, link.type]
            if part.uses:
                break
        return link, accessors

    def _add(self, path: Term) -> _Part:
        part = self._root
        for link in _links(path):
            part = part.children.setdefault((link.name, link.type), _Part(link.name, link.type))
        part.uses += 1
        return part


def _links(path: Term) -> list[Slot | Member]:
    base, members = unroll(path)
    assert isinstance(base, Slot)
    return [base, *members]
