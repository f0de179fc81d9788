"""From the values of columns to those of a schema, matching fields by name.

Making a writer raises ValueError if the columns can never fit the schema. A writer raises it for
a value that does not: a NULL in a required field, or a number out of range.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tailrace.formats.coercion import Misfit, coercer
from tailrace.formats.schemas.forms import Convert, Entries, Fields, Form, Items, Member, Scalar
from tailrace.formats.schemas.reading import or_null, then
from tailrace.model.types import (
    BIGINT,
    DOUBLE,
    INTEGER_RANGES,
    TIMESTAMP,
    ArrayType,
    DecimalType,
    MapType,
    SqlType,
    StructType,
    is_numeric,
)

_KINDS = {Items: "an array", Entries: "a map", Fields: "a record"}
_NOT_NULLABLE = "the schema does not allow NULL here"


def writer(form: Form, type_: SqlType) -> Convert | None:
    """Return the conversion of a value that is not None, or None if it needs none."""
    match form, type_:
        case Scalar(), _:
            return _scalar_writer(form, type_)
        case Items(), ArrayType():
            item = _element_writer(form.item, type_.item)
            return lambda items: list(map(item, items))
        case Entries(), MapType():
            key, build = or_null(writer(form.key, type_.key)), form.build
            value = _element_writer(form.value, type_.value)
            return lambda entries: build([(key(k), value(v)) for k, v in entries.items()])
        case Fields(), StructType():
            write = row_writer(form, type_.fields)
            return lambda struct: write(struct.values())
    raise ValueError(f"it is {type_}, but the schema has {_KINDS[type(form)]}")


def row_writer(
    form: Fields, columns: Sequence[tuple[str, SqlType]]
) -> Callable[[Iterable[Any]], Any]:
    places: dict[str, tuple[str, str, Member, Convert | None]] = {}
    for (column, type_), name in zip(columns, form.find(n for n, _ in columns), strict=True):
        try:
            if name is None or name in places:
                raise ValueError("the schema has no field for it")
            member = form.members[name]
            places[name] = column, name, member, writer(member.form, type_)
        except ValueError as error:
            raise Misfit(f"->{column}", error) from None
    unset = _unset_fields(form, places)
    steps, finish = list(places.values()), form.finish

    def write(values: Iterable[Any]) -> Any:
        record = unset.copy()
        for (column, name, member, convert), value in zip(steps, values, strict=False):
            if value is not None:
                try:
                    record[name] = convert(value) if convert else value
                except ValueError as error:
                    raise Misfit(f"->{column}", error) from None
            elif member.nullable:
                record[name] = None
            elif not member.omissible:
                raise Misfit(f"->{column}", ValueError(_NOT_NULLABLE))
        return finish(record) if finish else record

    return write


def _unset_fields(form: Fields, written: Iterable[str]) -> dict[str, Any]:
    unset = [name for name, each in form.members.items() if not (name in written or each.omissible)]
    for name in unset:
        if not form.members[name].nullable:
            raise ValueError(f"the schema requires a field {name}, which no column gives")
    return dict.fromkeys(unset)


def _element_writer(member: Member, type_: SqlType) -> Convert:
    convert = writer(member.form, type_)

    def write(value: Any) -> Any:
        if value is not None:
            return convert(value) if convert else value
        if not member.nullable:
            raise ValueError(_NOT_NULLABLE)
        return None

    return write


def _scalar_writer(form: Scalar, type_: SqlType) -> Convert | None:
    if form.moment and form.moment.type == type_:
        form = form.moment
    if form.varies and isinstance(type_, DecimalType):
        return form.write
    if form.type == type_ or {form.type, type_} == {BIGINT, TIMESTAMP}:
        return form.write
    loses_fractions = form.type in INTEGER_RANGES and type_ not in INTEGER_RANGES
    if is_numeric(type_) and is_numeric(form.type) and type_ != DOUBLE and not loses_fractions:
        return then(coercer(form.type), form.write)
    raise ValueError(f"it is {type_}, but the schema has {form.type}")
