"""Result rows as dicts, for Python code to take."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from tailrace.compile.code import Module
from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.outputs import deletion_outputs
from tailrace.formats.frames import Row
from tailrace.formats.writers import DELETED
from tailrace.model.types import is_nested
from tailrace.plan.steps import Output, Query


def dict_collector(query: Query, deliver: Callable[[list[Row]], None]) -> Collector:
    row = _dict_maker(_shape(query.outputs), deleted=False)
    return Collector(
        query, row, _dict_maker(_shape(deletion_outputs(query)), deleted=True), deliver
    )


def _shape(outputs: Sequence[Output]) -> tuple[tuple[str, bool], ...]:
    return tuple([(output.name, is_nested(output.term.type)) for output in outputs])


@lru_cache(maxsize=64)
def _dict_maker(shape: tuple[tuple[str, bool], ...], *, deleted: bool) -> Any:
    module = Module()
    values = [module.name("value") for _ in shape]
    # Nested values are shared with the engine's state, so the caller gets copies.
    copy = module.constant(_copied, "copy")
    items = [
        f"{module.constant(name, 'name')}: " + (f"{copy}({value})" if nested else value)
        for (name, nested), value in zip(shape, values, strict=True)
    ]
    if deleted:
        items.append(f"{module.constant(DELETED, 'name')}: True")
    out = module.function("row", values)
    out.write(f"return {{{', '.join(items)}}}")
    module.load()
    return module.globals[out.name]


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return list(map(_copied, value)) if isinstance(value, list) else value
