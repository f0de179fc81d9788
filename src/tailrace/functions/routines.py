"""What a function becomes once its argument types are known: Python source for the loop.

Templates are `str.format` strings written by us. Anything that comes from SQL, such as a name or
a literal, goes into `constants` and reaches the loop as a value, never as source.
"""

from collections.abc import Callable, Iterable, Mapping, MutableMapping
from typing import Any, Protocol

from msgspec import Struct

from tailrace.model.types import SqlType


class Argument(Struct, frozen=True):
    """What is known of an argument when a call is planned."""

    type: SqlType
    is_constant: bool = False
    value: object = None
    # Of a lambda, whose `type` means nothing: types its body for the given variable types.
    body_type: Callable[[tuple[SqlType, ...]], SqlType] | None = None
    arity: int = 0


class Routine(Struct, frozen=True, kw_only=True):
    """A scalar function, operator or cast; or a table function, whose value is a list.

    The template is one expression. `{0}`, `{1}`... are the arguments, which it may use any number
    of times; `{t}` is a spare variable for `:=`; `{clock}` is the engine's clock; other names are
    `constants`. To fail, it raises any Exception, whose text goes to the processing log.
    """

    label: str  # Routines with equal labels and types are the same; EXPLAIN prints it.
    type: SqlType  # For a table function, the type of one item.
    template: str
    constants: Mapping[str, object] = {}
    # The planner widens each argument to its type here. Empty, or None for one: left as it is.
    parameters: tuple[SqlType | None, ...] = ()
    # If an argument at one of these positions is NULL, the result is `on_null` and the template
    # does not run. Other arguments reach it as they are.
    strict: tuple[int, ...] = ()
    on_null: bool | None = None
    can_fail: bool = True
    nullable: bool = True  # False if the template itself never gives None.
    volatile: bool = False  # It may give another value for the same arguments.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Routine) and (self.label, self.type) == (other.label, other.type)

    def __hash__(self) -> int:
        return hash((self.label, self.type))


class History(Protocol):
    """What an aggregate remembers across the windows of one query."""

    steps: MutableMapping[Any, Any]  # By group. The engine may put a map of its own here.

    def add(self, key: Any, time_ms: int, value: Any) -> None:
        """Set a group's value at a time."""

    def pop(self, key: Any, time_ms: int) -> Any:
        """Remove and return a group's value at a time, or return None."""

    def pack(self, value: Any) -> Any:
        """Return a value of `steps` as plain data."""

    def unpack(self, key: Any, data: Any) -> Any: ...

    def newest_ms(self) -> int:
        """Return the highest time that it holds, or -1."""

    def snapshot(self, before_ms: int) -> Iterable[object]:
        """Yield what `forget` would leave, however long ago it last swept."""

    def forget(self, before_ms: int) -> None:
        """No window that starts before this time will be asked for again."""


class Migration(Struct, frozen=True):
    """How an aggregate of a table takes over the fields that the first release stored for it."""

    width: int  # How many there were.
    # They are computed anew from the table's rows. Otherwise they stay, and new fields follow them.
    rebuilds: bool


class AggregateFunction(Struct, frozen=True, kw_only=True):
    """An aggregate, as a few fields of plain data and the statements that work on them.

    In the templates `{s0}`, `{s1}`... are the fields, `{0}`, `{1}`... the arguments, `{t}` a spare
    variable, and other names are `constants` or one of these:

    - `{time}`: the row's time. `{seq}`: a number that grows with arrival. In `add` and `retract`.
    - `{row}`: in `add` and `retract` of a form for tables, the row's hashable primary key.
    - `{o0}`, `{o1}`...: in `merge`, the fields of another state, which must be neither changed
      nor shared with this one.
    - `{start}`, `{end}`: in `result` and `empty`, the window's bounds, None without a window.
    - `{now}`: in `result` and `empty` of a function with a history, stream time. A window that
      ends after it is still open.
    - `{history}`, `{key}`: the object that `history` made, and the group's hashable key.
    - `{notes}`: in `result` of a function that `keeps_notes`, a map that lasts across windows, by
      `{key}`. `{write_again}(start, key)` asks for another window's row to be computed again, and
      does nothing in a query that cannot.

    `result` must not hand out a field that a later `add` changes. It may raise, which is logged and
    gives NULL; `add` and `merge` may only raise if `can_fail` is set.
    """

    label: str
    type: SqlType
    init: tuple[str, ...]  # An expression for each field.
    add: str
    merge: str
    result: str
    retract: str | None = None
    # The form that aggregates a table, if `retract` needs more state to leave no residue.
    over_table: "AggregateFunction | None" = None
    migration: Migration | None = None
    empty: str = "None"  # The result for a window with no rows, under FILL EMPTY.
    constants: Mapping[str, object] = {}
    parameters: tuple[SqlType | None, ...] = ()
    # A row whose argument at one of these positions is NULL is not added or retracted.
    strict: tuple[int, ...] = ()
    can_fail: bool = False
    # `merge` is only right if all the other state's rows arrived after this one's.
    ordered: bool = False
    # `add` only stores `{seq}`, for `merge` to read. A state that is never merged can do without.
    numbers_for_merge: bool = False
    # The state grows with the number of rows.
    grows: bool = False
    # For each field, the Arrow aggregate that gives it for a group's rows, or "" if it stays as it
    # began. With these, `dataflow.column_windows` can do without `add`.
    by_columns: tuple[str, ...] = ()
    needs_window: bool = False
    keeps_notes: bool = False
    history: Callable[[], History] | None = None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, AggregateFunction):
            return False
        return (self.label, self.type) == (other.label, other.type)

    def __hash__(self) -> int:
        return hash((self.label, self.type))
