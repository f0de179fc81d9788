"""Which fields a reader must decode for the sources on a topic, and where they are in its rows."""

from collections.abc import Sequence

from msgspec import Struct

from tailrace.compile.expressions import Code, Expressions
from tailrace.compile.paths import unroll
from tailrace.dataflow.node_writer import NodeWriter
from tailrace.model.records import Field, TimeText
from tailrace.model.sources import NO_OPTIONS
from tailrace.model.types import BIGINT, BOOLEAN, STRING, TIMESTAMP, ArrayType, SqlType, StructType
from tailrace.plan.analysis import is_window_bound
from tailrace.plan.terms import Member, Slot, Term

DELETED = Slot(BOOLEAN, "$deleted")
ROWTIME = Slot(BIGINT, "ROWTIME")
# The fields of a `PartialChange`.
UNCHANGED = Slot(ArrayType(STRING), "$unchanged")
TRUNCATES = Slot(BOOLEAN, "$truncates")


class _Part(Struct):
    """A column or a struct's field. It is decoded whole, or else only its children are."""

    name: str
    type: SqlType
    children: dict[tuple[str, SqlType], "_Part"] = {}
    uses: int = 0  # How many paths end here.
    instant: bool = False
    optional: bool = False

    def fields(self, names: Sequence[str], marks: tuple[str, ...]) -> tuple[Field, ...]:
        """Return the children. `names` are all that are declared here, read or not."""
        fields = []
        for part in self.children.values():
            inner = (
                [name for name, _ in part.type.fields] if isinstance(part.type, StructType) else []
            )
            children = () if part.uses else part.fields(inner, marks)
            taken = tuple(n for n in names if n != part.name and n.upper() == part.name.upper())
            fields.append(
                Field(part.name, part.type, children, part.instant, part.optional, marks, taken)
            )
        return tuple(fields)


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
        # A TIMESTAMP in a zone is read as text, which shows whether it has an offset of its own.
        rules = ((writer.time_path, writer.node.source.time) for writer in writers)
        self._as_text = {path for path, rule in rules if rule and rule.is_local_timestamp}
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
                self._add_time_others(writer)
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
        rowtime |= any(each.node.source.has_payload_times for each in writers)
        self.rowtime = rowtime and any(writer.time_path is None for writer in writers)
        extras = [DELETED] * self.deletes + [ROWTIME] * self.rowtime
        if any(each.node.source.value_format.has_partial_changes for each in writers):
            extras += [UNCHANGED, TRUNCATES]
        for slot in extras:
            self._add(slot).optional = True
        # The sources on one topic share its reader, and so what they say about reading.
        sources = [writer.node.source for writer in writers]
        self.column_names = list(dict.fromkeys(c.name for each in sources for c in each.columns))
        marks = tuple(mark for each in sources for mark in each.value_format.null_values)
        self.fields = self._root.fields(self.column_names, marks)
        written = [each for each in sources if each.files != NO_OPTIONS] or sources
        self.file_options = written[0].file_options if written else NO_OPTIONS

    def values(self, expressions: Expressions, writer: NodeWriter) -> dict[Term, Code]:
        return dict(self.locate(expressions, path) for path in self._paths[writer])

    def locate(self, expressions: Expressions, path: Term) -> tuple[Term, Code]:
        """Return the part of a path that `row` holds as a value, and the code that reads it."""
        link, accessors = self._find(path)
        return link, expressions.descend(Code(f"row{accessors[0]}"), accessors[1:])

    def _find(self, path: Term) -> tuple[Term, list[str]]:
        part, accessors = self._root, []
        for link in _links(path):
            accessors.append(f".c{list(part.children).index(self._key(link))}")
            part = part.children[self._key(link)]
            if part.uses:
                break
        return link, accessors

    def _add(self, path: Term) -> _Part:
        part = self._root
        for link in _links(path):
            part = part.children.setdefault(self._key(link), _Part(*self._key(link)))
        part.uses += 1
        return part

    def _add_time_others(self, writer: NodeWriter) -> None:
        for slot in writer.time_others:
            if slot not in self._paths[writer]:
                self._paths[writer].append(slot)
                part, rule = self._add(slot), writer.node.source.time
                # A key only helps to order the hour that repeats, so a file may lack it.
                part.optional = part.uses == 1 and rule is not None and slot.name not in rule.more

    def _key(self, link: Slot | Member) -> tuple[str, SqlType]:
        if is_window_bound(link):  # A CSV or Parquet file has it as a time.
            return link.name, TIMESTAMP
        return link.name, STRING if link in self._as_text else link.type


def _links(path: Term) -> list[Slot | Member]:
    base, members = unroll(path)
    assert isinstance(base, Slot)
    return [base, *members]
