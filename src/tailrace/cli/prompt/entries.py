"""Where the statements of a text end, by the SQL lexer's own rules."""

import re

from tailrace.sql.tokens import IGNORED, lexemes

Words = list[re.Match[str]]

_BARE_COMMANDS = ("EXIT", "QUIT", "HELP")  # These need no semicolon.


def split(text: str) -> tuple[list[Words], Words]:
    """Return the lexemes of each finished statement, and those of the unfinished one."""
    finished: list[Words] = []
    words: Words = []
    for lexeme in lexemes(text):
        if lexeme[0] == ";":
            finished += [[*words, lexeme]] if words else []
            words = []
        elif lexeme.lastgroup not in IGNORED:
            words.append(lexeme)
    return finished, words


def is_complete(text: str) -> bool:
    """Tell whether Enter should run this text, and not start another line."""
    _, rest = split(text)
    return not rest or (len(rest) == 1 and rest[0][0].upper() in _BARE_COMMANDS)
