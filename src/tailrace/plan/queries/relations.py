"""The sources after FROM and JOIN, and which column a name stands for among them."""

from collections.abc import Sequence

from tailrace.model.errors import AnalysisError, Span
from tailrace.model.sources import Source
from tailrace.model.types import StructType
from tailrace.plan.builders import scan_of
from tailrace.plan.catalog import Catalog, suggest_name
from tailrace.plan.terms import Slot
from tailrace.sql.expressions import ColumnName, Expression
from tailrace.sql.statements import Relation, Select, SelectExpression

WINDOW_BOUNDS = ("WINDOWSTART", "WINDOWEND")
PSEUDO_COLUMNS = ("ROWTIME", "ROWPARTITION", "ROWOFFSET", *WINDOW_BOUNDS)


class Side:
    """One source of a query, under the name that qualifies its columns."""

    __slots__ = ("alias", "scan", "slots", "source", "span")

    def __init__(self, relation: Relation, source: Source) -> None:
        self.alias = (relation.alias or relation.name).text
        self.span = relation.span
        self.source = source
        self.scan = scan_of(source)
        visible = (*self.positions, *(self.scan.bounds or ()), *self.scan.columns)
        self.slots = {slot.name: slot for slot in visible}

    @property
    def positions(self) -> tuple[Slot, ...]:
        return self.scan.time, self.scan.partition, self.scan.offset

    @property
    def values(self) -> list[Slot]:
        """The declared columns that are not in the key."""
        key = set(self.scan.key)
        return [slot for slot in self.scan.columns if slot not in key]


class Relations:
    __slots__ = ("_aliases", "_owners", "sides", "synthetic_key")

    def __init__(self, select: Select, catalog: Catalog) -> None:
        self.sides: list[Side] = []
        # The key of a join that no column of its sources stands for.
        self.synthetic_key: Slot | None = None
        for relation in (select.relation, *(join.relation for join in select.joins)):
            side = Side(relation, catalog.source(relation.name))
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
            if side.source.name == name:
                return f"Use its alias, {side.alias}."
            if name in side.slots and isinstance(side.slots[name].type, StructType):
                return f"A field of a STRUCT is read with an arrow: {name}->field."
        return suggest_name(name, [side.alias for side in self.sides], "sources")

    def _check_new(self, new: Side) -> None:
        for side in self.sides:
            if side.source is new.source:
                name, kind = side.source.name, side.source.kind
                raise AnalysisError(
                    f"{name} is read twice, and joining a source with itself is not supported.",
                    span=new.span,
                    fix=f"Join a copy: CREATE {kind.upper()} {name}_2 AS SELECT * FROM {name}.",
                )
            if side.alias == new.alias:
                cause = f"Two sources are called {new.alias}."
                raise AnalysisError(cause, span=new.span, fix="Give each an alias of its own.")


def _unknown_column(
    node: ColumnName, sides: Sequence[Side], aliased: Expression | None
) -> AnalysisError:
    if node.name in WINDOW_BOUNDS:
        return AnalysisError(
            f"{node.name} is not known here: the rows that are read have no window.",
            span=node.span,
            fix="Use it in the SELECT list of a query with a WINDOW, outside any aggregate.",
        )
    source = sides[0].source
    subject = "The join" if len(sides) > 1 else f"{source.kind.title()} {source.name}"
    names = dict.fromkeys(column.name for side in sides for column in side.source.columns)
    if aliased and not aliased.span.start <= node.span.start < aliased.span.end:
        fix = f"An alias cannot be read in its own query. Repeat {aliased.span.text} here."
    else:
        fix = suggest_name(node.name, list(names), "columns")
    return AnalysisError(f"{subject} has no column {node.name}.", span=node.span, fix=fix)
