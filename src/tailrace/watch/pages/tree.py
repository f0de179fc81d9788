"""Devices as a tree, by the parts of their names. Only the rows that can be seen are made."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta, Struct

from tailrace.charting import Key
from tailrace.watch.pages.index import Index
from tailrace.watch.pages.latest import Latest, State, Status, in_natural_order

_FOLDER = re.compile(r"[^/,]*[/,](?=.)", re.S)  # A topic's level, or a measurement's tag.
_ALL_OPEN_SIGNALS = 150  # With no more than this, every branch starts open.
_CHILDREN = 100
_MOST_ROWS = 2000
_MOST_DEPTH = 16

Devices = dict[str, list[Latest]]


class TreeQuestion(Struct):
    search: Annotated[str, Meta(max_length=1000)] = ""
    is_open: dict[str, bool] = {}  # By id: the branches that the user has opened or closed.
    more: dict[str, Annotated[int, Meta(ge=0, le=_MOST_ROWS)]] = {}  # Further children, by id.


class Row(Struct, omit_defaults=True, gc=False):
    """An id is "f" and a folder's path, or "d" and a device's name. `more` has its parent's."""

    kind: Literal["folder", "device", "signal", "more"]
    id: str
    depth: int
    label: str = ""
    is_open: bool = False
    count: int = 0  # Signals of a device, devices of a folder, or the children that are left out.
    missing: int = 0  # The devices of a folder that are silent or offline.
    state: State | None = None
    newest_ms: int | None = None
    key: Key | None = None
    status: Status | None = None


def matching(index: Index, search: str) -> Devices:
    """Return the signals that have every word of a search in their own or their device's name."""
    words, found = search.casefold().split(), Devices()
    if not words:
        return index.devices
    for device, signals in index.devices.items():
        name = device.casefold()
        for word in words:
            if word not in name:
                signals = [it for it in signals if word in it.signal.casefold()]
        if signals:
            found[device] = signals
    return found


class Branch:
    """A folder, or a device. A folder with one child is merged with it."""

    def __init__(self, path: str, names: list[str], depth: int, *, is_device: bool) -> None:
        while not is_device and depth >= 0:
            if len(names) == 1:
                path, is_device = names[0], True
            elif (part := _FOLDER.match(names[0], len(path))) and all(
                name.startswith(path + part[0]) and name != path + part[0] for name in names
            ):
                path += part[0]
            else:
                break
        self.path, self.names, self.depth, self.is_device = path, names, depth, is_device
        self.id = f"{'d' if is_device else 'f'}{path}"

    @cached_property
    def children(self) -> list[tuple[str, bool, list[str]]]:
        """The path of each, whether it is a device, and its devices."""
        groups: dict[tuple[str, bool], list[str]] = {}
        for name in self.names:
            part = _FOLDER.match(name, len(self.path)) if self.depth < _MOST_DEPTH else None
            groups.setdefault((name[: part.end()] if part else name, not part), []).append(name)
        ordered = sorted(groups, key=lambda it: in_natural_order(it[0][len(self.path) :]))
        return [(*child, groups[child]) for child in ordered]


class Tree:
    """The devices that match one search."""

    def __init__(self, index: Index, search: str) -> None:
        self.index, self.search, self.devices = index, search, matching(index, search)
        self.signals = sum(map(len, self.devices.values()))
        self._root = Branch("", list(self.devices), -1, is_device=False)
        self._branches: dict[tuple[str, bool], Branch] = {}

    def rows(self, question: TreeQuestion) -> list[Row]:
        rows: list[Row] = []
        for row in self._below(self._root, question):
            if len(rows) == _MOST_ROWS:
                return [*rows, Row("more", "", 0, "Close a branch, or search, to see the rest")]
            rows.append(row)
        return rows

    def _below(self, branch: Branch, question: TreeQuestion) -> Iterator[Row]:
        depth, shown = branch.depth + 1, _CHILDREN + question.more.get(branch.id, 0)
        if branch.is_device:
            signals = sorted(self.devices[branch.path], key=lambda it: in_natural_order(it.signal))
            yield from (Row("signal", "", depth, it.signal, key=it.key) for it in signals[:shown])
            left_out = len(signals) - shown
        else:
            for path, is_device, names in branch.children[:shown]:
                if (child := self._branches.get((path, is_device))) is None:
                    child = Branch(path, names, depth, is_device=is_device)
                    self._branches[path, is_device] = child
                starts_open = self.signals <= _ALL_OPEN_SIGNALS or len(branch.children) == 1
                is_open = question.is_open.get(child.id, starts_open)
                yield self._row(child, child.path[len(branch.path) :], is_open)
                if is_open:
                    yield from self._below(child, question)
            left_out = len(branch.children) - shown
        if left_out > 0:
            yield Row("more", branch.id, depth, count=left_out)

    def _row(self, branch: Branch, label: str, is_open: bool) -> Row:
        presences = self.index.presences
        if branch.is_device:
            row = Row("device", branch.id, branch.depth, label, is_open)
            row.count, presence = len(self.devices[branch.path]), presences[branch.path]
            row.state, row.newest_ms = presence.state, presence.newest_ms
            return row
        missing = sum(presences[name].state in ("silent", "offline") for name in branch.names)
        label = label[:-1] or label
        return Row("folder", branch.id, branch.depth, label, is_open, len(branch.names), missing)
