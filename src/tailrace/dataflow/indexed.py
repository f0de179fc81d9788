"""A dictionary that can also find its values by labels, such as the source that a query reads."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

Value = TypeVar("Value")


class Indexed(dict[str, Value]):
    """Change it only by assigning a key, `del`, `pop` and `clear`."""

    def __init__(self, labels: Callable[[Value], Iterable[Hashable]]) -> None:
        """`labels` must give the same for a value each time."""
        self.version = 0  # It rises with each change.
        self._labels = labels
        self._by_label: dict[Hashable, dict[str, Value]] = {}

    def labelled(self, label: Hashable) -> list[Value]:
        """Return the values with a label, in the order in which their keys were added."""
        return list(self._by_label.get(label, {}).values())

    def __setitem__(self, key: str, value: Value) -> None:
        labels = set(self._labels(value))
        self._unlabel(key, but_for=labels)
        super().__setitem__(key, value)
        for label in labels:
            self._by_label.setdefault(label, {})[key] = value

    def __delitem__(self, key: str) -> None:
        self._unlabel(key, but_for=set())
        super().__delitem__(key)

    def pop(self, key: str, *default: Any) -> Any:
        self._unlabel(key, but_for=set())
        return super().pop(key, *default)

    def clear(self) -> None:
        self.version += 1
        self._by_label.clear()
        super().clear()

    def _unlabel(self, key: str, but_for: set[Hashable]) -> None:
        self.version += 1
        for label in set(self._labels(self[key])) - but_for if key in self else ():
            del self._by_label[label][key]
            if not self._by_label[label]:
                del self._by_label[label]
