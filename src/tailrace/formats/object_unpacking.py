"""Unpacking for the formats whose rows have declared columns, by the same rules as JSON objects."""

from collections.abc import Sequence
from operator import attrgetter

from msgspec.structs import replace

from tailrace.formats.objects import ObjectReader
from tailrace.formats.unpacking import Unpacker
from tailrace.model.records import Batch, Field, Unreadable
from tailrace.model.sources import Source


class ObjectUnpacker(Unpacker):
    """A subclass appends dicts to `rows`, and this class converts them to the columns' types."""

    def __init__(self, fields: Sequence[Field], source: Source) -> None:
        super().__init__(fields, source)
        self._reader = ObjectReader(fields)

    def take(self) -> Batch:
        objects = super().take()
        if not objects.rows:
            return objects
        typed = self._reader.read(objects.rows, 0)  # Its lines are indexes of the objects.
        lost = {bad.line: bad.message for bad in typed.unreadable}
        kept = [index for index in range(len(objects.rows)) if index not in lost]
        picked = objects.pick(kept) if lost else objects
        unreadable = list(objects.unreadable)
        for index, message in lost.items():
            line, text = objects.origin(index)
            unreadable.append(Unreadable(line, message, text))
        nulled = {
            index: [*picked.nulled.get(index, ()), *typed.nulled.get(index, ())]
            for index in picked.nulled.keys() | typed.nulled.keys()
        }
        unreadable.sort(key=attrgetter("line"))
        return replace(typed, origin=picked.origin, unreadable=unreadable, nulled=nulled)
