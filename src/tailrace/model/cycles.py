"""Puts off Python's search for reference cycles while a batch is processed."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def cycles_uncollected() -> Iterator[None]:
    """A batch makes thousands of small objects, and few of them outlive it.

    Searching them meanwhile finds nothing, and takes a fifth of the time or more.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
