"""The sources after FROM and JOIN, and which column a name stands for among them."""

from collections.abc import Iterable, Sequence

from tailrace.model.errors import AnalysisError, Span
from tailrace.model.types import StructType
from tailrace.model.windows import Window
from tailrace.plan.catalog import suggest_name
from tailrace.plan.steps import Project, Scan, window_of
from tailrace.plan.terms import Slot
from tailrace.sql.expressions import ColumnName, Expression
from tailrace.sql.statements import Relation, Select, SelectExpression

WINDOW_BOUNDS = ("WINDOWSTART", "WINDOWEND")
PSEUDO_COLUMNS = ("ROWTIME", "ROWPARTITION", "ROWOFFSET", *WINDOW_BOUNDS)


class Side:
    """One relation after FROM or JOIN: a stream or table of the catalog, or another query."""

    __slots__ = ("alias", "columns", "name", "positions", "slots", "span", "step")

    def __init__(self, relation: Relation, step: Scan | Project, columns: Sequence[Slot]) -> None:
        self.name = relation.name.text
        self.alias = (relation.alias or relation.name).text  # It qualifies the columns.
        self.span = relation.span
        self.step = step
        self.columns = columns
        # The pseudo-columns that say when and where a row was written.
        self.positions = (
            [step.time, step.partition, step.offset] if isinstance(step, Scan) else [step.time]
        )
        self.slots = {slot.name: slot for slot in (*self.positions, *(step.bounds or ()), *columns)}

    @property
    def kind(self) -> str:
        return "table" if self.step.is_table else "stream"

    @property
    def window(self) -> Window | None:
        return window_of(self.step)

    @property
    def is_subquery(self) -> bool:
        return not isinstance(self.step, Scan)

    @property
    def is_derived(self) -> bool:
        """Whether a query makes its rows."""
        return isinstance(self.step, Project) or self.step.source.derived

    @property
    def key(self) -> list[Slot]:
        """The columns that are in the key."""
        return [slot for slot in self.step.key if slot in self.columns]

    @property
    def values(self) -> list[Slot]:
        """The columns that are not in the key."""
        key = set(self.step.key)
        return [slot for slot in self.columns if slot not in key]


class Relations:
    """All relations of one SELECT."""

    __slots__ = ("_aliases", "_owners", "sides", "synthetic_key")

    def __init__(self, select: Select, sides: Iterable[Side]) -> None:
        self.sides: list[Side] = []
        # The key of a join that no column of its sources stands for.
        self.synthetic_key: Slot | None = None
        for side in sides:
            self._check_new(side)
            self.sides.append(side)
        self._owners = {slot: side for side in self.sides for slot in side.slots.values()}
        self._aliases = {
            item.alias.text: item.expression
            for item in select.items
            if isinstance(item, SelectExpression) and item.alias
        }

    @property
    def is_join(self) -> bool:
        return len(self.sides) > 1

    def owner(self, slot: Slot) -> Side | None:
        return self._owners.get(slot)

    def having(self, name: str) -> list[Side]:
        return [side for side in self.sides if name in side.slots]

    def qualified(self, slot: Slot) -> str:
        """Return a column as the query could write it."""
        side = self.owner(slot)
        return f"{side.alias}.{slot.name}" if side and self.is_join else slot.name

    def side(self, alias: str, span: Span) -> Side:
        for side in self.sides:
            if side.alias == alias:
                return side
        cause = f"No source of this query is called {alias}."
        raise AnalysisError(cause, span=span, fix=self._qualifier_fix(alias))

    def column(self, node: ColumnName) -> Slot:
        if node.qualifier is not None:
            sides = [self.side(node.qualifier, node.span)]
        elif self.synthetic_key is not None and node.name == self.synthetic_key.name:
            return self.synthetic_key
        else:
            sides = self.sides
        found = [side.slots[node.name] for side in sides if node.name in side.slots]
        if len(found) > 1:
            raise AnalysisError(
                f"Column {node.name} is ambiguous: more than one source has it.",
                span=node.span,
                fix=f"Write {' or '.join(map(self.qualified, found))}.",
            )
        if not found:
            raise _unknown_column(node, sides, self._aliases.get(node.name))
        return found[0]

    def _qualifier_fix(self, name: str) -> str:
        for side in self.sides:
            if side.name == name:
                return f"Use its alias, {side.alias}."
            if name in side.slots and isinstance(side.slots[name].type, StructType):
                return f"A field of a STRUCT is read with an arrow: {name}->field."
        return suggest_name(name, [side.alias for side in self.sides], "sources")

    def _check_new(self, new: Side) -> None:
        for side in self.sides:
            if side.alias == new.alias:
                cause = f"Two sources are called {new.alias}."
                raise AnalysisError(cause, span=new.span, fix="Give each an alias of its own.")


def _unknown_column(
    node: ColumnName, sides: Sequence[Side], aliased: Expression | None
) -> AnalysisError:
    if not any(side.columns for side in sides):
        cause = f"There is no column {node.name}, because the query has no FROM."
        return AnalysisError(cause, span=node.span, fix="Add FROM and a stream or table.")
    if node.name in WINDOW_BOUNDS:
        return AnalysisError(
            f"{node.name} is not known here: the rows that are read have no window.",
            span=node.span,
            fix="Use it in the SELECT list of a query with a WINDOW, outside any aggregate.",
        )
    subject = "The join" if len(sides) > 1 else f"{sides[0].kind.title()} {sides[0].name}"
    names = dict.fromkeys(column.name for side in sides for column in side.columns)
    if aliased and not aliased.span.start <= node.span.start < aliased.span.end:
        fix = f"An alias cannot be read in its own query. Repeat {aliased.span.text} here."
    elif any(slot.name == node.name for side in sides for slot in side.step.key):
        fix = "Select it in the subquery."
    else:
        fix = suggest_name(node.name, list(names), "columns")
    return AnalysisError(f"{subject} has no column {node.name}.", span=node.span, fix=fix)
