"""A position in one statement's tokens, and the errors that arise there.

The cursor remembers what the grammar has tried at the current token, so an error can list
what was expected and guess a misspelt keyword without each rule having to say so.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tailrace.model.errors import ParseError, Script, Span
from tailrace.sql.expressions import Name
from tailrace.sql.statements import Select
from tailrace.sql.tokens import RESERVED, Token, abridge
from tailrace.sql.unsupported import CLAUSES, Refusals

MAX_DEPTH = 50

_WORD_OPERATORS = ("AND", "OR", "BETWEEN", "LIKE")

T = TypeVar("T")


class Cursor:
    def __init__(self, script: Script, tokens: list[Token], parameters: Iterator[object]) -> None:
        self.script = script
        self.parameters = parameters
        self.index = 0
        self.token = tokens[0]
        self.brackets = Nesting(self)
        self.operators = Nesting(self)
        self.operand_end = -1  # The index of the token after the latest operand.
        self.named_queries: dict[str, Select] = {}  # The names that WITH has given so far.
        self.takes_window_names = False  # In the current clause, OVER may be followed by a name.
        self.has_window_names = False  # It has been, somewhere in the statement.
        self._tokens = tokens
        self._tried: list[str] = []

    def peek(self, ahead: int) -> Token:
        return self._tokens[min(self.index + ahead, len(self._tokens) - 1)]

    def advance(self) -> Token:
        token = self.token
        self.token = self.peek(1)
        self.index += 1
        self._tried.clear()
        return token

    def at(self, phrase: str) -> bool:
        """Say whether these keywords and symbols, separated by spaces, come next."""
        return phrase.startswith(self.token.key) and all(
            self.peek(ahead).key == key for ahead, key in enumerate(phrase.split())
        )

    def sees(self, phrase: str) -> bool:
        """Like `at`, for a phrase that an error here should name as a choice."""
        self._tried.append(phrase)
        return self.at(phrase)

    def accept(self, phrase: str) -> bool:
        """Move past the phrase if all of it comes next."""
        if not self.sees(phrase):
            return False
        for _ in phrase.split():
            self.advance()
        return True

    def begin(self, phrase: str) -> bool:
        """Move past the phrase if its first word comes next; the rest then has to follow."""
        first, *rest = phrase.split()
        if self.token.key != first:
            self._tried.append(phrase)
            return False
        self.advance()
        for key in rest:
            self.expect(key)
        return True

    def expect(self, phrase: str, fix: str | None = None) -> None:
        if not self.begin(phrase):
            raise self.unexpected(fix=fix)

    def choose(self, phrases: Iterable[str]) -> str:
        for phrase in phrases:
            if self.begin(phrase):
                return phrase
        raise self.unexpected()

    def separated(self, read: Callable[["Cursor"], T]) -> tuple[T, ...]:
        items = [read(self)]
        while self.accept(","):
            items.append(read(self))
        return tuple(items)

    def enclosed(
        self, read: Callable[["Cursor"], T], brackets: str = "()", *, may_be_empty: bool = False
    ) -> tuple[T, ...]:
        self.expect(brackets[0])
        items = () if may_be_empty and self.at(brackets[1]) else self.separated(read)
        self.expect(brackets[1])
        return items

    def name(self, what: str = "a name", *, may_be_reserved: bool = False) -> Name:
        token = self.token
        if not (token.is_name or (may_be_reserved and token.kind == "word")):
            raise self.not_a_name(what)
        if not token.text:
            raise self.error("A name cannot be empty.", "For an empty string, write ''.")
        self.advance()
        return Name(token.key or token.text, span=self.since(token))

    def string(self, what: str) -> str:
        if self.token.kind != "string":
            raise self.unexpected(what, fix="Write it in single quotes.")
        return self.advance().text

    def since(self, first: Token) -> Span:
        """Return the span from this token to the last one read."""
        return Span(self.script, first.start, self.peek(-1).end)

    def error(self, cause: str, fix: str) -> ParseError:
        return ParseError(cause, span=Span(self.script, self.token.start, self.token.end), fix=fix)

    def not_a_name(self, what: str) -> ParseError:
        fix = None
        if self.token.key in RESERVED:
            key = self.token.key
            fix = f"{key} is a reserved word; if it is meant as a name, quote it: `{key}`."
        elif self.token.kind == "string":
            fix = "Single quotes make a string. Quote a name with backticks."
        if self.index and self.peek(-1).key == "," and self.token.key in (")", "FROM", ";"):
            fix = f"Remove the comma before it. {fix or ''}".strip()
        return self.unexpected(what, fix=fix)

    def unexpected(self, what: str | None = None, *, fix: str | None = None) -> ParseError:
        """Return the error for the current token. `what` replaces the list of what was tried."""
        if refusal := self.refusal(CLAUSES):
            return refusal
        expected = what or _either([_show(phrase) for phrase in dict.fromkeys(self._tried)])
        operators = _WORD_OPERATORS if self.index == self.operand_end else ()
        guess = self.nearest([*self._tried, *operators])
        fix = f"Did you mean {guess}?" if guess else fix or f"Write {expected} here."
        return self.error(f"Expected {expected}, but found {self._found()}.", fix)

    def nearest(self, phrases: Iterable[str]) -> str | None:
        """Return the phrase whose first word the current token seems to be meant as."""
        from difflib import get_close_matches

        if self.token.kind != "word":
            return None
        by_word = {phrase.split()[0]: phrase for phrase in phrases}
        written = abridge(self.token.key)
        close = [word for word in by_word if sorted(word) == sorted(written)]  # Swapped letters.
        close += get_close_matches(written, by_word, n=1, cutoff=0.72)
        return by_word[close[0]] if close else None

    def refusal(self, refusals: Refusals) -> ParseError | None:
        """Return an error if an unsupported feature starts here."""
        for phrase, (feature, fix) in refusals.items():
            if self.at(phrase):
                span = Span(self.script, self.token.start, self.peek(phrase.count(" ")).end)
                return ParseError(f"{feature} is not supported.", span=span, fix=fix)
        return None

    def _found(self) -> str:
        token = self.token
        if token.kind == "end":
            return "the end of the statement"
        quote = {"string": "'", "symbol": "'", "quoted": "`"}.get(token.kind, "")
        return f"{quote}{abridge(token.text)}{quote}"


class Nesting:
    """Counts how many of one kind of construct are open, which bounds the parser's recursion."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._depth = 0

    def __enter__(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            token = self._cursor.token
            raise too_deep(Span(self._cursor.script, token.start, token.end))

    def __exit__(self, *_: object) -> None:
        self._depth -= 1


def too_deep(span: Span) -> ParseError:
    return ParseError(
        f"This is nested more than {MAX_DEPTH} levels deep.",
        span=span,
        fix="Flatten it, or compute a part of it in a stream of its own.",
    )


def _show(phrase: str) -> str:
    if phrase == ";":
        return "the end of the statement"
    return phrase if phrase[0].isalpha() else f"'{phrase}'"


def _either(choices: list[str]) -> str:
    return f"{', '.join(choices[:-1])} or {choices[-1]}" if len(choices) > 1 else choices[0]
