"""The shell on a real terminal, and through pipes; embedded, and against a real server."""

import fcntl
import json
import os
import pty
import select
import stat
import struct
import subprocess
import sys
import termios
import time
from contextlib import ExitStack, suppress

import pytest
from servers.process import program, wait_until

pytestmark = pytest.mark.slow

pyte = pytest.importorskip("pyte")

STREAM = (
    "CREATE STREAM readings (device STRING KEY, watts INT, `Flow rate` DOUBLE)"
    " WITH (kafka_topic='readings', value_format='JSON');"
)
PEAKS = "CREATE TABLE peaks AS SELECT device, MAX(watts) AS peak FROM readings GROUP BY device;"
PUSH = "SELECT device, watts FROM readings EMIT CHANGES;"
CTRL_C, CTRL_D, UP = "\x03", "\x04", "\x1b[A"
ROWS, COLUMNS = 200, 160


def insert(device, watts):
    return f"INSERT INTO readings (device, watts) VALUES ('{device}', {watts});"


class Terminal:
    """A shell whose controlling terminal is ours, and the screen as a person would see it."""

    def __init__(self, folder, *arguments):
        self.raw = b""
        self.screen = pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self.screen)
        self._pty, device = pty.openpty()
        self.screen.write_process_input = self.press
        fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        start = "import fcntl, signal, termios, runpy; fcntl.ioctl(0, termios.TIOCSCTTY, 0);"
        # Tests that run as a background job inherit an ignored SIGINT.
        start += "signal.signal(signal.SIGINT, signal.default_int_handler);"
        start += "runpy.run_module('tailrace', run_name='__main__')"
        self.process = subprocess.Popen(
            [sys.executable, "-c", start, "shell", *map(str, arguments)],
            **dict.fromkeys(("stdin", "stdout", "stderr"), device),
            cwd=folder,
            env={**os.environ, "TERM": "xterm", "XDG_STATE_HOME": str(folder)},
            start_new_session=True,
        )
        os.close(device)

    @property
    def text(self):
        return "\n".join(map(str.rstrip, self.screen.display)).rstrip()

    def press(self, keys):
        os.write(self._pty, keys.encode())

    def until(self, holds):
        deadline = time.monotonic() + 60
        while not holds(text := self.text):
            assert time.monotonic() < deadline and self.process.poll() is None, text
            if select.select([self._pty], [], [], 0.2)[0]:
                with suppress(OSError):
                    self.raw += (data := os.read(self._pty, 65536))
                    self._stream.feed(data)

    def sees(self, wanted):
        self.until(lambda text: wanted in text)

    def ready(self, after=0):
        self.until(lambda text: text.endswith("\ntailrace>") and text.count("tailrace>") > after)

    def run(self, *entries):
        for entry in entries:
            prompts = self.text.count("tailrace>")
            self.press(f"{entry}\r")
            self.ready(prompts)

    def leave(self, keys=CTRL_D):
        self.press(keys)
        with suppress(OSError):  # EIO is its end.
            while select.select([self._pty], [], [], 60)[0] and os.read(self._pty, 65536):
                pass
        return self.process.wait(60)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._pty)


@pytest.fixture
def open_shell(tmp_path):
    def start(*arguments):
        stack.callback((terminal := Terminal(tmp_path, *arguments)).close)
        terminal.ready()
        return terminal

    with ExitStack() as stack:
        yield start


@pytest.fixture(params=["memory", "folder", "server"])
def place(request):
    if request.param == "server":
        return request.getfixturevalue("server").url
    return "--data data" if request.param == "folder" else ""


def test_a_session_on_a_terminal(open_shell, place):
    shell = open_shell(*place.split())
    shell.run(STREAM, PEAKS, "DEFINE top = '80';")
    shell.press("INSERT INTO readings (device, watts) -- not yet;\rVALUES ('a;\r")
    shell.until(lambda text: text.count("...>") == 2)
    shell.run("b', ${top});", "SELECT * FROM peaks;")
    assert "a;\\nb  |   80\n1 row." in shell.text

    shell.run("SHOW TABLES; SELECT\r  wats FROM readings EMIT CHANGES;")
    assert "PEAKS | PEAKS" in shell.text
    assert "input:2:3: Stream READINGS has no column WATS." in shell.text
    assert "\n    wats FROM readings EMIT CHANGES;\n    ^^^^\nDid you mean WATTS?" in shell.text

    shell.run(f"WATCH {PUSH}", insert("press", 71))
    shell.sees("[1] press  |    71")
    shell.press(CTRL_C)
    shell.sees("[1] Ended after 1 row.")
    shell.ready()
    shell.run(insert("lathe", 72))
    assert "[1] lathe" not in shell.text
    assert shell.leave() == 0


