"""For each limit in docs/limits.md: where it is set, and a job of any size that meets it.

A job returns what was logged, if anything was. `python -m limits.trials LABEL` tries one at its
limit and just past it, under a cap on memory and CPU time, and prints both outcomes.
"""

import json
import resource
import sys
from contextlib import closing
from importlib import import_module
from pathlib import Path

from factory.plant import Clock, Plant, encoded, reading

import tailrace
from tailrace.cli.main import main
from tailrace.factory.stores.embedded import open_embedded

CAPS = {resource.RLIMIT_DATA: 2**29, resource.RLIMIT_CPU: 60}


def stream(name="s", columns="k INT KEY, v INT"):
    return f"CREATE STREAM {name} ({columns}) WITH (kafka_topic='{name}', value_format='JSON');"


def query(sql, *parameters, setup="", times=(10**12,)):
    def upto(size: int) -> list[int]:
        return list(range(size))

    with tailrace.connect() as db:
        db.table_function(upto)
        db.execute(stream() + setup)
        rows = db.subscribe(sql if " EMIT " in sql else f"{sql} EMIT CHANGES", parameters)
        db.insert("s", [{"k": k, "v": 1, "ROWTIME": time} for k, time in enumerate(times)])
        db.finish()
        assert db.log or rows.poll()
        return db.log[0].message if db.log else None


def value(expression, *parameters, **more):
    return query(f"SELECT {expression} FROM s", *parameters, **more)


def window(clause, **more):
    return query(f"SELECT k, COUNT(*) FROM s WINDOW {clause} GROUP BY k EMIT FINAL", **more)


def join(size):
    others = [f"t{number}" for number in range(1, size)]
    tables = (
        stream(name, "k INT PRIMARY KEY, v INT").replace("STREAM", "TABLE") for name in others
    )
    joins = " ".join(f"LEFT JOIN {name} ON s.k = {name}.k" for name in others)
    return query(f"SELECT * FROM s {joins}", setup="".join(tables))


def product(digits):
    """Each factor adds its precision and one more digit."""
    whole, rest = divmod(digits + 1, 1000)
    precisions = [999] * (whole - 1) + [500, 498 + rest]
    return value(" * ".join(f"CAST(v AS DECIMAL({each}, 0))" for each in precisions))


def read(name, text):
    Path(name).write_text(text)
    Path("q.sql").write_text(stream(columns="a STRING") + "SELECT LEN(a) FROM s EMIT CHANGES;")
    assert main(["run", "q.sql", "--input", name, "--output", "out.jsonl", "--log", "log"]) == 0
    logged = Path("log").read_text().splitlines()
    assert logged or Path("out.jsonl").read_text()
    return json.loads(logged[0])["message"] if logged else None


def send(message):
    with closing(open_embedded("data", clock=(clock := Clock()))) as stores:
        changes = Plant(stores, clock).send(message)
    assert changes.refused or changes.latest
    return changes.refused[0].reason if changes.refused else None


