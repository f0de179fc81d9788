"""The parts of a process that can be down for a while, and a way to ask each how it is."""

from collections.abc import Callable

# It returns the cause while its part is down, and None while the part works.
Check = Callable[[], str | None]


class Health:
    """What a server reports at `/healthcheck` and `/metrics`. A connection has one, as `health`."""

    def __init__(self) -> None:
        self._checks: dict[str, list[Check]] = {}

    def watch(self, part: str, check: Check) -> None:
        """Report on a part, such as "input mqtt://localhost/plant/#". It may have several checks.

        A check is called in a thread for each report, and should answer within a few seconds.
        """
        self._checks.setdefault(part, []).append(check)

    def fail(self, part: str, cause: str) -> None:
        """Report a part as down from now on, for something that cannot be mended."""
        self._checks[part] = [lambda: cause]

    def forget(self, part: str, *, but_for: Check) -> None:
        """Drop the checks of something that has ended, and keep one."""
        self._checks[part] = [but_for]

    def parts(self) -> list[str]:
        return list(self._checks)

    def fault(self, part: str) -> str | None:
        """Return why a part is down, or None. A check that raises gives its error as the cause."""
        try:
            return next(filter(None, (check() for check in self._checks[part])), None)
        except Exception as error:
            return str(error) or repr(error)
