"""The graph aggregator's function."""

from typing import Any

from tailrace.factory.aws.fleet import function_settings
from tailrace.factory.aws.stores import function_stores
from tailrace.factory.contract.envelope import read_time
from tailrace.factory.contract.times import system_clock
from tailrace.factory.graph.aggregator import Aggregator


def handler(event: Any, context: object = None) -> dict[str, Any]:
    """With `scheduled_time`, a run that is late or retried still writes its own bucket."""
    now_ms = system_clock()
    if isinstance(event, dict) and (scheduled := event.get("scheduled_time")):
        now_ms = min(now_ms, read_time("scheduled_time", scheduled))
    return Aggregator(function_stores(), function_settings()).handle(event, now_ms)
