"""Hiding text behind characters that only show what kind each of its characters was."""

from functools import lru_cache
from unicodedata import category

from tailrace.functions.scalar.utf16 import from_units, to_units
from tailrace.functions.signatures import Integer, String, scalar

_Masks = tuple[str | None, ...]
_DEFAULTS = ("X", "x", "n", "-")
_CATEGORIES = ("Lu", "Ll", "Nd")


class _Table(dict[int, str]):
    """A table for `str.translate` that fills as characters are met."""

    def __init__(self, masks: _Masks) -> None:
        if len(masks) > len(_DEFAULTS) or "" in masks:
            raise ValueError("There are up to four masks, and each is a character or NULL.")
        *kinds, self._other = masks + _DEFAULTS[len(masks) :]
        self._by_category = dict(zip(_CATEGORIES, kinds, strict=True))

    def __missing__(self, code: int) -> str:
        shown = self._by_category.get(category(chr(code)), self._other) or chr(code)
        return self.setdefault(code, shown[0])


_table = lru_cache(maxsize=16)(_Table)


def _mask_part(text: str, count: int, masks: _Masks, *, from_left: bool, keep: bool) -> str:
    if count < 0:
        raise ValueError(f"The number of characters cannot be negative, but is {count}.")
    units, table = to_units(text), _table(masks)
    cut = count if from_left else max(len(units) - count, 0)
    left, right = units[:cut], units[cut:]
    masks_left = from_left != keep
    return from_units(
        left.translate(table) + right if masks_left else left + right.translate(table)
    )


@scalar(examples={"MASK('Bay 12')": "Xxx-nn", "MASK('Bay 12', '*', NULL, '#', NULL)": "*ay ##"})
def mask(text: String, *masks: String | None) -> String:
    """Replace upper-case letters with `X`, lower-case with `x`, digits with `n`, the rest with `-`.

    Up to four masks take the place of those, in that order. A NULL mask hides nothing.
    """
    return _mask_part(text, 0, masks, from_left=True, keep=True)


@scalar(examples={"MASK_LEFT('Bay 12', 2)": "Xxy 12"})
def mask_left(text: String, count: Integer, *masks: String | None) -> String:
    """Like MASK, for the first characters only."""
    return _mask_part(text, count, masks, from_left=True, keep=False)


@scalar(examples={"MASK_RIGHT('Bay 12', 2)": "Bay nn"})
def mask_right(text: String, count: Integer, *masks: String | None) -> String:
    """Like MASK, for the last characters only."""
    return _mask_part(text, count, masks, from_left=False, keep=False)


@scalar(examples={"MASK_KEEP_LEFT('Bay 12', 2)": "Bax-nn"})
def mask_keep_left(text: String, count: Integer, *masks: String | None) -> String:
    """Like MASK, for all but the first characters."""
    return _mask_part(text, count, masks, from_left=True, keep=True)


@scalar(examples={"MASK_KEEP_RIGHT('Bay 12', 2)": "Xxx-12"})
def mask_keep_right(text: String, count: Integer, *masks: String | None) -> String:
    """Like MASK, for all but the last characters."""
    return _mask_part(text, count, masks, from_left=False, keep=True)
