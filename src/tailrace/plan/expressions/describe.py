"""Terms as text that reads like SQL, for EXPLAIN and the processing log."""

from collections.abc import Iterable

from tailrace.functions.comparisons import COMPARISONS
from tailrace.functions.labels import literal_text, shortened
from tailrace.model.types import StructType
from tailrace.plan.terms import (
    Apply,
    Choice,
    Closure,
    Contained,
    Junction,
    Let,
    Member,
    Slot,
    Term,
    Value,
)

_WIDTH = 200
# The precedence of each form. A part gets parentheses if its precedence is lower than its place
# needs.
_LOOSE, _OR, _AND, _NOT, _TEST, _JOIN, _SUM, _PRODUCT, _SIGN, _ATOM = range(10)
_INFIX = {
    **dict.fromkeys(COMPARISONS, _TEST),
    "||": _JOIN,
    **dict.fromkeys("+-", _SUM),
    **dict.fromkeys("*/%", _PRODUCT),
}

_Phrase = tuple[str, int]


def describe(term: Term) -> str:
    """Return a term as text of at most 200 characters."""
    return _Writer().text(term, _LOOSE)


class _Writer:
    def __init__(self) -> None:
        self._locals: dict[Slot, _Phrase] = {}

    def text(self, term: Term, place: int = _LOOSE) -> str:
        text, tightness = self._phrase(term)
        return shortened(f"({text})" if tightness < place else text, _WIDTH)

    def _list(self, terms: Iterable[Term]) -> list[str]:
        return [self.text(term) for term in terms]

    def _phrase(self, term: Term) -> _Phrase:
        match term:
            case Slot():
                return self._locals.get(term, (term.name, _ATOM))
            case Value():
                text = literal_text(term.value, term.type)
                return text, _SIGN if text.startswith("-") else _ATOM
            case Member():
                return f"{self.text(term.base, _ATOM)}->{term.name}", _ATOM
            case Apply():
                return self._operator(term) or (self._call(term), _ATOM)
            case Junction():
                word, level = (" AND ", _AND) if term.is_and else (" OR ", _OR)
                return word.join(self.text(part, level) for part in term.operands), level
            case Choice():
                whens = (f"WHEN {self.text(a)} THEN {self.text(b)}" for a, b in term.branches)
                return f"CASE {' '.join(whens)} ELSE {self.text(term.default)} END", _ATOM
            case Let():
                for slot, bound in term.bindings:
                    self._locals[slot] = self._phrase(bound)
                return self._phrase(term.body)
            case Closure():
                return (
                    f"({', '.join(self._list(term.variables))}) => {self.text(term.body)}",
                    _LOOSE,
                )
        assert isinstance(term, Contained), term
        return self._phrase(term.inner)

    def _operator(self, term: Apply) -> _Phrase | None:
        label, arguments = term.routine.label, term.arguments
        if label in _INFIX:
            level = _INFIX[label]
            left = self.text(arguments[0], level + (level == _TEST))
            return f"{left} {label} {self.text(arguments[1], level + 1)}", level
        if label == "NOT":
            return f"NOT {self.text(arguments[0], _ATOM)}", _NOT
        if label == "unary -":
            return f"-{self.text(arguments[0], _ATOM)}", _SIGN
        word, _, rest = label.partition(" ")
        if word not in ("IS", "IN", "LIKE"):
            return None
        others = self._list(arguments[1:])
        if word == "IN":
            others = [f"({', '.join(filter(None, [rest[1:-1], *others]))})"]
        elif rest:
            others.append(rest)
        return " ".join([self.text(arguments[0], _JOIN), word, *others]), _TEST

    def _call(self, term: Apply) -> str:
        label = term.routine.label
        if label == "[]":
            return f"{self.text(term.arguments[0], _ATOM)}[{self.text(term.arguments[1])}]"
        texts = self._list(term.arguments)
        if label == "CAST":
            return f"CAST({texts[0]} AS {term.type})"
        if label == "ARRAY[]":
            return f"ARRAY[{', '.join(texts)}]"
        if label == "MAP()":
            texts = [f"{k} := {v}" for k, v in zip(texts[::2], texts[1::2], strict=True)]
        elif label == "STRUCT()" and isinstance(term.type, StructType):
            texts = [f"{name} := {v}" for (name, _), v in zip(term.type.fields, texts, strict=True)]
        return f"{label.removesuffix('()')}({', '.join(texts)})"
