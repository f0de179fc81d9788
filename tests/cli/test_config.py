"""`--config` holds all that the options do."""

from argparse import ArgumentParser
from importlib import import_module

import pytest

from tailrace.cli.config import file_or_table
from tailrace.cli.main import _parse, main
from tailrace.model.errors import UsageError

COMMANDS = ["serve", "watch", "factory up"]


@pytest.fixture
def parse(tmp_path):
    def parse(text, *more, command="serve"):
        (file := tmp_path / "tailrace.toml").write_text(text)
        return _parse([*command.split(), "--config", str(file), *more])[1]

    return parse


def actions_of(command):
    name, *rest = command.split()
    import_module(f"tailrace.cli.{name}").add_arguments(parser := ArgumentParser(add_help=False))
    parser = parser._actions[0].choices[rest[0]] if rest else parser
    return [each for each in parser._actions if each.dest not in ("help", "config")]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_has_a_key_that_does_the_same(parse, command):
    for action in actions_of(command):
        if action.nargs == 0:
            written, words = "true", []
        elif action.type in (None, file_or_table):
            words = [action.choices[-1] if action.choices else "/x"]
            written = f'"{words[0]}"'
        else:
            written, words = "987654321", ["987654321"]
        expected = vars(_parse([*command.split(), *action.option_strings, *words])[1])
        assert expected[action.dest] != action.default
        key = action.option_strings[0][2:] if action.option_strings else action.dest
        for spelling in (key, key.replace("-", "_")):
            options = vars(parse(f"{spelling} = {written}", command=command))
            assert options | {"config": None, "parse_again": expected["parse_again"]} == expected


def test_the_command_line_wins_even_with_a_default_value(parse):
    text = 'port = 1\nhost = "::1"\nallow-host = ["a", "b"]\nscripts = ["/a.sql"]\ndata = "/d"'
    options = parse(text, "b.sql", "--port", "8088", "--allow-host", "c", "--data", "here")
    assert (options.port, options.host, options.allow_host) == (8088, "::1", ["c"])
    assert (options.scripts, options.data) == (["b.sql"], "here")
    assert parse("port = 1", "--port", "0").port == 0


def test_paths_start_from_the_files_folder(parse, tmp_path):
    options = parse("""
        data = "data"
        scripts = "a.sql"
        functions = ["f.py", "/g.py"]
        output = ["out/", "t=sqlite:///plant.db?table=t", "-", "t=s3://bucket/a/"]
        define = {name = "a.sql", limit = 3}
        [input]
        a = ["logs/*.csv", "mqtts://broker/a/#?ca_file=ca.pem&client_id=x"]
    """)
    assert (options.data, options.scripts) == (f"{tmp_path}/data", [f"{tmp_path}/a.sql"])
    assert options.functions == [f"{tmp_path}/f.py", "/g.py"]
    assert options.define == ["name=a.sql", "limit=3"]
    assert options.input == [
        f"a={tmp_path}/logs/*.csv",
        f"a=mqtts://broker/a/#?ca_file={tmp_path}/ca.pem&client_id=x",
    ]
    sqlite = f"t=sqlite:///{tmp_path}/plant.db?table=t"
    assert options.output == [f"{tmp_path}/out/", sqlite, "-", "t=s3://bucket/a/"]


def test_watch_takes_its_sources_and_scripts_under_their_own_names(parse, tmp_path):
    options = parse('sources = ["mqtt://broker/#", "a.csv"]\nscripts = ["a.sql"]', command="watch")
    assert options.scripts == ["mqtt://broker/#", f"{tmp_path}/a.csv", f"{tmp_path}/a.sql"]


def test_secrets_come_from_the_environment(parse, monkeypatch):
    for name, value in {"WORD": "p/a@ss", "HOOK": "https://h/x?a=b", "PORT": "9"}.items():
        monkeypatch.setenv(name, value)
    text = """
        port = "${PORT}"
        mqtt = "mqtt://ana:${WORD}@broker/plant"
        notify.oncall = "${HOOK}"
        define.text = "$${WORD} $WORD"
        settings.presign_shared_token = "${WORD}"
    """
    options = parse(text, command="factory up")
    assert (options.port, options.mqtt) == (9, "mqtt://ana:p%2Fa%40ss@broker/plant")
    assert (options.notify, options.define) == (["oncall=https://h/x?a=b"], ["text=${WORD} $WORD"])
    assert options.settings == {"presign_shared_token": "p/a@ss"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("prot = 1", "has no setting prot.\nDid you mean port?"),
        ("[server]\nport = 1", "has no setting server"),
        ('[input]\nmax-memory = "1GB"', "max-memory, which must stand above the first table"),
        ('config = "other.toml"', "has no setting config"),
        ("help = true", "has no setting help"),
        ('port = "80"', "port is wrong: write a number, with no quotes"),
        ("port = 1.5", "port is wrong: write a whole number"),
        ("port = true", "port is wrong"),
        ("port = [1]", "port is wrong: write one value"),
        ("host = 1", "host is wrong: write text"),
        ('data = ""', "data is wrong: the path is empty"),
        ("max-queries = 0", "max-queries is wrong: give a number from 1 up"),
        ("max-queries = 1\nmax_queries = 2", "max_queries is wrong: it is given twice"),
        ('max-memory = "lots"', "max-memory is wrong"),
        ('simulate = "yes"', "simulate is wrong: write true or false"),
        ("input = [1]", "input is wrong: write text"),
        ('allow-host = {a = "b"}', "allow-host is wrong"),
        (
            'notify.a = "${NOT_SET_HERE}"',
            "notify is wrong: the environment has no variable NOT_SET",
        ),
        ("port = ", "is not TOML"),
    ],
)
def test_what_is_wrong_is_refused_by_name(parse, text, said):
    with pytest.raises(UsageError) as caught:
        parse(text, command="factory up")
    assert "tailrace.toml" in str(caught.value) and said in str(caught.value)


def test_a_missing_file_ends_the_command_as_a_wrong_option_does(tmp_path, capsys):
    assert main(["serve", "--config", str(tmp_path / "none.toml")]) == 2
    assert "Cannot read" in capsys.readouterr().err
