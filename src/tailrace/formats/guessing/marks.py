"""Finding a logger's own marks for a missing reading, such as -9999 or `Err`."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from tailrace.formats.guessing.columns import NUMBER
from tailrace.formats.missing import is_usual_mark

_NINES = re.compile(r"(-[679]9{3,}|-999)(?:[.,](?:0*|(9+)0*))?")
_WORD = re.compile(r"(?i)(?!true$|false$)[^\d,]{1,20}")
_MOST_WORDS = 2


def guess_marks(columns: Iterable[Sequence[Any]]) -> dict[str, None]:
    """Return the marks in columns of texts or JSON values. One mark holds for all columns."""
    marks: dict[str, None] = {}
    plausible: set[str] = set()
    for values in columns:
        texts = [str(v).strip() for v in values if v is not None and not isinstance(v, list | dict)]
        distinct = [text for text in dict.fromkeys(texts) if not is_usual_mark(text)]
        words = [text for text in distinct if not NUMBER.fullmatch(text)]
        if len(words) > _MOST_WORDS or not all(map(_WORD.fullmatch, words)):
            continue
        if sum(map(texts.count, words)) * 4 <= len(texts) and len(words) < len(distinct):
            marks |= dict.fromkeys(word for word in words if word.isprintable())
        nines = {text: found for text in distinct if (found := _NINES.fullmatch(text))}
        own = dict.fromkeys(".".join(filter(None, found.groups())) for found in nines.values())
        marks |= own
        # Among other numbers of its size, it is a reading.
        if any(re.match(r"-\d{3}", text) and text not in nines for text in distinct):
            plausible.update(own)
    return {mark: None for mark in marks if mark not in plausible}
