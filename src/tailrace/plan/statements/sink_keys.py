"""The key of a persistent query that does not select all of it.

ksqlDB refuses such a query, and so do we if it is one that ksqlDB could run. In any other, the key
may be hidden in a subquery. A stream then has no key, and a table gets the columns that it lacks.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from tailrace.model.sources import Column, Format, Source
from tailrace.model.types import BIGINT, BYTES, DOUBLE, INTEGER, STRING
from tailrace.plan.queries.names import unused_name
from tailrace.plan.queries.projection import Selected
from tailrace.plan.queries.relations import PSEUDO_COLUMNS
from tailrace.plan.queries.select import Selection
from tailrace.plan.steps import Distinct, Rekey, Step, all_steps


def is_composed(selection: Selection) -> bool:
    return selection.is_standard or any(side.is_subquery for side in selection.rows.relations.sides)


def with_fitting_formats(like: Source, columns: Sequence[Column], root: Step) -> Source:
    """Return the source to inherit formats from, with JSON for a part that its format cannot hold.

    KAFKA holds one plain column. Only JSON can write the NULL key that DISTINCT over a table may
    give, and the empty value of a table that has only key columns.
    """
    types = [column.type for column in columns if column.role == "key"]
    is_plain = not types[1:] and all(it in (INTEGER, BIGINT, DOUBLE, STRING, BYTES) for it in types)
    may_be_null = any(isinstance(step, Distinct) and step.is_table for step in all_steps(root))
    if may_be_null or (like.key_format.name in ("KAFKA", "NONE") and not is_plain):
        like = replace(like, key_format=Format("JSON"))
    return replace(like, value_format=Format("JSON")) if len(types) == len(columns) else like


def without_key(stream: Selection) -> Selection:
    return replace(
        stream, root=Rekey(is_table=False, key=(), input=stream.root, terms=()), key_texts=[]
    )


def with_whole_key(selection: Selection) -> Selection:
    root, columns = selection.root, selection.columns
    shown = [column.term for column in columns]
    missing = [slot for slot in root.key if slot not in shown]
    if not root.is_table:
        has_values = any(term not in root.key for term in shown)
        if has_values and not missing:
            return replace(selection, key_texts=[slot.name for slot in root.key])
        return without_key(selection)
    taken = {*PSEUDO_COLUMNS, *(column.name for column in columns)}
    added = []
    for slot in missing:
        name = unused_name(slot.name if slot.name.isidentifier() else "ROWKEY", taken.__contains__)
        taken.add(name)
        added.append(Selected(name, slot, selection.select.span))
    return replace(selection, columns=[*added, *columns], key_texts=[s.name for s in root.key])