def test_tab_completes_keywords_functions_sources_and_columns(open_shell, place):
    shell = open_shell(*place.split())
    shell.run(STREAM)
    for typed, whole in [
        ("sele", "select"),
        (" LATEST_BY_O", " LATEST_BY_OFFSET"),
        ("(watts) from rea", "from readings"),
        (" where flow", "where `Flow rate`"),
    ]:
        shell.press(f"{typed}\t")
        shell.sees(whole)


def test_text_is_coloured_by_the_lexer(open_shell):
    shell = open_shell()
    shell.press("SELECT 'from' x 12 #")
    shell.sees("12 #")
    line = shell.screen.buffer[shell.screen.cursor.y]
    colours = [line[len("tailrace> ") + at].fg for at in (0, 9, 14, 16, 19)]
    assert colours == ["blue", "green", "default", "cyan", "red"]


def test_history_is_private_and_outlives_the_shell(open_shell, tmp_path):
    first = open_shell()
    first.run("SHOW\rTYPES;")
    assert first.leave("exit\r") == 0
    assert stat.S_IMODE((tmp_path / "tailrace" / "history").stat().st_mode) == 0o600
    second = open_shell()
    second.until(lambda text: "SHOW\n     ...> TYPES;" in text or second.press(UP))


def test_ctrl_c_stops_a_live_table_and_not_the_shell(open_shell, server):
    server.ksql(STREAM)
    shell = open_shell(server.url)
    shell.press(f"{PUSH}\r")
    shell.sees("Waiting for rows")
    server.insert("readings", [{"device": "\x1b]0;owned\x07\x9b2J", "watts": 1}])
    shell.sees("\\x1b]0;owned\\x07\\x9b2J |     1")
    shell.press(CTRL_C)
    shell.sees("Ended after 1 row.")
    shell.ready()
    assert shell.screen.title == "" and "\x9b".encode() not in shell.raw
    wait_until(lambda: server.ksql("SHOW QUERIES;")[0]["queries"] == [])
    shell.run("SHOW STREAMS;")
    server.kill()
    shell.run("SHOW STREAMS;")
    assert "Check that the server is running" in shell.text
    assert shell.leave() == 0


def test_ctrl_c_stops_a_long_embedded_query_and_keeps_the_state(open_shell, tmp_path):
    import tailrace

    with tailrace.connect(tmp_path / "data") as db:
        db.execute(STREAM + PEAKS)
        db.insert("readings", ({"device": "press", "watts": n} for n in range(100_000)))
    shell = open_shell("--data", "data")
    shell.press("SELECT device, watts FROM readings;\r")
    shell.until(lambda text: b"press" in shell.raw)
    # Drawing so many rows would take long, and the terminal is full until they are taken.
    shell.press(CTRL_C)
    shown = b""
    while b" rows." not in shown:
        shown += os.read(shell._pty, 65536)
    assert b"100,000 rows." not in shown
    shell.screen.reset()
    shell.press("SELECT * FROM peaks;\r")
    shell.sees("press  | 99999")


def test_piped_statements_give_the_same_rows_everywhere(folder, place):
    script = """
        CREATE STREAM s (k STRING KEY, at TIMESTAMP, d DECIMAL(4, 2), x STRUCT<b BYTES, y DATE>)
          WITH (kafka_topic='s', value_format='JSON');
        CREATE TABLE t AS SELECT k, COUNT(*) AS n FROM s GROUP BY k HAVING COUNT(*) < 2;
        WATCH SELECT * FROM s EMIT CHANGES LIMIT 1;
        INSERT INTO s VALUES ('a;\x9b', '2026-03-02T10:00:00', ${d},
          STRUCT(b := TO_BYTES('a', 'utf8'), y := CAST('1970-01-03' AS DATE)))"""
    done = folder.call(f"shell {place} --define d=1.5", stdin=script)
    assert done.stdout == '{"K":"a;\\u009b","AT":1772445600000,"D":1.50,"X":{"B":"YQ==","Y":2}}\n'


def test_pull_query_says_how_many_records_it_skipped(folder, place):
    script = STREAM + "CREATE TABLE t AS SELECT device, MAX(watts) w FROM readings GROUP BY device;"
    script += "".join(insert(device, "NULL") for device in "abcde")
    script += "SELECT w, COUNT(*) FROM t GROUP BY w;"
    assert "The query skipped 5 records." in folder.call(f"shell {place}", stdin=script).stderr


