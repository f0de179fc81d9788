"""A connection's inputs and outputs, which run in threads of their own, as a server's do."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Self

from tailrace.engine.driver.arguments import Arguments
from tailrace.engine.driver.driver import Driver
from tailrace.engine.engine import Engine
from tailrace.engine.scripts.runner import ScriptRunner


class Attachment:
    def __init__(self, engine: Engine, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """Return once the inputs' lookup tables and files are loaded, or have failed to be."""
        self.is_closed = False
        self._driver = driver = Driver(
            engine, ScriptRunner(engine), Arguments(inputs, outputs), on_failure=_reporter(engine)
        )
        with ExitStack() as stack:
            stack.callback(driver.outputs.detach)
            stack.enter_context(driver)
            driver.wait_until_loaded()
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the inputs and complete the outputs. Raise if one of them has stopped for good."""
        if not self.is_closed:
            self.is_closed = True
            self._stack.close()
            if self._driver.failures:
                raise self._driver.failures[0]


def _reporter(engine: Engine) -> Callable[[Exception], None]:
    return lambda error: engine.log.report(f"An input or output has stopped. {error}")
