"""Run each argument as a statement on pyclink, an embedded streaming engine in C++."""

import sys

import pyclink

with pyclink.Engine(parallelism=1) as engine:  # It is slower with 2.
    for statement in sys.argv[1:]:
        engine.execute(statement)
    engine.await_all()
