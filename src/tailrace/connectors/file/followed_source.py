"""Files as live input: what they gain is read as it comes, also across a rotation.

Each time that some have changed, those are read just as a new run would read them, from their
offsets. That is a *pass*. The first one reads what was there at the start. If a file cannot be
read, the pass is made again without it.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from math import inf
from time import monotonic, sleep
from typing import Self

from msgspec.structs import astuple

from tailrace.connectors.file.faults import REREAD_SECONDS, Faults
from tailrace.connectors.file.forgetting import Forgetter
from tailrace.connectors.file.paths import check_apart, input_paths, is_glob, matches
from tailrace.connectors.file.resumed_file import INCOMPLETE_SECONDS
from tailrace.connectors.file.resumed_source import (
    ResumedFileSource,
    newest_offsets,
    stored_offsets,
)
from tailrace.connectors.file.rotation import Rotations, Successor
from tailrace.connectors.file.watching import Change, Status, Watcher, status_of
from tailrace.connectors.protocols import POLL_SECONDS, Input, Offsets, Source
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.time_order import has_timed_stream
from tailrace.model.errors import DataError, UnreadableFile, UsageError
from tailrace.operators.base import FOREVER

_LOOK_EVERY_SECONDS = 0.1
_REST_PER_LOOK = 20  # With very many files, looking takes only this share of the time.
_ROTATED = "rotated files"


class FollowedFiles(Source):
    is_live, has_ended = True, False

    def __init__(self, inputs: Sequence[Input], dataflow: Dataflow) -> None:
        self.names: Sequence[str] = list(dict.fromkeys(each.location for each in inputs))
        self.is_loading = True
        self._topics, self._dataflow = {each.topic for each in inputs}, dataflow
        sources = [node.source for it in self._topics for node in dataflow.graph.on_topic(it)]
        self._tables = {each.topic for each in sources if each.is_table and not each.window}
        self._watcher = Watcher(inputs, self._tables)
        self._forgetters = {topic: Forgetter(topic) for topic in self._topics}
        self._changes: list[Change] = []  # Those of the pass that is under way, or that failed.
        self._pass: ResumedFileSource | None = None
        self._failure: DataError | None = None  # One that is no single file's.
        self._inputs, self._faults = inputs, Faults(dataflow.log.report)
        self._left_out: set[str] = set()  # Of this pass, as they are faulty.
        self._look_at = self._failed_at = -inf
        self._waits = False  # For a broker's backlog.
        self._paths = [path for name in self.names for path in self._present(name)]

    def check_apart(self, location: str) -> None:
        """Refuse to write a file that is followed, or that would be once it is there."""
        check_apart(location, self._paths)
        for name in self.names if "://" not in location and location != "-" else ():
            if matches(location, name):
                cause = f"{location} is written, and would also be read as {name}."
                raise UsageError(cause, fix="Write to another folder.")

    def open(self, offsets: Offsets) -> None:
        for topic, path, inode in offsets.get((_ROTATED,), ()):
            if topic in self._topics:
                self._watcher.rotated.setdefault(Input(topic, path), inode)

    def poll(self) -> bool:
        if self._pass and not self._pass.failure:
            return self._pass.poll()
        if failed := self._pass:
            self._pass = None
            self._note_failure(failed)
        elif not self._failure and monotonic() < self._look_at:
            sleep(POLL_SECONDS)
            return False
        # After a failure the sound files come first, however many others are due for a try.
        self._left_out = self._faults.left_out(None if failed else monotonic())
        changes, is_recent = self._look(), monotonic() < self._failed_at + REREAD_SECONDS
        if self._failure and changes == self._changes and is_recent:
            raise self._failure.with_traceback(None)
        self._changes, self._failure = changes, None
        self.is_loading &= bool(changes)
        return bool(changes)

    def put(self, offsets: Offsets) -> None:
        if self._pass is None:
            self._pass = ResumedFileSource(self.names, self._files(offsets), self._dataflow)
            self._pass.is_followed, self._pass.is_backlog = True, self.is_loading
            self._pass.is_capped = self.is_loading and any(
                stored_offsets(offsets, topic) for topic in self._topics
            )
            self._pass.wait(waits=self._waits)
        rotated = [[it.topic, it.location, inode] for it, inode in self._watcher.rotated.items()]
        if rotated != offsets.get((_ROTATED,), []):
            offsets[_ROTATED,] = rotated
        self._pass.put(offsets)
        for each in self._changes if self._pass.has_ended else ():
            if each.status and each.file not in self._watcher.rotated:
                offsets[_status_key(each.file)] = list(astuple(each.status))
                self._forgetters[each.file.topic].check(offsets, monotonic())
            else:
                offsets.pop(_status_key(each.file), None)

    def acknowledge(self) -> None:
        if self._pass and self._pass.has_ended:
            self._watcher.note_read(self._changes)
            self._faults.note_read(each.location for each in self._pass.files)
            for file in self._pass.newly_incomplete():  # If it stays so, that pass will say so.
                self._watcher.read_again(file, monotonic() + INCOMPLETE_SECONDS)
            self._pass, self._changes, self.is_loading = None, [], False

    def as_waiting(self) -> Self | None:
        return self if has_timed_stream(self._dataflow.graph, self._topics) else None

    @property
    def is_waiting(self) -> bool:
        return self._pass.is_waiting if self._pass else not self.is_loading

    def wait(self, *, waits: bool) -> None:
        self._waits = waits
        if self._pass and not waits:
            self._pass.wait(waits=False)

    def merging(self, offsets: Offsets) -> AbstractContextManager[Callable[[int], int]]:
        return self._pass.merging(offsets) if self._pass else nullcontext(lambda _: FOREVER)

    def is_behind(self) -> bool:
        return self.is_loading or (bool(self._changes) and self._failure is None)

    def fault(self, name: str) -> str | None:
        return self._faults.cause(name)

    def _note_failure(self, failed: ResumedFileSource) -> None:
        error = failed.failure
        file = None
        if isinstance(error, UnreadableFile):
            file = next((each for each in failed.files if each.location == error.path), None)
        own = [each for each in self._changes if file in (None, each.file)]
        if not all(map(_is_same_file, own)):  # It was rotated between the look and the reading.
            return
        if file is None or not isinstance(error, UnreadableFile):
            assert error is not None
            self._failure, self._failed_at = error, monotonic()
            raise error
        names = [each.location for each in self._inputs if each.topic == file.topic]
        name = next((each for each in names if matches(file.location, each)), names[0])
        status = own[0].status if own else status_of(file.location)
        self._faults.add(error, name, status, monotonic())

    def _look(self) -> list[Change]:
        changes = self._watcher.look(started := monotonic(), is_first=self.is_loading)
        seconds = monotonic() - started
        self._look_at = monotonic() + max(_LOOK_EVERY_SECONDS, _REST_PER_LOOK * seconds)
        faulty = {each.file for each in changes if each.file.location in self._left_out}
        tables = {each.topic for each in faulty} & self._tables  # Their files are read together.
        return [it for it in changes if it.file not in faulty and it.file.topic not in tables]

    def _files(self, offsets: Offsets) -> list[Input]:
        """Return the files that have changed, after those that a rotation has made of them."""
        files: dict[tuple[str, str], Input] = {}
        for topic in sorted({each.file.topic for each in self._changes} - self._tables):
            for each in sorted(self._successors(topic, offsets)):
                self._watcher.rotated[file := Input(topic, each.path)] = each.inode
                files.setdefault((topic, os.path.realpath(each.path)), file)
        for file in (change.file for change in self._changes if change.status):
            files.setdefault((file.topic, os.path.realpath(file.location)), file)
        return [each for each in files.values() if each.location not in self._left_out]

    def _successors(self, topic: str, offsets: Offsets) -> Iterator[Successor]:
        rotations = Rotations(self._dataflow.program.layout(topic).file_options)
        newest = newest_offsets(offsets, topic)
        for change in (each for each in self._changes if each.file.topic == topic):
            offset = newest.get(os.path.realpath(name := change.file.location))
            if change.before is None and (before := offsets.get(_status_key(change.file))):
                change = Change(change.file, change.status, Status(*before))
            yield from (found := rotations.successors(change, offset))
            is_lost = offset and change.status and change.status.size and not found
            if is_lost and rotations.is_replaced(change, offset):
                message = f"{name} has been replaced or cut short, so it is read from its start."
                self._dataflow.log.report(message)

    def _present(self, location: str) -> list[str]:
        """A file may come later, but a folder that is missing is more likely a slip."""
        path = os.path.expanduser(location)
        try:
            if os.path.exists(path) or is_glob(path):
                return input_paths(location)
        except DataError:
            if os.path.isdir(path):
                raise
        if not (os.path.isdir(folder := os.path.dirname(path) or ".") or is_glob(folder)):
            raise DataError(f"Cannot read {location}: there is no directory {folder}.")
        self._dataflow.log.warn(f"No file matches {location} yet. It is read once one does.")
        return []


def _is_same_file(change: Change) -> bool:
    now = status_of(change.file.location)
    return (now and now.inode) == (change.status and change.status.inode)


def _status_key(file: Input) -> tuple[str, str, str]:
    """A file's status is stored too, as one that is still empty has no offset."""
    return "followed file", file.topic, os.path.abspath(file.location)
