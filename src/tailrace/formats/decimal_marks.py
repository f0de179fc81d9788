"""What a point means in a file with semicolons, where 12.000 may be twelve or twelve thousand.

Numbers such as 0.25 and 1.234,5 can be read in only one way, and so settle it for their column. A
column without any follows the other columns, if those agree.
"""

import re
from collections.abc import Sequence
from typing import Literal

# "grouped" is a point that the source declares, so that commas are known to separate thousands.
Mark = Literal["point", "comma", "unknown", "grouped"]

_GROUPED = r"[+-]?[1-9]\d{0,2}(?:%s\d{3})+"
WITH_POINTS = re.compile(_GROUPED % r"\.")
WITH_COMMAS = re.compile(_GROUPED % ",")
_FRACTION = re.compile(r"[+-]?(?:\d*(\.)|(?:\d+|\d{1,3}(?:\.\d{3})+),)\d+")


def find_marks(columns: Sequence[Sequence[str]]) -> tuple[Mark, ...]:
    seen = [set(filter(None, map(_mark_of, cells))) for cells in columns]
    everywhere = set[Mark]().union(*seen)
    found = (own or everywhere for own in seen)
    return tuple(next(iter(marks)) if len(marks) == 1 else "unknown" for marks in found)


def is_local_number(text: str) -> bool:
    """Tell whether a text is a number only if its comma is a decimal mark or groups thousands."""
    whole = text.partition(".")[0]
    return "," in text and bool(_FRACTION.fullmatch(text) or WITH_COMMAS.fullmatch(whole))


def _mark_of(cell: str) -> Mark | None:
    found = _FRACTION.fullmatch(cell := cell.strip())
    if found is None or WITH_POINTS.fullmatch(cell) or WITH_COMMAS.fullmatch(cell):
        return None
    return "point" if found[1] else "comma"


def plain_number(text: str, mark: Mark, *, is_whole: bool) -> str:
    """Return a number as SQL writes it. Raises ValueError if it could be two different ones."""
    if mark == "grouped":
        return text.replace(",", "") if WITH_COMMAS.fullmatch(text.partition(".")[0]) else text
    if WITH_POINTS.fullmatch(text):
        if mark == "comma":
            return text.replace(".", "")
        is_doubtful = mark == "unknown" or is_whole
    else:
        is_doubtful = (mark == "point" or is_whole) and bool(WITH_COMMAS.fullmatch(text))
    if is_doubtful:
        raise ValueError(
            f"{text} may or may not mean thousands; say which with DECIMAL_MARK, "
            "or write it with no thousands separator"
        )
    is_local = "," in text and _FRACTION.fullmatch(text.upper().partition("E")[0])
    return text.replace(".", "").replace(",", ".") if is_local else text
