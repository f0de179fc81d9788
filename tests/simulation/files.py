"""The ways of running a script with `tailrace run`, which reads a file for each declared source."""

import gc
import json
from contextlib import redirect_stderr
from io import StringIO
from random import Random
from unittest.mock import patch

from tailrace.cli.main import main


def workers(trial):
    """The files are made longer, so that a worker's state has the time to become the right one."""
    inputs, count = _inputs(trial, repeats=8), trial.steps[-1].random("workers").choice([2, 3])
    return _run(trial, inputs, "--workers=1"), _run(trial, inputs, f"--workers={count}")


def late_over_files(trial):
    """The queries are added in a second run, and read what the first has stored of the files."""
    trial = trial.with_same_records()
    inputs, script = _sorted(_inputs(trial)), trial.script
    expected = _run(trial, inputs, "--data=together")
    _run(trial._replace(script=script._replace(queries=())), inputs, "--data=late")
    return expected, _run(trial, inputs, "--data=late")


def lone_output(trial):
    """With one output, the generated code leaves out whatever the others would have read."""
    inputs, name = _sorted(_inputs(trial)), trial.script.targets[-1]
    label, expected = f"rows of {name}", _run(trial, inputs, "--workers=1")
    return {label: expected[label]}, _run(trial, inputs, "--workers=1", [name])


def shuffled_files(trial):
    """The promise is: "Over files, the order of rows does not matter to anything that goes by
    event time, unless the script wrote a grace period. Rows with equal times keep their order."

    So the script loses its grace periods, and its aggregates go by time and not by offset.
    """
    script = trial.script.rewritten(r",? GRACE PERIOD \d+ SECONDS( IDLE TIMEOUT \d+ SECONDS)?", "")
    trial = trial._replace(script=script.rewritten("_BY_OFFSET", "_BY_TIME"))
    inputs = _sorted(_inputs(trial))
    # A table's changes go by arrival, unless a stream looks up the version of its own time.
    by_time = {name for query in script.queries if query.shape == "stream" for name in query.reads}
    by_time &= {source.target for source in script.sources if "timestamp=" in source.head}
    salt = trial.steps[-1].salt
    shuffled = {
        name: sorted(rows, key=lambda row: Random(f"{salt} {row['ts']}").random())
        for name, rows in inputs.items()
        if name in by_time
    }
    one, other = ("--data=sorted", "--data=shuffled") if salt % 3 == 0 else ["--workers=1"] * 2
    expected, got = _run(trial, inputs, one), _run(trial, inputs | shuffled, other)
    return _in_any_order(script, expected), _in_any_order(script, got)


WAYS = [workers, late_over_files, lone_output, shuffled_files]


def _in_any_order(script, results):
    """A filter passes rows on as they come. Of a table, only the final rows go by event time."""
    settled = {}
    for name in script.targets:
        rows = results[f"rows of {name}"]
        if script.shapes[name] != "stream":
            last = {(row["K"], row.get("WINDOWSTART"), row.get("WINDOWEND")): row for row in rows}
            rows = [row for row in last.values() if "$deleted" not in row]
        settled[f"sorted rows of {name}"] = sorted(rows, key=repr)
    return settled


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
    """Put the rows in time order. Those with no time have no place in it."""
    dated = {name: [row for row in rows if row["ts"]] for name, rows in inputs.items()}
    return {name: sorted(rows, key=lambda row: row["ts"]) for name, rows in dated.items()}


def _run(trial, inputs, option, names=None):
    """Return the rows that are written to some of the queries' targets, or to all."""
    script, folder, names = trial.script, trial.folder, names or trial.script.targets
    outputs = folder / option.lstrip("-")
    outputs.mkdir(exist_ok=True)
    (folder / "script.sql").write_text(script.sql)
    trial.calls.append(f"script.sql: {script.sql!r}")
    arguments = ["run", str(folder / "script.sql"), option.replace("data=", f"data={folder}/")]
    for name, rows in inputs.items():
        # The command fails for a file of which no record can be used.
        if any(row["k"] and row["ts"] for row in rows):
            (folder / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
            arguments.append(f"--input={name}={folder / name}.jsonl")
            trial.calls.append(f"{name}.jsonl: {rows}")
    arguments += [f"--output={name}={outputs / name}.jsonl" for name in names]
    trial.calls.append(f"tailrace {' '.join(arguments).replace(f'{folder}/', '')}")
    with redirect_stderr(messages := StringIO()), _garbage_collected():
        status = main(arguments)
    assert status == 0 or "could be used" in messages.getvalue(), messages.getvalue()
    texts = {name: (outputs / f"{name}.jsonl").read_text() for name in names}
    return {f"rows of {n}": list(map(json.loads, text.splitlines())) for n, text in texts.items()}


def _garbage_collected():
    """The command expects its process to end soon, and so turns the garbage collector down."""
    names = ["disable", "freeze", "set_threshold"]
    return patch.multiple(gc, **dict.fromkeys(names, lambda *arguments: None))