TRIALS = {
    "Levels of nesting": (
        "sql.cursor.MAX_DEPTH",
        lambda n: value("ABS(" * n + "v" + ")" * n),
    ),
    "Sources in a join": ("sql.from_grammar.MAX_JOINED_SOURCES", join),
    "Digits in a number": ("sql.literals.MAX_DIGITS", lambda n: value("1" * (n - 1) + ".5")),
    "Precision of a declared": (
        "plan.expressions.type_names.MAX_PRECISION",
        lambda n: value(f"CAST(v AS DECIMAL({n}, 2))"),
    ),
    "Digits in the result": ("plan.expressions.arithmetic._MAX_RESULT_DIGITS", product),
    "Characters that variables": (
        "sql.variables.MAX_SUBSTITUTED_CHARACTERS",
        lambda n: value("'${x}'", setup=f"DEFINE x = '{'a' * n}';"),
    ),
    "Nesting of a `?`": (
        "plan.expressions.operands._MAX_PARAMETER_DEPTH",
        lambda n: value("?", json.loads("[" * n + "1" + "]" * n)),
    ),
    "Nesting of `[...]`": (
        "model.patterns.syntax._MAX_DEPTH",
        lambda n: value(f"PARSE_TIMESTAMP('2026', 'yyyy{'[-MM' * n}{']' * n}')"),
    ),
    "Parts of a regular": (
        "functions.scalar.java_regex.MAX_EXPANDED_PARTS",
        lambda n: value(f"LEN(REGEXP_EXTRACT('a{{{n}}}', LPAD('', {n}, 'a'))) + 0"),
    ),
    "Different LAGs": (
        "plan.queries.lags.MAX_LAGS",
        lambda n: value(", ".join(f"LAG(v + {i}) OVER (PARTITION BY k)" for i in range(n))),
    ),
    "Hopping windows": (
        "plan.queries.window_rules.MAX_WINDOWS_PER_RECORD",
        lambda n: window(f"HOPPING (SIZE {n} SECONDS, ADVANCE BY 1 SECOND)"),
    ),
    "Panes": (
        "plan.queries.window_rules.MAX_PANES_PER_WINDOW",
        lambda n: window(f"HOPPING (SIZE {n} SECONDS, ADVANCE BY 13 SECONDS)"),
    ),
    "Empty windows": (
        "plan.queries.window_rules.MAX_FILLED_WINDOWS",
        lambda n: window(
            f"TUMBLING (SIZE 1 SECOND, FILL EMPTY FOR {n} SECONDS)", times=(0, 10**12)
        ),
    ),
    "Length of LPAD": (
        "functions.scalar.strings.MAX_PADDED_LENGTH",
        lambda n: value(f"LPAD('a', v * {n}, 'b')"),
    ),
    "Items of GENERATE_SERIES": (
        "functions.scalar.arrays.MAX_SERIES_LENGTH",
        lambda n: value(f"GENERATE_SERIES(v, {n})"),
    ),
    "Values in CUBE_EXPLODE": (
        "functions.table.MAX_CUBE_VALUES",
        lambda n: value(f"CUBE_EXPLODE(GENERATE_SERIES(v, {n}))"),
    ),
    "Rows from one call": ("functions.user.MAX_ROWS_PER_CALL", lambda n: value(f"upto(v * {n})")),
    "Bytes in a record": (
        "connectors.file.chunks.MOST_RECORD_BYTES",
        lambda n: read("in.jsonl", '{"a":"b"}\n' + '{"a":"'.ljust(n - 2, "b") + '"}\n'),
    ),
    "Lines in a CSV record": (
        "formats.csv_records.MOST_LINES_PER_RECORD",
        lambda n: read("in.csv", 'a\nb\n"' + "b\n" * (n - 1) + 'b"\n'),
    ),
    "Bytes in a factory": (
        "factory.contract.envelope.MAX_MESSAGE_BYTES",
        lambda n: send(encoded(reading(n % 2))[0].ljust(n)),
    ),
    "Bytes in each of its ids": (
        "factory.contract.envelope.MAX_ID_BYTES",
        lambda n: send(reading(0, message_id="m" * n)),
    ),
}


def limit_of(label):
    module, _, name = TRIALS[label][0].rpartition(".")
    return getattr(import_module(f"tailrace.{module}"), name)


def outcome(label, size):
    try:
        logged = TRIALS[label][1](size)
    except tailrace.SqlError as error:
        return "refused", f"{error.cause} {error.fix}"
    return ("logged", logged) if logged else ("works", "")


if __name__ == "__main__":
    for kind, cap in CAPS.items():
        resource.setrlimit(kind, (cap, cap))
    print(json.dumps([outcome(sys.argv[1], limit_of(sys.argv[1]) + more) for more in (0, 1)]))
