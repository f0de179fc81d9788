"""The new key that GROUP BY or PARTITION BY gives a query."""

from collections.abc import Hashable, Sequence

from tailrace.model.errors import AnalysisError
from tailrace.model.types import NULL
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.expressions.fingerprints import fingerprint
from tailrace.plan.terms import Slot, Term
from tailrace.sql.expressions import Expression


class NewKey:
    """The parts of a new key. `expressions`, `terms` and `slots` have one entry for each."""

    __slots__ = ("_by_term", "expressions", "slots", "terms")

    def __init__(self, expressions: Sequence[Expression], binder: Binder, clause: str) -> None:
        self.expressions = tuple(expressions)
        self.terms = tuple(map(binder.bind, expressions))
        self._by_term: dict[Hashable, Slot] = {}
        for expression, term in zip(expressions, self.terms, strict=True):
            if term.type == NULL:
                cause = f"{clause} cannot have NULL as a part of its key."
                raise AnalysisError(cause, span=expression.span, fix="Use a column or a constant.")
            if self.slot_for(term) is not None:
                cause = f"{clause} lists {expression.span.text} twice."
                raise AnalysisError(cause, span=expression.span, fix="Remove one of the two.")
            name = term.name if isinstance(term, Slot) else expression.span.text
            self._by_term[fingerprint(term)] = Slot(term.type, name)
        self.slots = tuple(self._by_term.values())

    def slot_for(self, term: Term) -> Slot | None:
        return self._by_term.get(fingerprint(term))
