"""The decorators that a user's file marks its sources and sinks with."""

import os
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

from msgspec import Struct, json

from tailrace.model.errors import DataError, TailraceError, UsageError

Code = TypeVar("Code", bound=Callable[..., Any])
Kind = Literal["source", "sink"]

MARKS = "_tailrace_connectors"  # The attribute that lists a function's kinds and schemes.


def source(scheme: str) -> Callable[[Code], Code]:
    """Have `--input SCHEME://...` call this generator with the address and the stored offset.

    It yields pairs: a list of dicts, and the offset to go on from after them.
    """
    return _mark("source", scheme)


def sink(scheme: str) -> Callable[[Code], Code]:
    """Have `--output SCHEME://...` make this class with the address and the stored offset.

    Its `write(rows)` stores a list of dicts, and may return an offset. It may have a `close()`.
    """
    return _mark("sink", scheme)


def _mark(kind: Kind, scheme: str) -> Callable[[Code], Code]:
    if not (isinstance(scheme, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9+.-]*", scheme)):
        raise UsageError(f'@{kind} needs a URL scheme, as in @{kind}("plc").')

    def mark(code: Code) -> Code:
        setattr(code, MARKS, [*vars(code).get(MARKS, ()), (kind, scheme.lower())])
        return code

    return mark


class Definition(Struct):
    """A user's source or sink, and the file that it is in."""

    code: Callable[..., Any]
    path: str

    @contextmanager
    def explained(self, name: str) -> Iterator[None]:
        """Say where the user's code has failed. An OSError, such as a lost connection, may pass."""
        try:
            yield
        except (Exception, SystemExit) as error:
            frames = traceback.walk_tb(error.__traceback__)
            lines = [f":{line}" for frame, line in frames if frame.f_code.co_filename == self.path]
            place = os.path.normpath(self.path) + "".join(lines[-1:])
            cause = f"{name} failed at {place}: {type(error).__name__}: {error}"
            if isinstance(error, OSError):
                raise DataError(cause, may_pass=True) from error
            raise TailraceError(cause) from error


def plain_offset(offset: object) -> Any:
    """Return a copy of an offset, as it will be after a restart."""
    return json.decode(json.encode(offset))
