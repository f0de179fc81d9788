"""A stand-in for Lambda's runtime: `python runtime.py MODULE.handler`.

For each line `{event, now_ms}` it prints the handler's `answer` or `error`, and its AWS `calls`.
"""

import json
import sys
from importlib import import_module

from botocore.handlers import BUILTIN_HANDLERS

from tailrace.factory.contract import times

calls = []


def on_call(params, model, **_):
    call = {"service": model.service_model.service_name, "name": model.name, "params": params}
    calls.append(json.loads(json.dumps(call, default=len)))


def on_answer(http_response, model, **_):
    if model.name == "GetObject" and http_response.status_code == 404:
        calls[-1]["was_absent"] = True


BUILTIN_HANDLERS += [("provide-client-params", on_call), ("after-call", on_answer)]
module, _, name = sys.argv[1].rpartition(".")
handler = getattr(import_module(module), name)

for asked in map(json.loads, sys.stdin):
    times.time_ns = lambda now_ms=asked["now_ms"]: now_ms * 1_000_000
    try:
        result = {"answer": handler(asked["event"], None)}
    except Exception as error:
        result = {"error": f"{type(error).__name__}: {error}"}
    print(json.dumps(result | {"calls": calls}), flush=True)
    calls.clear()
