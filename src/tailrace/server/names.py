"""Field names in inserted rows. As in ksqlDB, one in backticks or double quotes keeps its case.

ksqlDB's Java client sends {"`DEVICE`": "press"}, which is rewritten here as {"DEVICE": "press"}.
"""

from collections.abc import Iterable

from msgspec import Raw, json

from tailrace.model.types import ArrayType, MapType, SqlType, StructType

QUOTES = ("`", '"')

_object, _array = json.Decoder(dict[str, Raw]).decode, json.Decoder(list[Raw]).decode


def unquoted(name: str) -> str:
    """Return the text of a name that starts with a quote. A quote inside it is written twice."""
    quote, text = name[0], name[1:-1]
    if len(name) < 2 or name[-1] != quote or quote in text.replace(2 * quote, ""):
        raise ValueError(f"The quotes of the name {name} do not match.")
    return text.replace(2 * quote, quote)


class Names:
    """The names that a value may hold: a row's columns, or the fields of a struct inside it."""

    def __init__(self, fields: Iterable[tuple[str, SqlType]] = ()) -> None:
        self._fields: dict[str, Names] = {}
        self._map_values: Names | None = None  # A map's keys are data, and stay as they are.
        for name, type_ in fields:
            self._fields.setdefault(name, Names())._add(type_)

    def plain(self, value: bytes | Raw) -> Raw:
        """Return JSON with no quoted names. Values keep their text. Raises ValueError."""
        if self._fields or self._map_values:
            opening = bytes(value).lstrip()[:1]
            if opening == b"[":
                return Raw(json.encode([self.plain(item) for item in _array(value)]))
            if opening == b"{":
                return Raw(json.encode(self._plain_object(_object(value))))
        return Raw(value)

    def _plain_object(self, written: dict[str, Raw]) -> dict[str, Raw | None]:
        if inner := self._map_values:
            return {key: inner.plain(value) for key, value in written.items()}
        plain: dict[str, Raw | None] = {}
        exact: dict[str, Raw] = {}
        for key, value in written.items():
            if key in self._fields or not key.startswith(QUOTES):
                inner = self._fields.get(key) or self._fields.get(key.upper())
                plain[key] = inner.plain(value) if inner else value
            elif (name := unquoted(key)) in exact:
                raise ValueError(f"The field {name} is given twice.")
            elif name in self._fields:
                exact[name] = self._fields[name].plain(value)
            else:
                plain[key] = value  # With its quotes, it matches no column.
        return self._joined(plain, exact) if exact else plain

    def _joined(self, plain: dict[str, Raw | None], exact: dict[str, Raw]) -> dict[str, Raw | None]:
        """Merge the unquoted and the quoted fields of one object.

        In an object that has quoted names, an unquoted name means its upper case, if that is a
        field.
        """
        joined: dict[str, Raw | None] = dict(exact)
        for key, value in plain.items():
            name = key.upper() if key.upper() in self._fields else key
            if name in joined:
                raise ValueError(f"The field {name} is given twice.")
            joined[name] = value
        for name in exact:
            if name.upper() in self._fields:  # Else the reader would fill TEMP from `temp`.
                joined.setdefault(name.upper(), None)
        return joined

    def _add(self, type_: SqlType) -> None:
        match type_:
            case ArrayType(item):
                self._add(item)
            case MapType(_, value):
                self._map_values = self._map_values or Names()
                self._map_values._add(value)
            case StructType(fields):
                for name, field in fields:
                    self._fields.setdefault(name, Names())._add(field)