def test_set_lasts_and_deletions_are_marked(folder, server):
    server.ksql(STREAM + PEAKS.replace(";", " HAVING MAX(watts) < 9;"))
    server.ksql(insert("a", 1) + insert("a", 9))
    script = "SET 'auto.offset.reset'='earliest';\nSELECT watts FROM readings EMIT CHANGES LIMIT 1;"
    script += "PRINT readings FROM BEGINNING LIMIT 1; UNSET 'auto.offset.reset';"
    script += f"WATCH SELECT * FROM peaks EMIT CHANGES LIMIT 2; {insert('b', 1)} {insert('b', 9)}"
    first, printed, *rest = folder.call(f"shell {server.url}", stdin=script).stdout.splitlines()
    assert json.loads(first) == {"WATTS": 1} and "key: a" in printed
    assert rest == ['{"DEVICE":"b","PEAK":1}', '{"DEVICE":"b","$deleted":true}']


def test_a_pipe_stops_at_its_first_error(folder, place):
    script = f"{STREAM}\n\nDESCRIBE readings; DESCRIBE redings;\nSHOW STREAMS;"
    done = folder.call(f"shell {place}", status=2, stdin=script)
    assert done.stderr.startswith("stdin:3:29: ") and "Did you mean READINGS?" in done.stderr
    assert [json.loads(line)["FIELD"] for line in done.stdout.splitlines()][-1] == "Flow rate"


def test_scripts_and_functions_start_a_folder_again_and_again(folder):
    folder.write("f.py", "def twice(n: int) -> int:\n    return 2 * n\n")
    folder.write("start.sql", STREAM + insert("a", 4))
    folder.write("ask.sql", "SELECT TWICE(watts) AS w FROM readings;")
    for _ in range(2):
        done = folder.call(
            "shell start.sql --data d --functions f.py", stdin="RUN SCRIPT 'ask.sql';"
        )
        assert done.stdout == '{"W":8}\n'


def test_credentials_and_a_ca_file(folder, start_server):
    cert, key, login = (folder.path / name for name in ("cert.pem", "key.pem", "login"))
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", cert]
    subprocess.run(command, check=True, capture_output=True)
    folder.write("login", "ann:sécret\nsome-token\n")
    folder.write("token", "some-token\n")
    url = start_server("--tls-cert", cert, "--tls-key", key, "--credentials", login).url
    assert "--ca-file" in folder.call(f"shell {url}", status=1).stderr
    assert "--credentials" in folder.call(f"shell {url} --ca-file cert.pem", status=1).stderr
    script = f"{STREAM.replace('STREAM', 'STREAM IF NOT EXISTS')} WATCH {PUSH} UNWATCH 1;"
    for name in ("login", "token"):
        arguments = f"shell {url} --ca-file cert.pem --credentials {name}"
        assert (
            "KSQL_PROCESSING_LOG" in folder.call(arguments, stdin=f"{script} SHOW STREAMS;").stdout
        )


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        ("", "UNWATCH 4;", "No query 4"),
        ("", "WATCH SHOW STREAMS;", "WATCH needs"),
        ("", "SELECT 'a;", "never closed"),
        ("", "SELECT \x1b[2J;", "SELECT \\x1b[2J"),
        ("loop.sql", "", "runs itself"),
        ("--ca-file x", "", "for a server"),
    ],
)
def test_wrong_use_names_its_cause(folder, arguments, stdin, cause):
    folder.write("loop.sql", "RUN SCRIPT 'loop.sql';")
    assert cause in folder.call(f"shell {arguments}", status=2, stdin=stdin).stderr


def test_password_in_a_url_is_refused_and_not_repeated(folder, server):
    refusal = folder.call(f"shell {server.url.replace('//', '//ann:secret@')}", status=2).stderr
    assert "--credentials" in refusal and "secret" not in refusal


def test_stored_query_starts_with_its_function_and_can_be_dropped_without(folder):
    folder.write("f.py", "def twice(v: int) -> int:\n    return 2 * v\n")
    script = """CREATE STREAM r (v INT) WITH (kafka_topic='r', value_format='JSON');
        CREATE STREAM o AS SELECT twice(v) FROM r;"""
    command, listing = "shell --data data", "SHOW QUERIES;"
    folder.call(f"{command} --functions f.py", stdin=script)
    assert "RUNNING" in folder.call(f"{command} --functions f.py", stdin=listing).stdout
    assert "TERMINATE CSAS_O_0" in folder.call(command, stdin=listing, status=2).stderr
    assert folder.call(command, stdin=f"DROP STREAM o; {listing}").stdout == ""
