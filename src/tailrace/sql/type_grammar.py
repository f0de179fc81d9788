"""The grammar of types. Which names and sizes exist is for the binder to say."""

from tailrace.sql.cursor import Cursor
from tailrace.sql.expressions import Name, TypeName
from tailrace.sql.literals import count

_FORMS = {"ARRAY": "ARRAY<INT>", "MAP": "MAP<STRING, INT>", "STRUCT": "STRUCT<name STRING>"}


def type_name(cursor: Cursor) -> TypeName:
    first = cursor.token
    name = cursor.name("a type").text
    if first.key not in _FORMS:
        return TypeName(name, _sizes(cursor), span=cursor.since(first))
    if name == "STRUCT" and cursor.accept("<>"):
        return TypeName(name, span=cursor.since(first))
    form = f"Write it as in {_FORMS[name]}."
    if not cursor.at("<"):
        raise cursor.unexpected("'<'", fix=form)
    with cursor.brackets:
        if name == "STRUCT":
            fields = cursor.enclosed(_field, "<>", may_be_empty=True)
            names, arguments = tuple(n for n, _ in fields), tuple(t for _, t in fields)
        else:
            names, arguments = (), _arguments(cursor, 2 if name == "MAP" else 1, form)
    return TypeName(name, (), arguments, names, span=cursor.since(first))


def _sizes(cursor: Cursor) -> tuple[int, ...]:
    # DESCRIBE in ksqlDB shows a string column as VARCHAR(STRING), and people paste that.
    if not cursor.at("(") or cursor.accept("( STRING )"):
        return ()
    return cursor.enclosed(lambda cursor: count(cursor, "a size"))


def _arguments(cursor: Cursor, number: int, form: str) -> tuple[TypeName, ...]:
    arguments = []
    for opening in "<,"[:number]:
        cursor.expect(opening, form)
        arguments.append(type_name(cursor))
    cursor.expect(">", form)
    return tuple(arguments)


def _field(cursor: Cursor) -> tuple[Name, TypeName]:
    return cursor.name("a field name"), type_name(cursor)
