"""The syntax tree of statements. A statement's span leaves out its semicolon."""

from typing import Literal

from tailrace.model.windows import Window
from tailrace.sql.expressions import Expression, Name, Node, SortItem, TypeName


class Property(Node, frozen=True):
    """One entry of WITH (...). Its name is in upper case."""

    name: str
    value: object


class ColumnDefinition(Node, frozen=True):
    name: Name
    type: TypeName
    constraint: Literal["KEY", "PRIMARY KEY", "HEADERS", "HEADER"] | None = None
    header_key: str | None = None


class SelectExpression(Node, frozen=True):
    expression: Expression
    alias: Name | None = None


class SelectAll(Node, frozen=True):
    """`*` or `source.*`."""

    qualifier: Name | None = None


class SelectFields(Node, frozen=True):
    """`struct->*`."""

    base: Expression


class Union(Node, frozen=True):
    """Queries with UNION ALL between them. It is parsed as `SELECT * FROM` the union."""

    branches: tuple["Select", ...]


class Relation(Node, frozen=True):
    """What follows FROM or JOIN: a stream or table, a subquery, or a name that WITH has given."""

    name: Name
    alias: Name | None = None
    as_of: Expression | None = None  # FOR SYSTEM_TIME AS OF.
    query: "Select | Union | None" = None  # None for a stream or table of the catalog.


class Within(Node, frozen=True):
    before_ms: int
    after_ms: int


class Grace(Node, frozen=True):
    """A join's GRACE PERIOD, and the IDLE TIMEOUT that may follow it."""

    length_ms: int
    idle_timeout_ms: int | None = None


class Join(Node, frozen=True):
    kind: Literal["INNER", "LEFT", "RIGHT", "FULL"]
    relation: Relation
    within: Within | None
    grace: Grace | None
    condition: Expression


class WindowClause(Node, frozen=True):
    window: Window


class Statement(Node, frozen=True):
    pass


class Select(Statement, frozen=True):
    items: tuple[SelectExpression | SelectAll | SelectFields, ...]
    relation: Relation | None  # None if there is no FROM.
    joins: tuple[Join, ...] = ()
    window: WindowClause | None = None
    where: Expression | None = None
    group_by: tuple[Expression, ...] = ()
    partition_by: tuple[Expression, ...] = ()
    having: Expression | None = None
    qualify: Expression | None = None
    emit: Literal["CHANGES", "FINAL"] | None = None
    limit: int | None = None
    distinct: bool = False
    order_by: tuple[SortItem, ...] = ()
    offset: int | None = None
    every_ms: int | None = None  # Of EMIT CHANGES EVERY.


class Create(Statement, frozen=True):
    """CREATE STREAM or TABLE, with columns or with a query."""

    name: Name
    is_table: bool
    columns: tuple[ColumnDefinition, ...] = ()
    properties: tuple[Property, ...] = ()
    query: Select | None = None
    or_replace: bool = False
    if_not_exists: bool = False
    read_only: bool = False


class CreateAlert(Create, frozen=True, kw_only=True):
    """CREATE ALERT, which makes a stream. Its `query` selects the BY columns, and has the WHERE."""

    when: Expression | None  # None for SILENT.
    for_ms: int
    clear_when: Expression | None
    rule_text: str  # What follows WHEN, as it was written.
    silent_for: Expression | None = None  # In place of `for_ms`, if each record gives the length.


class InsertSelect(Statement, frozen=True):
    target: Name
    query: Select
    properties: tuple[Property, ...] = ()


class InsertValues(Statement, frozen=True):
    target: Name
    columns: tuple[Name, ...]
    rows: tuple[tuple[Expression, ...], ...]


class Alter(Statement, frozen=True):
    name: Name
    is_table: bool
    added: tuple[ColumnDefinition, ...]


class Drop(Statement, frozen=True):
    name: Name
    is_table: bool
    if_exists: bool = False
    delete_topic: bool = False
    is_alert: bool = False


class CreateType(Statement, frozen=True):
    name: Name
    type: TypeName
    if_not_exists: bool = False


class DropType(Statement, frozen=True):
    name: Name
    if_exists: bool = False


class ControlQuery(Statement, frozen=True):
    action: Literal["TERMINATE", "PAUSE", "RESUME"]
    query_id: Name | None  # None means ALL.


class ControlAlert(Statement, frozen=True):
    action: Literal["ACKNOWLEDGE", "MUTE", "UNMUTE"]
    name: Name
    where: Expression | None = None
    for_ms: int = 0


Listed = Literal[
    "STREAMS",
    "TABLES",
    "TOPICS",
    "QUERIES",
    "FUNCTIONS",
    "TYPES",
    "PROPERTIES",
    "VARIABLES",
    "ALERTS",
]


class Show(Statement, frozen=True):
    """SHOW or LIST; also DESCRIBE STREAMS and DESCRIBE TABLES, which are extended."""

    what: Listed
    extended: bool = False
    with_hidden: bool = False  # SHOW ALL TOPICS.


class Describe(Statement, frozen=True):
    name: Name
    extended: bool = False


class DescribeFunction(Statement, frozen=True):
    name: Name


class Explain(Statement, frozen=True):
    subject: Statement | Name  # A name is the id of a running query.


class Print(Statement, frozen=True):
    topic: Name  # In the letter case it was written in.
    from_beginning: bool = False
    interval: int = 1
    limit: int | None = None


class SetProperty(Statement, frozen=True):
    name: str
    value: str | None  # None for UNSET.


class Define(Statement, frozen=True):
    name: str
    value: str | None  # None for UNDEFINE.


class AssertValues(Statement, frozen=True):
    """ASSERT VALUES, or ASSERT NULL VALUES if `deleted`. Only SQL tests may hold it."""

    target: Name
    columns: tuple[Name, ...]
    values: tuple[Expression, ...]
    deleted: bool = False


class AssertSource(Statement, frozen=True):
    """ASSERT STREAM or ASSERT TABLE. Only SQL tests may hold it."""

    definition: Create


class AssertExists(Statement, frozen=True):
    """ASSERT [NOT EXISTS] TOPIC."""

    topic: Name
    exists: bool = True
    properties: tuple[Property, ...] = ()
    timeout_ms: int | None = None


class AssertSchema(Statement, frozen=True):
    """ASSERT [NOT EXISTS] SCHEMA, which names a subject, an id or both."""

    subject: str | None
    schema_id: int | None
    exists: bool = True
    timeout_ms: int | None = None


def filled_by(statement: Statement) -> str | None:
    """Return the name of the stream or table that a statement's query writes to."""
    if isinstance(statement, InsertSelect):
        return statement.target.text
    return statement.name.text if isinstance(statement, Create) and statement.query else None
