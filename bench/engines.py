"""The command that runs a workload on each engine."""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import environments
from bench.workloads import QUERIES, Workload

PROGRAMS = Path(__file__).parent / "programs"
TOPICS = tomllib.loads((QUERIES / "topics.toml").read_text())
WATERMARK_LAG_MS = 10_000

Command = list[str | Path]


@dataclass(frozen=True)
class Engines:
    data: Path
    workers: int | None = None
    programs: Callable[[str], Path | None] = environments.programs

    def command(self, engine: str, workload: Workload, output: Path) -> Command | None:
        """Return the command that writes the answer to `output`, if the engine can be installed."""
        folder = self.programs(engine)
        if folder is None:
            return None
        build = {"tailrace": self._tailrace, "duckdb": self._duckdb, "pyclink": self._pyclink}
        program, *arguments = build[engine](workload, output)
        return [folder / program, *arguments]

    def _tailrace(self, workload: Workload, output: Path) -> Command:
        inputs = [f"{topic}={self.data / name}" for topic, name in workload.inputs.items()]
        if workload.batch_rows:
            rows = str(workload.batch_rows)
            return ["python", PROGRAMS / "insert.py", workload.script, *inputs, rows, output]
        options = [f"--input={binding}" for binding in inputs]
        options += [f"--workers={self.workers}"] if self.workers else []
        sources = [QUERIES / workload.sources] if workload.sources else []
        return ["tailrace", "run", *sources, workload.script, *options, f"--output={output}"]

    def _duckdb(self, workload: Workload, output: Path) -> Command:
        statements = [f"SET preserve_insertion_order = {workload.by_arrival}"]
        for topic, name in workload.inputs.items():
            path, columns = _quoted(self.data / name), TOPICS[topic]["duckdb"]
            reader = (
                f"read_csv({path}, header = true, auto_detect = false"
                if name.endswith(".csv")
                else f"read_json({path}, format = 'newline_delimited'"
            )
            statements.append(f"CREATE VIEW {topic} AS FROM {reader}, columns = {{{columns}}})")
        statements.append(f"COPY ({workload.duckdb}) TO {_quoted(output)} (FORMAT json)")
        return ["python", PROGRAMS / "on_duckdb.py", *statements]

    def _pyclink(self, workload: Workload, output: Path) -> Command:
        tables = [
            _pyclink_table(topic, self.data / name, **TOPICS[topic]["pyclink"])
            for topic, name in workload.inputs.items()
        ]
        tables.append(_pyclink_table("results", output, workload.pyclink_columns))
        insert = f"INSERT INTO results {workload.pyclink}"
        return ["python", PROGRAMS / "on_pyclink.py", *tables, insert]


def _pyclink_table(name: str, path: Path, columns: str | None, time: str | None = None) -> str:
    options = f"connector='file', format='json', path={_quoted(path)}"
    if time:
        options += f", event_time_column='{time}', watermark_lag_ms='{WATERMARK_LAG_MS}'"
    return f"CREATE TABLE {name} ({columns}) WITH ({options})"


def _quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"
