"""Runs statements in turn, and keeps track of the queries in the background."""

import os
import sys
from codecs import iterdecode
from collections.abc import Iterator
from contextlib import suppress
from itertools import count

from tailrace.cli.prompt.backend import Backend
from tailrace.cli.prompt.entries import Words, split
from tailrace.cli.prompt.views import View
from tailrace.cli.reports import remark
from tailrace.cli.scripts import read_script
from tailrace.connectors.file.chunks import BLOCK_BYTES, plain_text
from tailrace.model.errors import DataError, Script, Span, TailraceError, UsageError, suggest

HELP = """\
Enter runs the text once it ends with a semicolon. Tab completes, and Ctrl-R searches the history.
Ctrl-C stops the query or clears the text; at an empty prompt it stops the newest watched query.

  WATCH SELECT ... EMIT CHANGES;   Show a push query's rows while you go on typing
  UNWATCH [NUMBER];                Stop one watched query, or all
  RUN SCRIPT 'FILE.sql';           Run a file of this machine
  SHOW STREAMS;                    Also TABLES, TOPICS, QUERIES, FUNCTIONS, PROPERTIES, VARIABLES
  DESCRIBE NAME;                   Also DESCRIBE FUNCTION NAME;
  EXIT                             Also Ctrl-D"""


class Session:
    """One run of the shell. It handles WATCH, RUN SCRIPT and EXIT; SQL goes to its backend."""

    def __init__(self, backend: Backend, *, as_table: bool) -> None:
        self.backend = backend
        self.has_exited = False
        self._as_table = as_table
        self._watched: dict[int, View] = {}
        self._numbers = count(1)
        self._open_scripts: list[str] = []

    def view(self) -> View:
        return View(as_table=self._as_table)

    def run(self, script: Script, lines_before: int = 0) -> None:
        """Run statements up to the first that fails. The last needs no semicolon."""
        finished, rest = split(script.text)
        for words in filter(None, [*finished, rest]):
            if self.has_exited:
                return
            try:
                self._run(script, words)
            except TailraceError as error:
                if lines_before and (span := error.span) and span.script is script:
                    whole = Script(script.name, "\n" * lines_before + script.text)
                    error.span = _moved(span, whole, lines_before)
                raise

    def run_pipe(self) -> None:
        """Run each statement of standard input as it arrives."""
        pending, lines = "", 0
        for text in _standard_input():
            pending += text
            if ";" in text and (finished := split(pending)[0]):
                end = finished[-1][-1].end()
                self.run(Script("stdin", pending[:end]), lines)
                lines += pending.count("\n", 0, end)
                # What has run of the line in progress still counts for columns.
                pending = " " * (end - pending.rfind("\n", 0, end) - 1) + pending[end:]
            if self.has_exited:
                return
        self.run(Script("stdin", pending), lines)
        for view in self._watched.values():
            if self.backend.is_shared and not self.has_exited:
                _wait_for(view)

    def stop_newest(self) -> None:
        for view in [each for each in self._watched.values() if not each.ended.is_set()][-1:]:
            view.stop()

    def close(self) -> None:
        for view in list(self._watched.values()):
            with suppress(BrokenPipeError):
                view.stop()

    def _run(self, script: Script, words: Words) -> None:
        match [word[0].upper() for word in words[:4] if word[0] != ";"]:
            case ["EXIT" | "QUIT"]:
                self.has_exited = True
            case ["HELP"]:
                remark(HELP)
            case ["RUN", "SCRIPT", _] if words[2].lastgroup == "string":
                self._run_file(words[2][0][1:-1].replace("''", "'"))
            case ["UNWATCH", *numbers]:
                self._unwatch(numbers)
            case ["WATCH", "SELECT" | "WITH" | "PRINT", *_]:
                self._execute(Span(script, words[1].start(), words[-1].end()), is_watched=True)
            case ["WATCH", *_]:
                span = Span(script, *words[0].span())
                raise UsageError("WATCH needs a SELECT or PRINT after it.", span=span)
            case _:
                # With an embedded engine only this shell can insert, so a push query runs in the
                # background. In the foreground it would wait for ever.
                span = Span(script, words[0].start(), words[-1].end())
                self._execute(span, is_watched=not self.backend.is_shared)

    def _execute(self, span: Span, *, is_watched: bool) -> None:
        statement, view = Script(span.script.name, span.text), self.view()

        def on_push() -> None:
            if is_watched:
                view.number = next(self._numbers)
                self._watched[view.number] = view
                view.say(f"[{view.number}] Watching. Rows show as they come; Ctrl-C stops them.")
            else:
                view.say("Waiting for rows. Ctrl-C stops the query.")

        view.on_push = on_push
        try:
            self.backend.execute(statement, view)
            if view.has_begun and view.number is None:
                _wait_for(view)
        except KeyboardInterrupt:
            view.stop()
            raise
        except TailraceError as error:
            if error.span and error.span.script is statement:
                error.span = _moved(error.span, span.script, span.start)
            raise

    def _unwatch(self, numbers: list[str]) -> None:
        views = {str(n): view for n, view in self._watched.items() if not view.ended.is_set()}
        for number in numbers or list(views):
            if number not in views:
                fix = suggest(number, views, "watched queries")
                raise UsageError(f"No query {number} is being watched.", fix=fix)
            views[number].stop()

    def _run_file(self, path: str) -> None:
        script = read_script(os.path.expanduser(path))
        if (real_path := os.path.realpath(script.name)) in self._open_scripts:
            raise UsageError(f"{path} runs itself.", fix="Remove that RUN SCRIPT.")
        self._open_scripts.append(real_path)
        try:
            self.run(script)
        finally:
            self._open_scripts.pop()


def _wait_for(view: View) -> None:
    while not view.ended.wait(0.2):  # On Windows, Ctrl-C does not break a wait without an end.
        pass
    if view.error and view.number:
        raise DataError(f"Watched query {view.number} has failed.")
    if view.error:
        raise view.error


def _moved(span: Span, script: Script, offset: int) -> Span:
    return Span(script, span.start + offset, span.end + offset)


def _standard_input() -> Iterator[str]:
    chunks, _ = plain_text(iter(lambda: os.read(sys.stdin.fileno(), BLOCK_BYTES), b""))
    try:
        yield from iterdecode(chunks, "utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("Standard input is not UTF-8 text.", fix="Save it as UTF-8.") from None
