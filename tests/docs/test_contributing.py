"""The changes that CONTRIBUTING.md shows still apply, and do what it says."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FENCE = re.compile(r'^```(\w+) title="([^"]+)"\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def apply(diff, path):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
    text = path.read_text() if path.exists() else ""
    assert text.count(old) == 1, f"CONTRIBUTING.md does not fit {path.name}:\n{old}"
    path.write_text(text.replace(old, new))


@pytest.mark.slow
def test_added_function_and_operator_pass_their_sql_test(tmp_path):
    shutil.copytree(ROOT / "src", tmp_path / "src")
    for language, name, text in FENCE.findall((ROOT / "CONTRIBUTING.md").read_text()):
        if language == "diff":
            apply(text, tmp_path / name)
        else:
            (tmp_path / name).write_text(text)
    done = subprocess.run(
        [sys.executable, "-m", "tailrace", "test", "arrivals.sql"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "src")},
        capture_output=True,
        text=True,
    )
    assert "1 passed, 0 failed" in done.stdout, done.stdout + done.stderr
