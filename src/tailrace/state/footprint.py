"""Estimates of the memory that state takes. They look at a few entries, so they are quick.

The engine's own objects are measured, and not the process, because a program that uses the library
has objects of its own.
"""

from collections import deque
from collections.abc import Collection, Sequence
from functools import cache
from itertools import chain, islice
from sys import getsizeof
from typing import Any

from tailrace.operators.state_store import Serde
from tailrace.operators.timed import Rules

_SAMPLES = 8
_SAMPLED_SPAN = 256  # Entries are sampled among this many at each end of a dictionary.
_WHOLE_UP_TO = 24  # A short container, such as an accumulator, has items of different kinds.
_SAMPLED_DEPTH = (
    3  # A container that is nested this deeply is one of many, so it gets fewer samples.
)
_MAX_DEPTH = 12
_SLOT_BYTES = 48  # What an entry takes of its dictionary, on average.
_FLAT = frozenset({int, float, str, bytes})
_SHARED = (type(None), bool, Rules, Serde)


def dictionary_bytes(dictionaries: Sequence[dict[Any, Any]]) -> tuple[int, int]:
    """Return the size of dictionaries that have like entries, and of the largest entry seen."""
    used = list(filter(None, dictionaries))
    if not used:
        return 0, 0
    some = used[:: -(-len(used) // _SAMPLES)]
    entries = chain.from_iterable(_sample(each, _SAMPLES // len(some)) for each in some)
    sizes = sorted(_SLOT_BYTES + footprint(key) + footprint(value) for key, value in entries)
    # The largest is left out of the average, as one busy key says nothing about the others.
    usual, others = sizes[:-1] or sizes, sum(map(len, used)) - len(sizes)
    return sum(sizes) + others * sum(usual) // len(usual), sizes[-1]


def footprint(value: Any) -> int:
    """Return about how many bytes an object takes, with all that it refers to."""
    return _size(value, set(), 0)


def _sample(entries: dict[Any, Any], count: int) -> list[tuple[Any, Any]]:
    if len(entries) <= count:
        return list(entries.items())
    span, last = min(len(entries) // 2, _SAMPLED_SPAN), count // 2
    step = max(span // (count - last), 1)
    return [
        *islice(entries.items(), 0, step * (count - last), step),
        *islice(reversed(entries.items()), 0, step * last, step),
    ]


def _size(value: Any, seen: set[int], depth: int) -> int:
    if id(value) in seen or isinstance(value, _SHARED) or depth > _MAX_DEPTH:
        return 0
    seen.add(id(value))
    own = getsizeof(value) + 8  # The allocator rounds sizes up.
    if type(value) in _FLAT:
        return 0 if type(value) is int and -5 <= value <= 256 else own  # Python shares those.
    groups: list[Collection[Any]]
    if isinstance(value, dict):
        groups = [value, value.values()]
    elif isinstance(value, list | tuple | set | frozenset | deque):
        groups = [value]
    elif callable(value):
        return 0
    else:
        kind: type = type(value)
        parts = [getattr(value, name, None) for name in _slots(kind)]
        parts.append(getattr(value, "__dict__", None))
        return own + sum(_size(part, seen, depth + 1) for part in parts)
    for items in filter(None, groups):
        count = _SAMPLES if depth < _SAMPLED_DEPTH else 2
        some = list(islice(items, _WHOLE_UP_TO if len(items) <= _WHOLE_UP_TO else count))
        own += sum(_size(item, seen, depth + 1) for item in some) * len(items) // len(some)
    return own


@cache
def _slots(kind: type) -> list[str]:
    names = (name for each in kind.__mro__ for name in vars(each).get("__slots__", ()))
    return [name for name in names if not name.startswith("__")]
