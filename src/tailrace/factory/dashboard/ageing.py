"""A factory as it is now, although its LATEST was last calculated up to a minute ago.

With no message, a score changes when some age passes a limit. From then on, pages are given what
a refresh would calculate. Nothing is stored, and no alert is raised before the real refresh.
"""

from copy import copy

from tailrace.factory.contract.latest import NEVER, Latest
from tailrace.factory.contract.readings import AI, SENSOR
from tailrace.factory.contract.times import parse_time
from tailrace.factory.processor.held import newest_ms
from tailrace.factory.processor.state import Factory
from tailrace.factory.settings import RiskSettings


def aged(latest: Latest, rules: RiskSettings, now_ms: int) -> Latest:
    calculated_at = latest.risk and latest.risk.calculated_at
    limit_ms = next_limit_ms(latest, rules, parse_time(calculated_at) if calculated_at else 0)
    if limit_ms is None or now_ms < limit_ms:
        return latest
    factory = Factory(copy(latest), rules, has_alerts=False)
    factory.refresh(now_ms)
    return factory.latest


def next_limit_ms(latest: Latest, rules: RiskSettings, after_ms: int) -> int | None:
    """Return when an age next passes a limit if no message comes, or None if all have passed."""
    starts: list[tuple[int, tuple[float, ...]]] = []
    if at := latest.last_infra_state_at:
        starts.append((parse_time(at), (*rules.infra_age_seconds, rules.outage_seconds)))
    elif latest.first_seen_ms is not None:
        starts.append((latest.first_seen_ms, rules.infra_age_seconds[1:]))
    if held := latest.held:
        sensor_ms, ai_ms = (newest_ms(held.nodes.values(), group) for group in (SENSOR, AI))
        starts.append(
            (held.first_ms if sensor_ms == NEVER else sensor_ms, rules.sensor_age_seconds)
        )
        starts.append((ai_ms, rules.sensor_age_seconds[1:]))
    # Ages are whole seconds, so one is past a limit of 60 when it is 61.
    times = (start + (int(limit) + 1) * 1000 for start, limits in starts for limit in limits)
    return min((it for it in times if it > after_ms), default=None)
