"""A pattern's parts: runs of one letter, literal text, and [optional] sections."""

import re
from collections.abc import Iterator
from typing import NamedTuple

DATE_LETTERS = "GuyYQqMLwWdDFEec"
TIME_LETTERS = "aHkKhmsSnNA"
ZONE_LETTERS = "VzOXxZ"

_MAX_DEPTH = 20
_COUNTS = {
    letter: counts
    for letters, counts in {
        "aWF": (1,),
        "V": (2,),
        "O": (1, 4),
        "c": (1, 3, 4, 5),
        "dwHkKhms": (1, 2),
        "D": (1, 2, 3),
        "z": (1, 2, 3, 4),
        "GQqMLEeXxZ": (1, 2, 3, 4, 5),
        "S": tuple(range(1, 10)),
        "uyYnNA": tuple(range(1, 20)),
    }.items()
    for letter in letters
}


class Letters(NamedTuple):
    letter: str
    width: int


Part = str | Letters | list["Part"]


def read_pattern(pattern: str) -> list[Part]:
    sections: list[list[Part]] = [[]]
    for found in re.finditer(r"(?s)([A-Za-z])\1*|'(?:[^']|'')*+'|.", pattern):
        token = found[0]
        if token == "[" and len(sections) <= _MAX_DEPTH:
            section: list[Part] = []
            sections[-1].append(section)
            sections.append(section)
        elif token == "]" and len(sections) > 1:
            sections.pop()
        elif fault := _fault(token, is_letters=bool(found[1])):
            raise ValueError(
                f"The time pattern {pattern!r} is wrong at character {found.start() + 1}: {fault}."
            )
        else:
            sections[-1].append(Letters(token[0], len(token)) if found[1] else _unquote(token))
    return sections[0]


def fields_of(parts: list[Part]) -> Iterator[Letters]:
    return (part for part in flatten(parts) if isinstance(part, Letters))


def flatten(parts: list[Part]) -> Iterator[str | Letters]:
    for part in parts:
        if isinstance(part, list):
            yield from flatten(part)
        else:
            yield part


def _unquote(token: str) -> str:
    return (token[1:-1].replace("''", "'") or "'") if token[0] == "'" else token


def _fault(token: str, *, is_letters: bool) -> str | None:
    if not is_letters:
        return {
            "'": "this quote is never closed",
            "]": "this bracket closes no section",
            "[": f"sections nest more than {_MAX_DEPTH} deep",
            **dict.fromkeys("{}#", f"{token} is reserved, so put it in single quotes"),
        }.get(token)
    counts = _COUNTS.get(token[0])
    if counts is None:
        return f"{token[0]} is no pattern letter, so put it in single quotes if it is plain text"
    if len(token) in counts:
        return None
    nearest = min(counts, key=lambda count: abs(count - len(token)))
    return f"{token} is no field, but {token[0] * nearest} is"
