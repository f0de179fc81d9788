"""Names for the columns that a query leaves unnamed."""

from collections.abc import Callable, Iterator
from itertools import count

from tailrace.plan.queries.relations import Relations
from tailrace.plan.terms import Slot
from tailrace.sql.expressions import ColumnName, Dereference, Expression
from tailrace.sql.from_grammar import UNNAMED


class Namer:
    """Hands out names in the order of the SELECT list, avoiding those of the sources' columns."""

    __slots__ = ("_given", "_numbered", "_relations")

    def __init__(self, relations: Relations) -> None:
        self._relations = relations
        self._given: set[str] = set()
        self._numbered: dict[str, Iterator[str]] = {}

    def name(self, expression: Expression) -> str:
        if isinstance(expression, ColumnName):
            return self._column(expression)
        if isinstance(expression, Dereference):
            return self._fresh(expression.field.text, _suffixed(expression.field.text))
        return self._fresh("", (f"KSQL_COL_{number}" for number in count()))

    def in_star(self, slot: Slot) -> str:
        side = self._relations.owner(slot)
        is_prefixed = side and side.alias != UNNAMED and self._relations.is_join
        return f"{side.alias}_{slot.name}" if side and is_prefixed else slot.name

    def _column(self, node: ColumnName) -> str:
        is_shared = len(self._relations.having(node.name)) > 1
        return f"{node.qualifier}_{node.name}" if node.qualifier and is_shared else node.name

    def _fresh(self, family: str, candidates: Iterator[str]) -> str:
        remaining = self._numbered.setdefault(family, candidates)
        name = next(name for name in remaining if not self._is_taken(name))
        self._given.add(name)
        return name

    def _is_taken(self, name: str) -> bool:
        return name in self._given or bool(self._relations.having(name))


def unused_name(base: str, is_taken: Callable[[str], bool]) -> str:
    return next(name for name in _suffixed(base) if not is_taken(name))


def _suffixed(base: str) -> Iterator[str]:
    yield base
    yield from (f"{base}_{number}" for number in count(1))
