"""Making arrays, maps and structs, and looking into the first two."""

from collections.abc import Mapping

from tailrace.functions.routines import Routine
from tailrace.model.types import ArrayType, MapType, SqlType, StructType


def array_of(type_: ArrayType, length: int) -> Routine:
    items = ", ".join(f"{{{n}}}" for n in range(length))
    return _constructor("ARRAY[]", type_, f"[{items}]", {})


def map_of(type_: MapType, length: int) -> Routine:
    """The arguments are a key, its value, the next key and so on. Of equal keys the last wins."""
    entries = ", ".join(f"{{{2 * n}}}: {{{2 * n + 1}}}" for n in range(length))
    return _constructor("MAP()", type_, "{{" + entries + "}}", {})


def struct_of(type_: StructType) -> Routine:
    """The label needs no field names: they are in the type, which is compared too."""
    names = {f"field{n}": name for n, (name, _) in enumerate(type_.fields)}
    fields = ", ".join(f"{{{name}}}: {{{n}}}" for n, name in enumerate(names))
    return _constructor("STRUCT()", type_, "{{" + fields + "}}", names)


def array_item(type_: ArrayType, index: int | None) -> Routine:
    """Return `array[index]`, which counts from 1, or back from -1. Pass a constant index."""
    if index is None or index == 0:
        template = "{0}[{1} - 1 if {1} > 0 else {1}] if 0 < abs({1}) <= len({0}) else None"
        return _subscript(type_.item, template, (0, 1), {})
    constants = {"at": index - 1 if index > 0 else index, "length": abs(index)}
    return _subscript(type_.item, "{0}[{at}] if len({0}) >= {length} else None", (0,), constants)


def map_value(type_: MapType) -> Routine:
    return _subscript(type_.value, "{0}.get({1})", (0,), {})


def _constructor(label: str, type_: SqlType, template: str, names: Mapping[str, object]) -> Routine:
    return Routine(
        label=label, type=type_, template=template, constants=names, can_fail=False, nullable=False
    )


def _subscript(
    type_: SqlType, template: str, strict: tuple[int, ...], constants: Mapping[str, object]
) -> Routine:
    return Routine(
        label="[]",
        type=type_,
        template=template,
        constants=constants,
        strict=strict,
        can_fail=False,
    )
