"""Which rows a query holds back under EMIT FINAL, and when it will give them."""

from collections.abc import Iterable
from itertools import islice

from msgspec import Struct

from tailrace.dataflow.running_queries import RunningQuery
from tailrace.operators.base import FOREVER, LAST_TIME_MS, Context, Operator
from tailrace.operators.per_key import PerKey
from tailrace.operators.timed import SAMPLED_KEYS, Timed


class OpenWindow(Struct, rename="camel"):
    """A window that has rows, and is the next to close."""

    closes_ms: int  # It closes when stream time reaches this.
    idle_closes_ms: int | None  # The clock's time at which IDLE TIMEOUT closes it, if none comes.
    is_per_key: bool  # Only a record of its own key closes it.


def open_window(running: RunningQuery, context: Context) -> OpenWindow | None:
    """Call it from the thread that runs the query. Of very many keys, only some are looked at."""
    for operator in running.all_operators():
        held = ((each.held_until_ms(), each) for each in _windows(operator) if each.rules.final)
        closes_ms, timed = min(held, key=lambda pair: pair[0], default=(FOREVER, None))
        if timed is not None and closes_ms <= LAST_TIME_MS:
            return OpenWindow(
                closes_ms, _idle_closes_ms(timed, closes_ms, context), timed is not operator
            )
    return None


def _windows(operator: Operator) -> Iterable[Timed]:
    if isinstance(operator, PerKey):
        return islice(operator.timed.values(), SAMPLED_KEYS)
    return [operator] if isinstance(operator, Timed) else []


def _idle_closes_ms(timed: Timed, closes_ms: int, context: Context) -> int | None:
    timeout_ms = timed.rules.window.idle_timeout_ms
    if timeout_ms is None or timed.newest_ms < 0:
        return None
    needed_ms = max(timeout_ms, closes_ms - timed.newest_ms)  # Of silence.
    return context.wall_ms + max(0, timed.seen_at_ms + needed_ms - context.steady_ms)
