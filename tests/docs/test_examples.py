"""Runs the examples of each page that holds `MARK`, from top to bottom, in a folder of its own.

- A fence with `title="NAME"` is written to the file NAME.
- In a `console` fence, each `$ ` line is run by the shell, and must print the lines below it.
  `...` stands for any text.
- A command that prints `LISTENING` is a server. It runs until the page starts another or ends, on a
  free port that takes the place of 8088 in later commands. Later commands wait for all its lines.
- A `pycon` fence is a doctest, and sees the names of those before it.
"""

import doctest
import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from servers.process import Server, free_port, program, wait_until

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
MARK = "<!-- The examples on this page are run by tests/docs. -->"
PAGES = {
    path.name: text
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
    if MARK in (text := path.read_text())
}
FENCE = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
LENIENCY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
LISTENING = "tailrace is listening on"


def matches(expected, printed):
    return doctest.OutputChecker().check_output(expected, printed, LENIENCY)


class Terminal(ExitStack):
    """Runs a page's commands, and holds the server that the page started last."""

    port = 8088

    def run(self, text):
        for command, expected in COMMAND.findall(text):
            if "curl " in command:
                program("curl")
            if LISTENING in expected:
                self._serve(command, expected)
            else:
                self._call(command.replace(":8088", f":{self.port}"), expected)

    def _call(self, command, expected):
        printed = subprocess.run(
            command,
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        ).stdout
        assert matches(expected, printed), f"$ {command}\n{printed}"

    def _serve(self, command, expected):
        self.close()
        self.port = free_port()
        words = [*shlex.split(command), "--port", str(self.port)]
        server = Server(words, self.port, Path(f"server-{self.port}.log")).start()
        self.callback(server.stop)
        wait_until(lambda: matches(expected.replace(":8088", f":{self.port}"), server.log()))


def run_python(text, names, page):
    example = doctest.DocTestParser().get_doctest(text, names, page, page, 0)
    runner = doctest.DocTestRunner(verbose=False, optionflags=LENIENCY)
    assert runner.run(example, clear_globs=False).failed == 0
    names.update(example.globs)


@pytest.mark.parametrize("page", PAGES)
def test_examples_print_what_the_page_says(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    fences, names = FENCE.findall(PAGES[page]), {"__name__": "__main__"}
    assert {"console", "pycon"} & {language for language, _, _ in fences}
    with Terminal() as terminal:
        for language, title, text in fences:
            if title:
                Path(title).write_text(text)
            elif language == "console":
                terminal.run(text)
            elif language == "pycon":
                run_python(text, names, page)
