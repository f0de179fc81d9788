"""What the objects of an input have looked like, as a type that msgspec can decode.

A shape's type accepts a value only where the result is the general coercer's. Above all, a field
whose name changes case must not read as null. So either every field is required, or unknown names
are forbidden; in both cases the odd row is refused, and left to the general coercer. So is a row
that holds NaN or an infinity.
"""

from collections.abc import Mapping, Sequence
from sys import float_info
from typing import Annotated, Any, Protocol

from msgspec import Meta, defstruct
from msgspec.structs import astuple

from tailrace.formats.coercion import coercer, nullable, row_coercer, spellings, taken_names
from tailrace.formats.moments import MOMENT_TYPES, instant_path
from tailrace.formats.scalars import WHOLE_RANGES, Coercer, scalar_coercer
from tailrace.model import types
from tailrace.model.records import Field, Instants
from tailrace.model.types import ArrayType, MapType, SqlType, StructType, is_nested, is_numeric

# A type to decode, and what is still to be done to a decoded value that is not None.
Decoding = tuple[Any, Coercer | None]

_MOST_NAMES = 256
_ODDITIES_TO_LOOSEN = 24
_NATIVE: dict[SqlType, type] = {types.BOOLEAN: bool, types.DOUBLE: float, types.STRING: str}


class Dialect(Protocol):
    """The ways in which parsed JSON and Python objects differ."""

    skipped: Any  # The type under which a value costs least.
    fraction: type  # What the general path is given for 1.5.
    # The values are a caller's: subclasses of str come through, and any mapping may stand for an
    # object, though msgspec forbids unknown names only in a dict.
    foreign: bool
    null_values: tuple[str, ...]


class _Refused:
    """The type of a name that must not be there: no value is an instance."""


def native_type(type_: SqlType) -> Any:
    """Return the type for which msgspec itself makes the SQL value, if there is one."""
    if type_ in WHOLE_RANGES:
        low, high = WHOLE_RANGES[type_]
        return Annotated[int, Meta(ge=low, le=high)]
    return _NATIVE.get(type_)


def finite_type(type_: SqlType) -> Any:
    """Like `native_type`, for Python's values. In JSON, msgspec refuses NaN and infinity itself."""
    if type_ == types.DOUBLE:
        return Annotated[float, Meta(ge=-float_info.max, le=float_info.max)]
    return native_type(type_)


def can_name_field(name: object) -> bool:
    """Tell whether msgspec takes this as the name of a Struct's field in JSON."""
    return isinstance(name, str) and name.isprintable() and '"' not in name and "\\" not in name


class Shape:
    """A value that msgspec converts, until many come in another form, such as quoted numbers."""

    def __init__(self, type_: SqlType, dialect: Dialect) -> None:
        self._type = type_
        # Parsed JSON holds nothing of numpy's or pandas', so that layer can be left out.
        is_plain = not (dialect.foreign or is_nested(type_))
        marks = dialect.null_values
        self._coerce = scalar_coercer(type_, marks) if is_plain else coercer(type_, True, marks)
        self._oddities = 0
        self._native = finite_type(type_) if dialect.foreign else native_type(type_)
        self._finish = str.__str__ if dialect.foreign and type_ == types.STRING else None
        self._forms: tuple[type, ...] = (_NATIVE.get(type_, int),)
        if type_ == types.DOUBLE:
            self._forms = (int, dialect.fraction)
        if marks and is_numeric(type_):
            self._native = None

    def learn(self, value: Any) -> bool:
        """Take in a value that the general coercer accepted, and tell whether it was news."""
        if self._native is None or type(value) in self._forms:
            return False
        self._oddities += 1
        if self._oddities >= _ODDITIES_TO_LOOSEN:
            self._native = None
        return self._native is None

    def decoding(self, instants: Instants | None) -> Decoding:
        if self._native is None:
            return Any, self._coerce
        return self._native | None, self._finish


class _Collection(Shape):
    def __init__(self, type_: ArrayType | MapType, dialect: Dialect) -> None:
        super().__init__(type_, dialect)
        self._is_array = isinstance(type_, ArrayType)
        self._item = _shape(type_.item if isinstance(type_, ArrayType) else type_.value, dialect)

    def learn(self, value: Any) -> bool:
        if not isinstance(value, list | tuple if self._is_array else Mapping):
            return False
        items = value.values() if isinstance(value, Mapping) else value
        return sum(self._item.learn(item) for item in items if item is not None) > 0

    def decoding(self, instants: Instants | None) -> Decoding:
        item, finish = self._item.decoding(None)
        whole = (list[item] if self._is_array else dict[str, item]) | None  # type: ignore[valid-type]
        if finish is None:
            return whole, None
        if self._is_array:
            return whole, lambda items: [None if v is None else finish(v) for v in items]
        return whole, lambda items: {k: None if v is None else finish(v) for k, v in items.items()}


