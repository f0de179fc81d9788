"""From the values of a writer's schema to those of a column, matching fields by name.

The match is made once for each schema. A field that the writer lacks is NULL, and a value of
another type is converted as a JSON value would be.
"""

from collections.abc import Callable, Sequence
from typing import Any

from tailrace.formats.coercion import Misfit, coercer
from tailrace.formats.schemas.forms import Convert, Entries, Fields, Form, Items, Scalar, type_of
from tailrace.model.types import BIGINT, INTEGER, ArrayType, MapType, SqlType, StructType


def reader(form: Form, type_: SqlType) -> Convert | None:
    """Return the conversion of a value that is not None, or None if it needs none."""
    match form, type_:
        case Scalar(), _:
            return _scalar_reader(form, type_)
        case Items(), ArrayType():
            item = reader(form.item.form, type_.item)
            return (lambda raw: [None if x is None else item(x) for x in raw]) if item else list
        case Entries(), MapType():
            key, value = or_null(reader(form.key, type_.key)), reader(form.value.form, type_.value)
            pairs, entry = form.pairs, or_null(value)
            return lambda raw: {key(k): entry(v) for k, v in pairs(raw)}
        case Fields(), StructType():
            names, values = [name for name, _ in type_.fields], row_reader(form, type_.fields)
            return lambda raw: dict(zip(names, values(raw), strict=False))
    return then(reader(form, type_of(form)), coercer(type_))


def row_reader(form: Fields, columns: Sequence[tuple[str, SqlType]]) -> Callable[[Any], list[Any]]:
    found = form.find(name for name, _ in columns)
    members = [form.members[name] if name else None for name in found]
    getters = [member.get if member else _absent for member in members]
    conversions = [
        (place, convert)
        for place, (member, (_, type_)) in enumerate(zip(members, columns, strict=True))
        if member and (convert := reader(member.form, type_))
    ]

    def read(raw: Any) -> list[Any]:
        values = [get(raw) for get in getters]
        for place, convert in conversions:
            if values[place] is not None:
                try:
                    values[place] = convert(values[place])
                except ValueError as error:
                    raise Misfit(f"->{columns[place][0]}", error) from None
        return values

    return read


def _scalar_reader(form: Scalar, type_: SqlType) -> Convert | None:
    if form.moment and form.moment.type == type_:
        form = form.moment
    if (form.type == type_ and not form.varies) or (form.type, type_) == (INTEGER, BIGINT):
        return form.read
    return then(form.read, coercer(type_))


def then(first: Convert | None, second: Convert | None) -> Convert | None:
    return (lambda value: second(first(value))) if first and second else first or second


def or_null(convert: Convert | None) -> Convert:
    return lambda value: value if value is None or convert is None else convert(value)


def _absent(raw: Any) -> None:
    return None
