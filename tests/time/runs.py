"""Writes readings to files, and calls `tailrace run` on them in this process."""

import gc
import json
from datetime import UTC, datetime
from typing import NamedTuple

from tailrace.cli.main import main
from tests.time.cases import rounded


class Run(NamedTuple):
    output: str
    log: str

    @property
    def rows(self):
        return [rounded(json.loads(line)) for line in self.output.splitlines()]

    @property
    def skips(self):
        return [json.loads(line) for line in self.log.splitlines()]


def run(folder, script, inputs, *options):
    script_path, output, log = folder / "script.sql", folder / "out.jsonl", folder / "log.jsonl"
    script_path.write_text(script)
    arguments = ["run", script_path, "--output", output, "--log", log, *options]
    try:
        assert main([*map(str, arguments), *(f"--input={each}" for each in inputs)]) == 0
    finally:
        gc.enable()
    return Run(output.read_text(), log.read_text())


def write(path, rows):
    """Write JSON Lines or CSV, by the path's ending. A row that is text is written as it is."""
    if path.suffix == ".csv":
        header = next(row for row in rows if isinstance(row, dict))
        lines = [",".join(header), *map(csv_line, rows)]
    else:
        lines = [row if isinstance(row, str) else json.dumps(row) for row in rows]
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def csv_line(row):
    if isinstance(row, str):
        return row
    return ",".join("" if value is None else str(value) for value in row.values())


def with_iso_times(rows):
    return [row | {"ts": row["ts"] and iso(row["ts"])} for row in rows]


def iso(time_ms):
    return datetime.fromtimestamp(time_ms / 1000, UTC).isoformat(timespec="milliseconds")


def with_broken_lines(random, rows):
    return [row if random.random() < 0.99 else "{dev: 1, 2, 3, 4, 5" for row in rows]
