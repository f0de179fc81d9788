"""Pipes and terminals."""

import json
import signal

import pytest

READINGS = """
CREATE STREAM readings (dev STRING, ts BIGINT)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');
"""
COPY = READINGS + "SELECT dev, ts FROM readings EMIT CHANGES"
PATIENCE_SECONDS = 120


def counts(options=""):
    return f"""{READINGS} SELECT WINDOWSTART AS start, COUNT(*) AS n FROM readings
        WINDOW TUMBLING (SIZE 1 SECOND {options}) GROUP BY dev EMIT FINAL;"""


def send(process, *times):
    process.stdin.write(b"".join(b'{"dev": "a", "ts": %d}\n' % each for each in times))


def test_window_is_written_once_it_closes_and_the_end_closes_the_rest(folder):
    process = folder.start(counts(), "--input -")
    send(process, 0, 1, 1000)
    assert folder.next_row(process) == {"START": 0, "N": 2}
    send(process, 2)  # Live input has ksqlDB's grace, which under EMIT FINAL is none.
    process.stdin.close()
    assert folder.next_row(process) == {"START": 1000, "N": 1}
    assert b"1 late" in process.stderr.read()
    assert process.wait(PATIENCE_SECONDS) == 0


def test_idle_timeout_closes_a_window_while_the_pipe_is_quiet(folder):
    process = folder.start(counts(", IDLE TIMEOUT 100 MILLISECONDS"), "--input -")
    send(process, 990)
    assert folder.next_row(process) == {"START": 0, "N": 1}


def test_csv_trickles_in_too(folder):
    process = folder.start(COPY, "--input -")
    process.stdin.write(b"dev,ts\na,1\n")
    assert folder.next_row(process) == {"DEV": "a", "TS": 1}


def test_limit_ends_a_run_whose_input_stays_open(folder):
    process = folder.start(f"{COPY} LIMIT 1", "--input -")
    send(process, 1, 2)
    assert process.wait(PATIENCE_SECONDS) == 0
    assert json.loads(process.stdout.read()) == {"DEV": "a", "TS": 1}


def test_interrupt_ends_a_run_quietly(folder):
    process = folder.start(COPY, "--input -")
    send(process, 1)
    folder.next_row(process)
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE_SECONDS) == 130
    assert process.stderr.read() == b""


def test_reader_that_has_seen_enough_ends_a_run_quietly(folder):
    folder.write("in.jsonl", [{"dev": "a", "ts": n} for n in range(50_000)])
    process = folder.start(COPY, "--input in.jsonl")
    folder.next_row(process)
    process.stdout.close()
    assert process.wait(PATIENCE_SECONDS) == 0
    assert process.stderr.read() == b""


def test_terminal_gets_a_table_that_data_cannot_drive(folder):
    folder.write("in.jsonl", [{"dev": "\x1b[2J", "ts": 1}])
    heading, _, row = folder.on_terminal(COPY, "--input in.jsonl", "stdout").splitlines()
    assert heading.split() == ["DEV", "|", "TS"]
    assert row.split() == [r"\x1b[2J", "|", "1"]


@pytest.mark.slow
def test_long_run_shows_progress_on_a_terminal_only(folder):
    folder.write("in.jsonl", [{"dev": "a", "ts": 1}])
    slow = "import time\ndef slow(n: int) -> int:\n    time.sleep(1.1)\n    return n\n"
    folder.write("slow.py", slow)
    script = READINGS + "SELECT slow(ts) AS ts FROM readings EMIT CHANGES;"
    arguments = "--input in.jsonl --functions slow.py"
    assert "Reading" in folder.on_terminal(script, arguments, "stderr")
    assert folder.run(script, arguments).stderr == ""
