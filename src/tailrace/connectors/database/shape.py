"""The table that a query's rows need. It is made if it is missing, and checked if it is there."""

from collections import Counter
from collections.abc import Sequence

from tailrace.connectors.database.table import Table, TableColumn, find_column, quoted
from tailrace.connectors.protocols import Output
from tailrace.dataflow.outputs import deletion_outputs
from tailrace.model.errors import DataError, UsageError
from tailrace.plan.steps import Aggregate, all_steps


class Shape:
    def __init__(self, output: Output, table: Table) -> None:
        self._table = table
        self.types = [column.type for column in output.columns]
        self.names = _stored_names([column.name for column in output.columns])
        # The places of the columns that rows are upserted by, or None if rows are appended.
        self.key = _key_of(output, table.name)

    def create(self) -> None:
        """The key is UNIQUE, not PRIMARY, as a part of it may be NULL."""
        table = self._table
        parts = [
            f"{quoted(name)} {table.type_for(type_)}"
            for name, type_ in zip(self.names, self.types, strict=True)
        ]
        if self.key:
            parts.append(f"UNIQUE ({', '.join(quoted(self.names[at]) for at in self.key)})")
        table.execute(f"CREATE TABLE {table.sql_name} ({', '.join(parts)})")

    def match(self, columns: Sequence[TableColumn]) -> list[TableColumn]:
        """Return the table's column for each of the query's, or say all that does not fit."""
        table, matched, faults = self._table, list[TableColumn](), []
        for name, type_ in zip(self.names, self.types, strict=True):
            column = find_column(columns, name)
            if column is None or column in matched:
                faults.append(f"it has no column {name}")
                continue
            matched.append(column)
            if not table.accepts(column, type_):
                wanted = table.type_for(type_)
                faults.append(f"its column {column.name} is {column.type}, not {wanted}")
        for column in columns:
            if column.is_required and column not in matched:
                faults.append(f"its column {column.name} needs a value, which the query lacks")
        if self.key and not faults:
            key = [matched[at].name for at in self.key]
            if set(key) not in table.unique_keys():
                faults.append(f"it has no primary or unique key on ({', '.join(key)})")
        if faults:
            cause = f"{table.name} has another shape than the query's rows: {'; '.join(faults)}."
            raise DataError(cause, fix="Alter the table, or name one that does not exist yet.")
        return matched


def _stored_names(names: Sequence[str]) -> list[str]:
    """SQL gives unquoted names in capitals. In lower case they need no quotes in the database."""
    counts = Counter(name.lower() for name in names)
    return [
        name.lower() if name.isupper() and counts[name.lower()] == 1 else name for name in names
    ]


def _key_of(output: Output, name: str) -> list[int] | None:
    query, root = output.query, output.query.root
    if not root.is_table:
        return None
    shown = {each.term for each in query.outputs}
    missing = [slot.name for slot in root.key if slot not in shown]
    if root.bounds and shown.isdisjoint(root.bounds):
        missing.append("WINDOWSTART")
    if not missing:
        keys = deletion_outputs(query)
        return [place for place, each in enumerate(query.outputs) if each in keys]
    last = next((step for step in all_steps(root) if isinstance(step, Aggregate)), None)
    is_final = last and last.emit_final and not (last.window and last.window.revise_ms)
    if output.is_pull or is_final:  # No row replaces another.
        return None
    cause = f"The rows of {name} are updated by their key, which the query does not show."
    raise UsageError(cause, fix=f"Select {' and '.join(missing)} too.")