class ObjectShape(Shape):
    """An object that becomes a row."""

    def __init__(self, fields: Sequence[Field], dialect: Dialect) -> None:
        self._fields = fields
        self._dialect = dialect
        self._shapes = [
            ObjectShape(field.children, dialect) if field.children else _shape(field.type, dialect)
            for field in fields
        ]
        self._keys = [field.name for field in fields]
        self._names: dict[str, None] = {}  # Every name seen, up to a limit.
        self._sparse = False
        self._taken = taken_names(fields)

    def learn(self, value: Any) -> bool:
        if not isinstance(value, Mapping):
            return False
        before = (len(self._names), self._sparse, *self._keys)
        found, news = spellings(value, self._taken), False
        for index, field in enumerate(self._fields):
            if field.name in found:
                key = self._keys[index] = found[field.name]
                news |= value[key] is not None and self._shapes[index].learn(value[key])
            elif _is_required(field):
                self._sparse = True
        for name in value:
            if name not in self._names and len(self._names) < _MOST_NAMES and can_name_field(name):
                self._names[name] = None
        return news or before != (len(self._names), self._sparse, *self._keys)

    def decoding(self, instants: Instants | None) -> Decoding:
        if self._sparse and self._dialect.foreign:
            return (
                (_Refused, None)
                if instants
                else (Any, nullable(row_coercer(self._fields, finite=True)))
            )
        row = self.row_type(instants)
        return row if instants else row | None, None

    def row_type(self, instants: Instants | None) -> Any:
        if len(set(self._keys)) < len(self._keys) or not all(map(can_name_field, self._keys)):
            return _Refused
        members, finishes = self._members(instants)
        others = [name for name in self._names if name not in self._keys]
        closed = self._sparse or not others or any(map(_can_hide, self._fields))
        extras = self._skipped(others) if closed else dict.fromkeys(self._rivals(), _Refused)
        members += [(f"x{index}", type_, None) for index, type_ in enumerate(extras.values())]
        # A row may be kept for long, and should not keep a caller's unread values alive.
        unread = [m[0] for m in members[len(self._keys) :] if closed and self._dialect.foreign]
        finish = _finisher(finishes, unread) if finishes or unread else None
        return defstruct(
            "Row",
            members,
            rename=dict(zip([m[0] for m in members], [*self._keys, *extras], strict=True)),
            namespace={"__post_init__": finish} if finish else None,
            forbid_unknown_fields=closed,
            kw_only=True,
            gc=False,
        )

    def _members(self, instants: Instants | None) -> tuple[list[Any], list[tuple[str, Coercer]]]:
        members: list[Any] = []
        finishes = []
        timed = instant_path(self._fields)[:1] if instants else ()
        for index, (field, shape) in enumerate(zip(self._fields, self._shapes, strict=True)):
            name = f"c{index}"
            if instants and name in timed:
                moment = MOMENT_TYPES[instants] if field.instant else shape.decoding(instants)[0]
                members.append((name, moment))
                continue
            type_, finish = shape.decoding(None)
            required = _is_required(field) and not self._sparse
            members.append((name, type_) if required else (name, type_, None))
            if finish:
                finishes.append((name, finish))
        return members, finishes

    def _skipped(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: self._dialect.skipped for name in names if not self._is_read(name)}

    def _is_read(self, key: str) -> bool:
        name = key if key in self._taken else key.upper()
        return any(field.name == name for field in self._fields)

    def _rivals(self) -> list[str]:
        """Return the spellings that would have to be read instead of the expected ones."""
        names = [*(field.name for field in self._fields), *filter(self._is_read, self._names)]
        return [name for name in dict.fromkeys(names) if name not in self._keys]


class _StructShape(ObjectShape):
    """An object that becomes the value of a STRUCT."""

    def decoding(self, instants: Instants | None) -> Decoding:
        if self._sparse and self._dialect.foreign:
            type_ = StructType(tuple((f.name, f.type) for f in self._fields))
            return Any, coercer(type_, True, self._dialect.null_values)
        names = [field.name for field in self._fields]
        return self.row_type(None) | None, lambda row: dict(zip(names, astuple(row), strict=False))


def _shape(type_: SqlType, dialect: Dialect) -> Shape:
    if isinstance(type_, StructType):
        marks = dialect.null_values
        return _StructShape([Field(n, t, null_values=marks) for n, t in type_.fields], dialect)
    if isinstance(type_, ArrayType) or (isinstance(type_, MapType) and type_.key == types.STRING):
        return _Collection(type_, dialect)
    return Shape(type_, dialect)


def _is_required(field: Field) -> bool:
    """A name with a lower-case letter has only one spelling, so its absence is plain to see."""
    return not field.optional and field.name == field.name.upper()


def _can_hide(field: Field) -> bool:
    """An optional field is not missed, so a new spelling of it shows only as an unknown name."""
    return field.optional and field.name.isupper()


def _finisher(finishes: Sequence[tuple[str, Coercer]], unread: Sequence[str]) -> Coercer:
    """Return the function that completes each row. A loop over the names takes thrice as long."""
    lines = ["def finish_row(row):", *(f"    row.{name} = None" for name in unread)]
    for name, finish in finishes:
        is_unfinished = f"type(row.{name}) is not str and " if finish is str.__str__ else ""
        lines.append(
            f"    if {is_unfinished}row.{name} is not None: row.{name} = {name}(row.{name})"
        )
    names: dict[str, Coercer] = dict(finishes)  # They are ours, such as `c0`, and not the user's.
    exec("\n".join(lines), names)
    return names["finish_row"]
