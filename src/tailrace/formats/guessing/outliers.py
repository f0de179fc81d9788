"""Choosing, from the rest of a long file, the few records that can change what is inferred.

A value's shape is its text with 0 for each digit. After thousands of `0`, the first `1.5` has a
new shape, and so has the first `Err`. A number such as -9999 is its own shape.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from tailrace.formats.guessing.marks import MARK_NUMBER

# A record as its format gives it, or why it cannot be read.
Found = dict[str, Any] | str

_BATCH_RECORDS = 500  # The first record of each batch is kept, so that the sample spans the file.
_MOST_NEW_SHAPES = 100  # For each column. Free text has no end of them.
_ZEROS = str.maketrans("123456789", "0" * 9)


def outliers(first: Sequence[Found], rest: Iterator[Found]) -> Iterator[Found]:
    """Yield the records of the rest that have a new shape, the faults, and an even selection."""
    seen = {name: set(shapes) for name, shapes in _shapes(first)}
    most = {name: len(shapes) + _MOST_NEW_SHAPES for name, shapes in seen.items()}
    while batch := list(islice(rest, _BATCH_RECORDS)):
        kept = {0, *(index for index, each in enumerate(batch) if isinstance(each, str))}
        for name, shapes in _shapes(batch):
            known = seen.setdefault(name, set())
            if len(known) < most.get(name, _MOST_NEW_SHAPES):
                kept.update(map(shapes.index, set(shapes) - known))
                known.update(shapes)
        yield from (batch[index] for index in sorted(kept))


def _shapes(records: Sequence[Found]) -> Iterable[tuple[str, list[str]]]:
    objects = [each if isinstance(each, dict) else {} for each in records]
    for name in set(chain.from_iterable(objects)):
        texts = [str(each.get(name)) for each in objects]
        shapes = "\0".join(texts).translate(_ZEROS).split("\0")
        if len(shapes) != len(texts):  # Some text holds the separator.
            shapes = [text.translate(_ZEROS) for text in texts]
        for mark in filter(MARK_NUMBER.fullmatch, set(texts)):
            shapes[texts.index(mark)] = mark
        yield name, shapes
