"""The ways of running a script with `tailrace run`, which reads a file for each declared source."""

import gc
import json
from contextlib import redirect_stderr
from io import StringIO

from tailrace.cli.main import main
from tests.simulation.scripts import sql_of


def workers(trial):
    """The files are made longer, so that a worker's state has the time to become the right one."""
    inputs, count = _inputs(trial, repeats=8), trial.steps[-1].random("workers").choice([2, 3])
    return _run(trial, inputs, "--workers=1"), _run(trial, inputs, f"--workers={count}")


def late_over_files(trial):
    """The queries are added in a second run, and read what the first has stored of the files."""
    inputs, script = _sorted(_inputs(trial)), trial.script
    expected = _run(trial, inputs, "--data=together")
    _run(trial._replace(script=script._replace(queries=())), inputs, "--data=late")
    return expected, _run(trial, inputs, "--data=late")


WAYS = [workers, late_over_files]


def _inputs(trial, repeats=1):
    """Return each source's rows. A stream with no TIMESTAMP gets none: they go by the clock."""
    span_ms = sum(step.wait_ms for step in trial.steps[:-1]) + 1000
    sources = trial.script.sources
    inputs = {s.target: [] for s in sources if s.shape == "table" or "timestamp=" in s.head}
    for repeat in range(repeats):
        for step in trial.steps:
            if step.action in inputs:
                inputs[step.action].append(dict(step.later(repeat * span_ms).row))
    return inputs


def _sorted(inputs):
    return {name: sorted(rows, key=lambda row: row["ts"] or 0) for name, rows in inputs.items()}


def _run(trial, inputs, option):
    """Return the rows that each query has written."""
    script, folder = trial.script, trial.folder
    outputs = folder / option.lstrip("-")
    outputs.mkdir(exist_ok=True)
    (folder / "script.sql").write_text(sql_of(script.sources + script.queries))
    arguments = ["run", str(folder / "script.sql"), option.replace("data=", f"data={folder}/")]
    for name, rows in inputs.items():
        # The command fails for a file of which no record can be used.
        if any(row["k"] and row["ts"] for row in rows):
            (folder / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
            arguments.append(f"--input={name}={folder / name}.jsonl")
            trial.calls.append(f"{name}.jsonl: {rows}")
    arguments += [f"--output={name}={outputs / name}.jsonl" for name in script.targets]
    trial.calls.append(f"tailrace {' '.join(arguments).replace(f'{folder}/', '')}")
    try:
        with redirect_stderr(messages := StringIO()):
            status = main(arguments)
    finally:
        gc.unfreeze()  # The command expects its process to end.
        gc.enable()
    assert status == 0 or "could be used" in messages.getvalue(), messages.getvalue()
    texts = {name: (outputs / f"{name}.jsonl").read_text() for name in script.targets}
    return {f"rows of {n}": list(map(json.loads, text.splitlines())) for n, text in texts.items()}
