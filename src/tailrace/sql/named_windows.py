"""WINDOW w AS (...), which gives a name to what follows OVER.

The clause comes after the calls that use it. So a call first holds only the name, and gets the
definition's fields once the clause has been read.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from tailrace.model.errors import ParseError
from tailrace.sql.cursor import Cursor
from tailrace.sql.expression_grammar import expression
from tailrace.sql.expressions import FunctionCall, Node, Parameter
from tailrace.sql.over_grammar import window_definition

Definitions = dict[str, dict[str, Any]]

T = TypeVar("T")


def at_definitions(cursor: Cursor) -> bool:
    return cursor.at("WINDOW") and cursor.peek(1).is_name and cursor.peek(2).key == "AS"


def definitions(cursor: Cursor) -> Definitions:
    found: Definitions = {}
    if at_definitions(cursor):
        cursor.advance()
        while not found or cursor.accept(","):
            name = cursor.name("a name for the window")
            if name.text in found:
                cause = f"WINDOW names two windows {name.text}."
                raise ParseError(cause, span=name.span, fix="Give each a name of its own.")
            cursor.expect("AS")
            found[name.text] = window_definition(cursor, expression)
        if cursor.token.key in ("WHERE", "GROUP", "PARTITION", "HAVING"):
            fix = "Write WINDOW name AS (...) after HAVING, and before QUALIFY."
            raise cursor.error(f"This {cursor.token.key} clause is out of place.", fix)
    return found


def with_window_names(cursor: Cursor, read: Callable[[Cursor], T]) -> T:
    """Read a clause in which OVER may be followed by a name."""
    cursor.takes_window_names = True
    result = read(cursor)
    cursor.takes_window_names = False
    return result


def resolved(part: Any, windows: Definitions) -> Any:
    """Return a part of a query, with each window's name replaced by its definition."""
    if isinstance(part, tuple):
        return tuple(resolved(each, windows) for each in part)
    if not isinstance(part, Node) or isinstance(part, Parameter):
        return part
    fields = {name: resolved(value, windows) for name, value in asdict(part).items()}
    if isinstance(part, FunctionCall) and (name := part.window_name):
        if name.text not in windows:
            fix = f"Write WINDOW {name.text} AS (PARTITION BY ... ORDER BY ...) after HAVING."
            raise ParseError(f"This query has no window {name.text}.", span=name.span, fix=fix)
        fields |= windows[name.text] | {"window_name": None}
    return replace(part, **fields)
