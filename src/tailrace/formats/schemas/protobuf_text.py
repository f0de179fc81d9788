"""The .proto text of some columns. Fields are numbered in the order of the columns."""

from tailrace.formats.schemas.forms import identifier
from tailrace.model import types
from tailrace.model.sources import Format, Nulls

_DEFAULT_NAME = "ConnectDefault1"
_PRIMITIVES: dict[types.SqlType, tuple[str, str]] = {
    types.BOOLEAN: ("bool", "BoolValue"),
    types.INTEGER: ("int32", "Int32Value"),
    types.BIGINT: ("int64", "Int64Value"),
    types.DOUBLE: ("double", "DoubleValue"),
    types.STRING: ("string", "StringValue"),
    types.BYTES: ("bytes", "BytesValue"),
}
_MOMENTS: dict[types.SqlType, tuple[str, str]] = {
    types.TIMESTAMP: ("google.protobuf.Timestamp", "google/protobuf/timestamp.proto"),
    types.DATE: ("google.type.Date", "google/type/date.proto"),
    types.TIME: ("google.type.TimeOfDay", "google/type/timeofday.proto"),
}


def describe(type_: types.SqlType, format_: Format) -> str:
    assert isinstance(type_, types.StructType)
    package, _, name = (format_.full_name or _DEFAULT_NAME).rpartition(".")
    file = _File(format_.nulls)
    message = file.message(name, type_)
    head = ['syntax = "proto3";', *([f"package {package};"] if package else [])]
    return "\n".join([*head, *(f'import "{path}";' for path in sorted(file.imports)), *message, ""])


class _File:
    def __init__(self, nulls: Nulls | None) -> None:
        self.imports: set[str] = set()
        self._nulls = nulls
        self._messages = 1

    def message(self, name: str, type_: types.StructType) -> list[str]:
        nested: list[str] = []
        fields = [
            f"{self._field_type(field, nested)} {identifier(column)} = {number}{self._meta(field)};"
            for number, (column, field) in enumerate(type_.fields, start=1)
        ]
        return [f"message {name} {{", *(f"  {line}" for line in fields + nested), "}"]

    def _field_type(self, type_: types.SqlType, nested: list[str]) -> str:
        match type_:
            case types.ArrayType(item):
                return f"repeated {self._name(item, nested)}"
            case types.MapType(key, value):
                return f"map<{_PRIMITIVES[key][0]}, {self._name(value, nested)}>"
        return f"{'optional ' if self._nulls == 'OPTIONAL' else ''}{self._name(type_, nested)}"

    def _name(self, type_: types.SqlType, nested: list[str]) -> str:
        if isinstance(type_, types.StructType):
            self._messages += 1
            name = f"ConnectDefault{self._messages}"
            nested += self.message(name, type_)
            return name
        if isinstance(type_, types.DecimalType):
            name, path = "confluent.type.Decimal", "confluent/type/decimal.proto"
        elif type_ in _MOMENTS:
            name, path = _MOMENTS[type_]
        elif self._nulls == "WRAPPER":
            name = f"google.protobuf.{_PRIMITIVES[type_][1]}"
            path = "google/protobuf/wrappers.proto"
        else:
            return _PRIMITIVES[type_][0]
        self.imports.add(path)
        return f".{name}"  # From the top, whatever the file's own package is called.

    def _meta(self, type_: types.SqlType) -> str:
        """Return the option that gives the digits of a field's decimals."""
        match type_:
            case types.ArrayType(item=inner) | types.MapType(value=inner):
                return self._meta(inner)
            case types.DecimalType(precision, scale):
                self.imports.add("confluent/meta.proto")
                digits = {"precision": precision, "scale": scale}
                params = ", ".join(f'{{key: "{k}", value: "{v}"}}' for k, v in digits.items())
                return f" [(confluent.field_meta) = {{params: [{params}]}}]"
        return ""
