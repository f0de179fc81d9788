"""Functions of regular expressions, which are written as in Java."""

import re
from collections.abc import Iterator
from functools import lru_cache
from time import monotonic
from typing import TYPE_CHECKING, Annotated

from tailrace.functions.signatures import Boolean, Integer, Prepared, String, scalar
from tailrace.model.types import STRING

if TYPE_CHECKING:
    from regex import Match

MAX_MATCH_SECONDS = 1
_Piece = tuple[str, int | str | None]  # Of a replacement: plain text, or else a group.


class _Pattern:
    """A pattern that gives up on a text, rather than let one row stall every query."""

    def __init__(self, text: str) -> None:
        from tailrace.functions.scalar.java_regex import compile_java

        self._text, self._compiled = text, compile_java(text)
        self.groups = self._compiled.groups

    def search(self, text: str) -> "Match[str] | None":
        try:
            return self._compiled.search(text, concurrent=False, timeout=MAX_MATCH_SECONDS)
        except TimeoutError:
            raise self._too_slow() from None

    def matches(self, text: str) -> Iterator["Match[str]"]:
        deadline = monotonic() + MAX_MATCH_SECONDS
        try:
            for match in self._compiled.finditer(text, concurrent=False, timeout=MAX_MATCH_SECONDS):
                if monotonic() > deadline:
                    raise TimeoutError
                yield match
        except TimeoutError:
            raise self._too_slow() from None

    def _too_slow(self) -> TimeoutError:
        return TimeoutError(
            f"The regular expression {self._text!r} took over {MAX_MATCH_SECONDS} s on this text. "
            "Leave it fewer ways to match, as with ++ for +."
        )


_Regex = Annotated[_Pattern, Prepared(STRING, _Pattern)]


@scalar(examples={r"REGEXP_LIKE('bay 12', '\d+')": True})
def regexp_like(text: String, pattern: _Regex) -> Boolean:
    """Say whether a pattern matches anywhere in a text. Write ^ and $ to match all of it."""
    return pattern.search(text) is not None


@scalar(examples={r"REGEXP_EXTRACT('(\d+)-(\d+)', 'bay 12-7', 2)": "7"})
def regexp_extract(pattern: _Regex, text: String, group: Integer = 0) -> String | None:
    r"""Return the first match, or one of its groups; NULL if there is no such match or group.

    Patterns are Java's. `\G`, `\X`, Unicode scripts and Unicode blocks are refused. It is a
    failure if matching one text takes over a second.
    """
    match = pattern.search(text)
    return match[group] if match and 0 <= group <= pattern.groups else None


@scalar(examples={r"REGEXP_EXTRACT_ALL('\d+', 'bay 12-7')": ["12", "7"]})
def regexp_extract_all(
    pattern: _Regex, text: String, group: Integer = 0
) -> list[String | None] | None:
    """Return every match, or one group of each; NULL if the pattern has no such group."""
    if not 0 <= group <= pattern.groups:
        return None
    return [match[group] for match in pattern.matches(text)]


@scalar(examples={r"REGEXP_REPLACE('12-7', '(\d+)-(\d+)', '$2/$1')": "7/12"})
def regexp_replace(text: String, pattern: _Regex, replacement: String) -> String:
    r"""Replace every match. In the replacement `$1` or `${name}` is a group and `\$` is a `$`."""
    # As in Java, a faulty replacement only fails once there is something to replace.
    parts, start = [], 0
    try:
        for match in pattern.matches(text):
            parts.append(text[start : match.start()])
            for literal, group in _template(replacement, pattern.groups):
                parts.append(literal if group is None else match[group] or "")
            start = match.end()
    except (ValueError, IndexError) as error:
        raise ValueError(f"The replacement {replacement!r} is not valid: {error}.") from None
    return "".join(parts) + text[start:]


@lru_cache(maxsize=256)
def _template(replacement: str, groups: int) -> list[_Piece]:
    def pieces(token: re.Match[str]) -> list[_Piece]:
        escaped, plain, name, digits = token.groups()
        if escaped or plain or name:
            return [(escaped or plain or "", name)]
        if not digits:
            raise ValueError(f"a lone {token[0]} must be written \\{token[0]}")
        # Digits are part of the group's number for as long as there is such a group.
        size = 1
        while size < len(digits) and int(digits[: size + 1]) <= groups:
            size += 1
        return [("", int(digits[:size])), (digits[size:], None)]

    tokens = re.finditer(r"(?s)\\(.)|([^\\$]+)|\$\{([a-zA-Z]\w*)\}|\$([0-9]+)|[\\$]", replacement)
    return [piece for token in tokens for piece in pieces(token)]


@scalar(examples={"REGEXP_SPLIT_TO_ARRAY('a, b;', '[,;] ?')": ["a", "b", ""]})
def regexp_split_to_array(text: String, pattern: _Regex) -> list[String]:
    """Return the parts between matches. An empty pattern splits after each character."""
    parts, start = [], 0
    for match in pattern.matches(text):
        if match.end() > 0 and match.start() < len(text):
            parts.append(text[start : match.start()])
            start = match.end()
    parts.append(text[start:])
    # For a pattern that matches empty text, ksqlDB leaves out the empty parts at the end.
    while text and parts and not parts[-1] and pattern.search(""):
        parts.pop()
    return parts
