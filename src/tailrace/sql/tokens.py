"""The lexer: text to tokens, one statement at a time, in one pass."""

import re
from collections.abc import Iterator, Mapping

from tailrace.model.errors import ParseError, Script, Span
from tailrace.model.windows import UNITS_MS
from tailrace.sql.variables import Substitution

# Every other keyword is recognised by its place, and so can also be a name.
RESERVED = frozenset(
    {"SELECT", "DISTINCT", "AS", "FROM", "JOIN", "ON", "WHERE", "HAVING"}
    | {"AND", "OR", "NOT", "IS", "IN", "LIKE", "BETWEEN", "CASE", "WHEN", "THEN", "ELSE"}
    | {"NULL", "TRUE", "FALSE"}
)
WORD_CONSTANTS = {"NULL": None, "TRUE": True, "FALSE": False}
PLURAL_UNIT_MS = {f"{unit}S": ms for unit, ms in UNITS_MS.items()}
UNIT_MS = PLURAL_UNIT_MS | UNITS_MS

# Some alternative matches at every position, and what is never closed takes the rest of the
# text, so nothing is scanned twice.
_LEXEME = re.compile(
    r"""(?P<blank>[\s\ufeff]++|/\*.*?\*/)
    |(?P<comment>--[^\r\n]*+)
    |(?P<template>(?:[\w@]*+\$\{\w++\})++[\w@]*+)
    |(?P<number>(?>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)(?![\w@]))
    |(?P<malformed>[0-9]++\.[\w@]*+)
    |(?P<word>\w[\w@]*+)
    |(?P<string>'(?:[^']++|'')*+')
    |(?P<quoted>`(?:[^`]++|``)*+`|"(?:[^"]++|"")*+")
    |(?P<unclosed>(?:['`"]|/\*).*)
    |(?P<symbol>->|=>|:=|::|==|<>|<=|>=|!=|\|\||[-+*/%=<>()\[\],.;?])
    |(?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
IGNORED = ("blank", "comment")
_UNCLOSED = {
    "'": ("string", "End it with '. A quote inside a string is written twice: 'it''s'."),
    "`": ("quoted name", "End it with `."),
    '"': ("quoted name", 'End it with ".'),
    "/": ("comment", "End it with */."),
}
_STRAY_FIXES = {
    "$": "A variable is written ${name}.",
    "#": "A comment starts with --.",
    "&": "Join conditions with AND. For bits, use BITAND(a, b).",
    "|": "Join conditions with OR, and strings with ||.",
    "!": "Negate a condition with NOT.",
    **dict.fromkeys("\u2013\u2014\u2212", "Write a minus as -, and start a comment with --."),
    "\0": "The text looks like UTF-16. Save it as UTF-8.",
    **dict.fromkeys(
        "\u201a\u201e\u00ab\u00bb\u2018\u2019\u201c\u201d",
        "Write strings in straight quotes: 'text'.",
    ),
}


class Token:
    """A word, quoted name, string, number or symbol, or the `end` of a statement.

    `text` has no quotes. `key` is what the grammar matches: a word in upper case, a symbol,
    `;` for the end, and nothing for the other kinds.
    """

    __slots__ = ("end", "key", "kind", "start", "text")

    def __init__(self, kind: str, text: str, start: int, end: int) -> None:
        self.kind = kind
        self.text = text
        self.key = text.upper() if kind in ("word", "symbol", "end") else ""
        self.start = start
        self.end = end

    @property
    def is_name(self) -> bool:
        return self.kind == "quoted" or (self.kind == "word" and self.key not in RESERVED)


class Lexer:
    def __init__(self, script: Script, variables: Mapping[str, str], start: int, end: int) -> None:
        self._script = script
        self._variables = variables
        self._position = start
        self._end = end

    def has_statement(self) -> bool:
        """Skip blanks, comments and empty statements, and say whether anything is left."""
        for match in self._lexemes():
            if match.lastgroup not in IGNORED and match[0] != ";":
                return True
            self._position = match.end()
        return False

    def statement(self) -> list[Token]:
        """Return the tokens up to the next semicolon, and then an `end` token."""
        tokens: list[Token] = []
        substitution = Substitution(self._variables)
        for match in self._lexemes():
            self._position = match.end()
            if match[0] == ";":
                return [*tokens, Token("end", ";", *match.span())]
            if match.lastgroup == "template":
                tokens += _expand(Span(self._script, *match.span()), substitution)
            elif match.lastgroup not in IGNORED:
                tokens.append(self._token(match, substitution))
        last = tokens[-1].end if tokens else self._position
        return [*tokens, Token("end", ";", last, last)]

    def comments(self) -> list[Span]:
        found = (match for match in self._lexemes() if match.lastgroup == "comment")
        return [Span(self._script, *match.span()) for match in found]

    def _lexemes(self) -> Iterator[re.Match[str]]:
        return _LEXEME.finditer(self._script.text, self._position, self._end)

    def _token(self, match: re.Match[str], substitution: Substitution) -> Token:
        kind, text = str(match.lastgroup), match[0]
        if kind in ("word", "symbol", "number"):
            return Token(kind, text, *match.span())
        span = Span(self._script, *match.span())
        if kind not in ("string", "quoted"):
            raise _unreadable(kind, span)
        text = substitution.apply(_unquote(text), span, required=kind == "quoted")
        return Token(kind, text, span.start, span.end)


def lexemes(text: str) -> Iterator[re.Match[str]]:
    """Cut up all of a text, however wrong it is. A piece's kind is its `lastgroup`."""
    return _LEXEME.finditer(text)


def is_bare_name(name: str) -> bool:
    """Tell whether a name stays the same when it is written without quotes."""
    return name.isascii() and name.isidentifier() and name == name.upper() and name not in RESERVED


def quote_name(name: str) -> str:
    return _quoted(name, "`")


def quote_string(text: str) -> str:
    return _quoted(text, "'")


def _quoted(text: str, mark: str) -> str:
    return mark + re.sub(r"\$\{\w+\}", r"$\g<0>", text).replace(mark, mark * 2) + mark


def _expand(span: Span, substitution: Substitution) -> list[Token]:
    """Return the tokens that `${name}` stands for. They all have its position."""
    value = substitution.apply(span.text, span, required=True)
    tokens = []
    for match in _LEXEME.finditer(value.strip()):
        kind = str(match.lastgroup)
        text = _unquote(match[0]) if kind in ("string", "quoted") else match[0]
        if kind != "blank":
            tokens.append(Token(kind, text, span.start, span.end))
    if not _is_one_value(tokens):
        raise ParseError(
            f"{span.text} stands for {abridge(value)!r}, which is not a name or a literal.",
            span=span,
            fix=f"To use it as text, write '{span.text}'; as a name, `{span.text}`.",
        )
    return tokens


def abridge(text: str, width: int = 40) -> str:
    return text if len(text) <= width else f"{text[:width]}..."


def _unquote(text: str) -> str:
    return text[1:-1].replace(text[0] * 2, text[0])


def _is_one_value(tokens: list[Token]) -> bool:
    """A variable may hold a name, a literal or a duration, but cannot reshape the statement."""
    match [token.key if token.kind == "symbol" else token.kind for token in tokens]:
        case ["string"] | ["quoted"] | ["number"] | ["+" | "-", "number"]:
            return True
        case ["word"]:
            return tokens[0].is_name or tokens[0].key in WORD_CONSTANTS
        case ["number", "word"] | ["+" | "-", "number", "word"]:
            return tokens[-1].key in UNIT_MS
    return False


def _unreadable(kind: str, span: Span) -> ParseError:
    text = span.text
    if kind == "unclosed":
        what, fix = _UNCLOSED[text[0]]
        return ParseError(f"This {what} is never closed.", span=span, fix=fix)
    if kind == "malformed":
        fix = "Write a number as 12, 1.5 or 1.5e3, with a space before the next word."
        return ParseError(f"{abridge(text)} is not a number.", span=span, fix=fix)
    fix = _STRAY_FIXES.get(text, "Remove it, or quote the name that holds it with backticks.")
    return ParseError(f"The character {text!r} has no meaning here.", span=span, fix=fix)
