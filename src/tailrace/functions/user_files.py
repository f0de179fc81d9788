"""Finding the functions and aggregates that a Python file defines."""

import inspect
import os
import sys
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tailrace.functions.user_aggregates import METHODS
from tailrace.model.errors import UsageError


def defined_in(path: str) -> dict[str, Callable[..., Any]]:
    """Run a file, and return its public annotated functions and aggregate classes by name."""
    module = run_file(path)
    found = {
        name: member
        for name, member in vars(module).items()
        if not name.startswith("_")
        and getattr(member, "__module__", None) == module.__name__
        and _is_for_sql(member)
    }
    if not found:
        raise UsageError(
            f"{path} defines no function for SQL.",
            fix="Annotate the parameters and the result of a function whose name has no leading _.",
        )
    return found


def _is_for_sql(member: Any) -> bool:
    if isinstance(member, type):
        # A class that is half an aggregate is reported, not passed over.
        return sum(hasattr(member, method) for method in METHODS) >= len(METHODS) // 2
    if not inspect.isfunction(inspect.unwrap(member)):
        return False
    # `main() -> None` is not for SQL.
    return bool(member.__annotations__) and member.__annotations__.get("return", "") not in (
        None,
        "None",
    )


def run_file(path: str) -> ModuleType:
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    # String annotations are looked up through sys.modules. No import could have this name.
    module = ModuleType(f"<{os.path.abspath(path)}>")
    module.__file__ = path
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, path, "exec"), vars(module))
    except SyntaxError as error:
        raise UsageError(f"{error.filename or path}:{error.lineno}: {error.msg}.") from error
    except (Exception, SystemExit) as error:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [f":{line}" for frame, line in frames if frame.f_code.co_filename == path] or [""]
        raise UsageError(f"{path}{lines[-1]}: {type(error).__name__}: {error}") from error
    return module
