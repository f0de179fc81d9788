"""Run each argument as a statement on DuckDB: a batch engine, so a speed limit and a reference."""

import sys

import duckdb

db = duckdb.connect(config={"autoinstall_known_extensions": False})
for statement in sys.argv[1:]:
    db.execute(statement)
