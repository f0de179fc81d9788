"""Runs the examples of each page that holds `MARK`, from top to bottom, in a folder of its own.

- A fence with `title="NAME"` is written to the file NAME.
- In a `console` fence, each `$ ` line is run by the shell, and must print the lines below it.
  `...` stands for any text.
- A `pycon` fence is a doctest, and sees the names of those before it.
"""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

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


def run_commands(text):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    for command, expected in COMMAND.findall(text):
        printed = subprocess.run(
            command,
            shell=True,
            env={**os.environ, "PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        ).stdout
        matches = doctest.OutputChecker().check_output(expected, printed, LENIENCY)
        assert matches, f"$ {command}\n{printed}"


def run_python(text, names, page):
    example = doctest.DocTestParser().get_doctest(text, names, page, page, 0)
    runner = doctest.DocTestRunner(verbose=False, optionflags=LENIENCY)
    assert runner.run(example, clear_globs=False).failed == 0
    names.update(example.globs)


@pytest.mark.parametrize("page", PAGES)
def test_examples_print_what_the_page_says(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fences, names = FENCE.findall(PAGES[page]), {"__name__": "__main__"}
    assert {"console", "pycon"} & {language for language, _, _ in fences}
    for language, title, text in fences:
        if title:
            Path(title).write_text(text)
        elif language == "console":
            run_commands(text)
        elif language == "pycon":
            run_python(text, names, page)
