"""Finding where the records may be, in a file that is one JSON document."""

import re
from collections import Counter

from tailrace.formats.json_paths import INNER_ARRAY, STRING, member_name

_TOKEN = re.compile(rb"%b|[{}\[\]]" % STRING)
_BYTES_TRIED = 2**21
_MOST_DEPTH = 20
_MOST_PATHS = 5


def record_paths(text: bytes) -> list[tuple[str, ...]]:
    """Return the paths of names to arrays of objects, those with the most objects first."""
    counts: Counter[tuple[str, ...]] = Counter()
    opened: list[tuple[bytes, str | None]] = []  # Each bracket, with its name if it is a member.
    string, documents = b'""', 0
    for found in _TOKEN.finditer(text, 0, _BYTES_TRIED):
        token = found[0]
        if token[:1] == b'"':
            string = token
        elif token in b"}]":
            del opened[-1:]
        else:
            bracket, name = opened[-1] if opened else (b"", None)
            documents += token == b"{" and [each for each, _ in opened[:2]] in ([], [b"["])
            if documents > 1 or len(opened) > _MOST_DEPTH:
                return []
            if token == b"{" and bracket == b"[" and len(opened) > 1:
                names = [each for _, each in opened if each is not None]
                counts[tuple(names if name is not None else [*names, INNER_ARRAY])] += 1
            opened.append((token, member_name(string) if bracket == b"{" else None))
    paths = [path for path, _ in counts.most_common() if all(map(_can_be_written, path))]
    return paths[:_MOST_PATHS]


def _can_be_written(name: str) -> bool:
    return name.isprintable() and "->" not in name and name == name.strip().strip("`") != ""
