"""Functions of regular expressions, which are written as in Java."""

import re
from functools import lru_cache
from typing import Annotated

from tailrace.functions.signatures import Integer, Prepared, String, scalar
from tailrace.model.types import STRING


def _compile(pattern: str) -> re.Pattern[str]:
    from tailrace.functions.scalar.java_regex import compile_java

    return compile_java(pattern)


_Regex = Annotated[re.Pattern[str], Prepared(STRING, _compile)]


@scalar(examples={r"REGEXP_EXTRACT('(\d+)-(\d+)', 'bay 12-7', 2)": "7"}, can_fail=False)
def regexp_extract(pattern: _Regex, text: String, group: Integer = 0) -> String | None:
    r"""Return the first match, or one of its groups; NULL if there is no such match or group.

    Patterns are Java's. A look-behind must have a fixed length, and `\G`, `\X`, Unicode scripts
    and Unicode blocks are refused.
    """
    match = pattern.search(text)
    return match[group] if match and 0 <= group <= pattern.groups else None


@scalar(examples={r"REGEXP_EXTRACT_ALL('\d+', 'bay 12-7')": ["12", "7"]}, can_fail=False)
def regexp_extract_all(
    pattern: _Regex, text: String, group: Integer = 0
) -> list[String | None] | None:
    """Return every match, or one group of each; NULL if the pattern has no such group."""
    if not 0 <= group <= pattern.groups:
        return None
    return [match[group] for match in pattern.finditer(text)]


@scalar(examples={r"REGEXP_REPLACE('12-7', '(\d+)-(\d+)', '$2/$1')": "7/12"})
def regexp_replace(text: String, pattern: _Regex, replacement: String) -> String:
    r"""Replace every match. In the replacement `$1` or `${name}` is a group and `\$` is a `$`."""
    # As in Java, a faulty replacement only fails once there is something to replace.
    try:
        return pattern.sub(_template(replacement, pattern.groups), text)
    except (ValueError, IndexError, re.error) as error:
        if pattern.search(text) is None:
            return text
        raise ValueError(f"The replacement {replacement!r} is not valid: {error}.") from None


@lru_cache(maxsize=256)
def _template(replacement: str, groups: int) -> str:
    """Rewrite a replacement in Python's syntax."""

    def rewrite(token: re.Match[str]) -> str:
        escaped, name, digits = token.groups()
        if escaped:
            return escaped.replace("\\", r"\\")
        if name:
            return rf"\g<{name}>"
        if not digits:
            raise ValueError(f"a lone {token[0]} must be written \\{token[0]}")
        # Digits are part of the group's number for as long as there is such a group.
        size = 1
        while size < len(digits) and int(digits[: size + 1]) <= groups:
            size += 1
        return rf"\g<{int(digits[:size])}>{digits[size:]}"

    return re.sub(r"(?s)\\(.)|\$\{([a-zA-Z]\w*)\}|\$([0-9]+)|[\\$]", rewrite, replacement)


@scalar(examples={"REGEXP_SPLIT_TO_ARRAY('a, b;', '[,;] ?')": ["a", "b", ""]}, can_fail=False)
def regexp_split_to_array(text: String, pattern: _Regex) -> list[String]:
    """Return the parts between matches. An empty pattern splits after each character."""
    parts, start = [], 0
    for match in pattern.finditer(text):
        if match.end() > 0 and match.start() < len(text):
            parts.append(text[start : match.start()])
            start = match.end()
    parts.append(text[start:])
    # For a pattern that matches empty text, ksqlDB leaves out the empty parts at the end.
    while text and parts and not parts[-1] and pattern.fullmatch(""):
        parts.pop()
    return parts
