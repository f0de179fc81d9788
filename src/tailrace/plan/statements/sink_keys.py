"""The key of a persistent query that does not select all of it.

ksqlDB refuses such a query, and so do we if it is one that ksqlDB could run. In any other, the key
may be hidden in a subquery. A stream then has no key, and a table gets the columns that it lacks.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from tailrace.model.sources import Format, Source
from tailrace.model.types import BIGINT, BYTES, DOUBLE, INTEGER, STRING
from tailrace.plan.queries.names import unused_name
from tailrace.plan.queries.projection import Selected
from tailrace.plan.queries.relations import PSEUDO_COLUMNS
from tailrace.plan.queries.select import Selection
from tailrace.plan.steps import Distinct, Rekey, Step, all_steps


def is_composed(selection: Selection) -> bool:
    return selection.is_standard or any(side.is_subquery for side in selection.rows.relations.sides)


def with_fitting_key_format(like: Source, keys: Sequence[Selected], root: Step) -> Source:
    """Return the source to inherit formats from. A key that KAFKA cannot hold is JSON.

    That includes the key of DISTINCT over a table, which may be NULL.
    """
    types = [key.term.type for key in keys]
    fits = not types[1:] and all(each in (INTEGER, BIGINT, DOUBLE, STRING, BYTES) for each in types)
    fits &= not any(isinstance(step, Distinct) and step.is_table for step in all_steps(root))
    is_plain = like.key_format.name in ("KAFKA", "NONE")
    return replace(like, key_format=Format("JSON")) if is_plain and not fits else like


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
