"""The parser's entry points. Whatever is wrong with the text raises ParseError."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import length_hint
from types import MappingProxyType
from typing import TypeVar

from tailrace.model.errors import ParseError, Script, Span
from tailrace.sql.cursor import Cursor
from tailrace.sql.expression_grammar import expression
from tailrace.sql.expressions import Expression, TypeName
from tailrace.sql.statement_grammar import statement
from tailrace.sql.statements import Statement
from tailrace.sql.tokens import Lexer
from tailrace.sql.type_grammar import type_name
from tailrace.sql.unicode import checked_text

T = TypeVar("T")

_NO_VARIABLES: Mapping[str, str] = MappingProxyType({})


def parse(
    script: Script,
    variables: Mapping[str, str] = _NO_VARIABLES,
    parameters: Sequence[object] = (),
    *,
    start: int = 0,
    end: int | None = None,
) -> Iterator[Statement]:
    """Yield the statements between two offsets of a script.

    A statement is not read until it is asked for, so it sees what the caller has put in
    `variables` by then. Each `?` takes the next of `parameters`; any left over are an error,
    raised in place of the last statement so that it does not run with the wrong values.
    """
    lexer = Lexer(script, variables, start, len(script.text) if end is None else end)
    unused = iter(tuple(parameters))
    if not lexer.has_statement():
        _check_all_used(len(parameters), unused, Span(script, start, start))
    while lexer.has_statement():
        node = statement(Cursor(script, lexer.statement(), unused))
        checked_text(node.span.text, node.span)
        if not lexer.has_statement():
            _check_all_used(len(parameters), unused, node.span)
        yield node


def parse_expression(text: str) -> Expression:
    return _parse_whole(Script("<expression>", text), expression)


def parse_type(text: str) -> TypeName:
    return _parse_whole(Script("<type>", text), type_name)


def comments(script: Script) -> list[Span]:
    """Return the `--` comments, with their dashes and without their line ends."""
    return Lexer(script, _NO_VARIABLES, 0, len(script.text)).comments()


def _parse_whole(script: Script, read: Callable[[Cursor], T]) -> T:
    lexer = Lexer(script, _NO_VARIABLES, 0, len(script.text))
    cursor = Cursor(script, lexer.statement(), iter(()))
    node = read(cursor)
    cursor.expect(";")
    if lexer.has_statement():
        raise cursor.error("There is more text after this semicolon.", "Remove it.")
    return node


def _check_all_used(given: int, unused: Iterator[object], span: Span) -> None:
    if left := length_hint(unused):
        cause = f"There are more parameters ({given}) than ? marks ({given - left})."
        fix = "Pass one value for each ?. Inside quotes, ? is just text."
        raise ParseError(cause, span=span, fix=fix)
