"""LIKE: % stands for any run of characters and _ for one.

A pattern is cut at each % into pieces of fixed length. The first place where a piece fits is as
good as any later one, so matching never goes back, and costs at most text length times pattern
length.
"""

import re
from functools import lru_cache

from tailrace.functions.comparisons import predicate
from tailrace.functions.labels import bounded, quoted
from tailrace.functions.routines import Routine

_Piece = list[str | None]  # Characters; None stands for any one.


def like(escape: str | None) -> Routine:
    """Return LIKE for a pattern that is its second argument."""
    template = "{regex}({1}, {escape}).fullmatch({0}) is not None"
    return predicate(f"LIKE{_escape_text(escape)}", template, (0, 1), regex=_regex, escape=escape)


def like_constant(pattern: str, escape: str | None) -> Routine:
    label = f"LIKE {bounded(quoted(pattern))}{_escape_text(escape)}"
    pieces = _pieces(pattern, escape)
    if not any(None in piece for piece in pieces):
        match ["".join(filter(None, piece)) for piece in pieces]:
            case [text]:
                return predicate(label, "{0} == {text}", text=text)
            case [text, ""]:
                return predicate(label, "{0}.startswith({text})", (0,), text=text)
            case ["", text]:
                return predicate(label, "{0}.endswith({text})", (0,), text=text)
            case ["", text, ""]:
                return predicate(label, "{text} in {0}", (0,), text=text)
    matches = _regex(pattern, escape).fullmatch
    return predicate(label, "{matches}({0}) is not None", (0,), matches=matches)


def _escape_text(escape: str | None) -> str:
    return f" ESCAPE {quoted(escape)}" if escape else ""


def _pieces(pattern: str, escape: str | None) -> list[_Piece]:
    pieces: list[_Piece] = [[]]
    characters = iter(pattern)
    for character in characters:
        if character == escape:
            pieces[-1].append(next(characters, character))
        elif character == "%":
            pieces.append([])
        else:
            pieces[-1].append(None if character == "_" else character)
    return pieces


@lru_cache(maxsize=256)
def _regex(pattern: str, escape: str | None) -> re.Pattern[str]:
    first, *rest = (
        "".join("." if character is None else re.escape(character) for character in piece)
        for piece in _pieces(pattern, escape)
    )
    middle = "".join(f"(?>.*?{piece})" for piece in rest[:-1])
    return re.compile(f"{first}{middle}.*{rest[-1]}" if rest else first, re.DOTALL)
